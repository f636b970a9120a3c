"""The columns of a model of raw events: which field has which, and what an event adds to them."""

import dataclasses
import functools
import itertools
import math
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import IS_NUMBER, Batch
from streamboost.core.columns import Columns, Encoding
from streamboost.core.jit import Floats, Ints
from streamboost.core.values import Features, Key
from streamboost.features import rates, rows, text, tokens
from streamboost.features.reading import FieldKinds, read_events
from streamboost.features.rows import ANY, CATEGORY, NO_COLUMN, NUMBER, TEXT, TIME, RowWriter
from streamboost.features.values import plain_event

# The second parts of the keys of a field's columns of one kind, which lie side by side.
_PARTS: dict[int, tuple[str | None, ...]] = {
    NUMBER: (None,),
    CATEGORY: rates.COLUMNS,
    TEXT: ("length",),
    TIME: ("hour", "weekday", "days"),
}
_KIND_OF_PART = {parts[0]: kind for kind, parts in _PARTS.items()}
# This many numbers get a column whatever they look like.
_FREE_NUMBERS = 32
_HIGHEST_WORD_COUNT = 50
# Runs are sorted by their packed bytes. Any fixed order would do, but stored models have learned
# their pairs of categories in this one.
_packed = functools.partial(struct.pack, "<5d")
_SINGLE_RUN = tokens.RUN_HEADER + 1
# The share of the room for runs that is kept after a narrower block, to spare a second attempt.
_KEPT_ROOM = 0.95


class RawRows(NamedTuple):
    """An `Encoding`, and for each row that has sparse tokens their names, in order."""

    rows: Floats
    unknown: list[tuple[int, Key]]
    sparse: dict[int, list[Hashable]]


class RawColumns(Columns):
    """A field gets columns when it is first learned with a kind of value, and may have several."""

    block_rows = 512  # a block is as wide as its longest text
    entry_points = (*text.ENTRY_POINTS, rows.write_rows)

    def __init__(self, max_features: int, given: FieldKinds, owner: str) -> None:
        super().__init__(max_features, owner)
        self._given_kinds = given
        kinds = zip(given, (CATEGORY, TEXT, TIME, NUMBER), strict=True)
        self._given = {name: kind for names, kind in kinds for name in names}
        self._room = 0  # for runs, in the rows that are written next
        self.extend(())

    def extend(self, keys: Iterable[Key]) -> None:
        super().extend(keys)
        keys = self.keys
        # For each kind of column, where each field's begin.
        self.first: dict[int, dict[Hashable, int]] = {kind: {} for kind in _PARTS}
        for j, (name, part) in enumerate(keys):
            kind = _KIND_OF_PART.get(part)
            if kind is not None and keys[j : j + len(_PARTS[kind])] == _keys(name, kind):
                self.first[kind][name] = j
        # What a batch must have been read with.
        texts = self._given_kinds.texts.union(self.first[TEXT])
        self.kinds = dataclasses.replace(self._given_kinds, texts=texts)
        self._writer = RowWriter.of(len(keys), self._run_order())
        self._table_names: tuple[Hashable, ...] | None = None
        self._last_event: Any = None

    def admit(self, unknown: Iterable[Key]) -> list[Key]:
        """`unknown` has the first key of each kind. A field gets all its columns or none."""
        keys: list[Key] = []
        for name, part in super().admit(sorted(unknown, key=lambda key: str(key[1]))):
            more = _keys(name, _KIND_OF_PART[part])
            if self._has_space(len(keys) + len(more), name):
                keys += more
        return keys

    def fits(self, key: Key) -> bool:
        return self._has_space(len(_PARTS[_KIND_OF_PART[key[1]]]), key[0])

    def is_new(self, key: Key) -> bool:
        return key[1] is None or not any(key[0] in self.first[k] for k in (CATEGORY, TEXT, TIME))

    def read(self, events: Sequence[Features]) -> Batch:
        """Raw events, with nested values and values of any type."""
        return read_events(list(map(plain_event, events)), self.kinds)

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        """An event that is predicted and then learned is read once."""
        event = plain_event(x)
        # With the types, since True equals 1 but is another category.
        identity = *event.items(), *map(type, event.values())
        if identity != self._last_event:
            found = self.write(read_events([event], self.kinds))
            self._last = found.rows, [key for _, key in found.unknown]
            self._last_event, self._last_bytes = identity, found.rows.tobytes()
        return self._last

    def last_row(self) -> bytes:
        return self._last_bytes

    def encode(self, batch: Batch) -> Encoding:
        return Encoding(*self.write(batch)[:2])

    def write(self, batch: Batch) -> RawRows:
        """The rows of a batch that was read with `kinds`, or with more."""
        cells, d = batch.cells, len(self)
        ends, lacking = np.empty(len(batch), np.int64), np.empty(len(cells.values), np.uint8)
        source = cells.starts, cells.values, batch.tokens.starts, batch.tokens.values
        table = self._table(batch.names)
        while True:
            X = np.empty((len(batch), d + self._room))
            widest, any_lacking = rows.write_rows(self._writer, table, *source, X, ends, lacking)
            needed = min(widest - d, tokens.MOST_HASHES)
            fitted, self._room = needed <= self._room, max(needed, int(_KEPT_ROOM * self._room))
            if fitted:
                break
        if not any_lacking:
            return RawRows(X, [], {})
        unknown, sparse = [], {}
        for row, found in self._lacking_by_row(batch, lacking):
            numbers = {name: value for name, kind, value in found if kind == NUMBER}
            in_bag = self._is_bag(batch, row, table) if numbers else False
            for name, kind, value in found:
                if not (kind == NUMBER and in_bag and _is_count(value)) or name in self._given:
                    unknown.append((row, (name, _PARTS[kind][0])))
            if runs := _sparse_runs(numbers):
                sparse[row] = runs
        names = {row: list(runs) for row, runs in sparse.items()}
        return RawRows(_with_sparse_runs(X, d, ends, sparse), unknown, names)

    def _run_order(self) -> Ints:
        words = tokens.WORD, tokens.WORD_PAIR, tokens.LETTERS
        runs = [(tokens.CATEGORY, j) for j in self.first[CATEGORY].values()]
        runs += itertools.product(words, self.first[TEXT].values())
        runs += [(tokens.CLOCK, j + i) for j in self.first[TIME].values() for i in (0, 1)]
        runs.sort(key=lambda run: _packed(*run, 0, 0, 0))
        return np.array(runs, np.int64).reshape(-1, 2)

    def _table(self, names: tuple[Hashable, ...]) -> Ints:
        """For each name, its first column of each kind, and the kind that it was given."""
        if names != self._table_names:
            firsts = list(self.first.values())
            table = [[first.get(name, NO_COLUMN) for name in names] for first in firsts]
            table.append([self._given.get(name, ANY) for name in names])
            self._table_names, self._last_table = names, np.array(table, np.int64).T.copy()
        return self._last_table

    def _lacking_by_row(
        self, batch: Batch, lacking: NDArray[np.uint8]
    ) -> Iterator[tuple[int, list[tuple[Hashable, int, float]]]]:
        """Each row that lacks columns, with their fields, their kinds and the cells' numbers."""
        places = np.flatnonzero(lacking)
        cells = batch.cells.values[places]
        row_numbers = batch.cells.starts.searchsorted(places, "right") - 1
        columns = row_numbers, cells["field"], lacking[places], cells["number"]
        found = zip(*(column.tolist() for column in columns), strict=True)
        for row, group in itertools.groupby(found, key=lambda cell: cell[0]):
            yield (
                row,
                [
                    (batch.names[field], kind, number)
                    for _, field, bits, number in group
                    for kind in _PARTS
                    if bits >> kind & 1
                ],
            )

    def _is_bag(self, batch: Batch, row: int, table: Ints) -> bool:
        """Whether an event looks like a bag of words: it lacks most of many known numbers."""
        total = len(self.first[NUMBER])
        if total < _FREE_NUMBERS:
            return False
        cells = batch.cells.values[batch.cells.starts[row] : batch.cells.starts[row + 1]]
        has_column = table[cells["field"], NUMBER] != NO_COLUMN
        return 2 * int(np.count_nonzero(has_column & (cells["flags"] & IS_NUMBER != 0))) < total


def _keys(name: Hashable, kind: int) -> list[Key]:
    return [(name, part) for part in _PARTS[kind]]


def _is_count(value: float) -> bool:
    """Whether a number could be a word's count or share."""
    return 0 < value <= 1 or (1 < value <= _HIGHEST_WORD_COUNT and value % 1 == 0)


def _sparse_runs(numbers: dict[Hashable, float]) -> dict[Hashable, bytes]:
    """The runs of the numbers that have no column, by name, in the order that a row has them."""
    runs = {}
    for name, value in numbers.items():
        if value:
            size = value if abs(value) <= 1 else math.copysign(1 + math.log(abs(value)), value)
            runs[name] = _packed(tokens.SPARSE, NO_COLUMN, size, 1, text.hashed(str(name)))
    return {name: runs[name] for name in sorted(runs, key=runs.__getitem__)}


def _with_sparse_runs(
    X: Floats, d: int, ends: Ints, sparse: dict[int, dict[Hashable, bytes]]
) -> Floats:
    """Append to each row as many of its runs as fit."""
    tails = {}
    for row, runs in sparse.items():
        fitting = max(d + tokens.MOST_HASHES - int(ends[row]), 0) // _SINGLE_RUN
        if fitting:
            tails[row] = np.frombuffer(b"".join(itertools.islice(runs.values(), fitting)), "<f8")
    width = max((ends[row] + len(tail) for row, tail in tails.items()), default=0)
    if width > X.shape[1]:
        X = np.hstack((X, np.full((len(X), width - X.shape[1]), math.nan)))
    for row, tail in tails.items():
        X[row, ends[row] : ends[row] + len(tail)] = tail
    return X
