"""The columns of a model of raw events: which field has which, and what an event adds to them."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.columns import Columns, Encoding, sort_key
from streamboost.core.jit import Floats, Ints
from streamboost.core.values import Features, Key
from streamboost.features import reading, rows, sparse, tokens
from streamboost.features.candidates import Candidate, Sightings
from streamboost.features.given import GivenKinds
from streamboost.features.kinds import CATEGORY, PARTS, TEXT, TIME, VECTOR
from streamboost.features.newcomers import Newcomers
from streamboost.features.one_event import MOST_CELLS, SingleEventReader, UncommonEventError
from streamboost.features.reading import FieldKinds, read_events
from streamboost.features.rows import NO_COLUMN, RowWriter
from streamboost.features.shapes.derived import SEPARATOR, source_field
from streamboost.features.values import plain_event

_KIND_OF_PART = {parts[0]: kind for kind, parts in PARTS.items()}
# The share of the room for runs that is kept after a narrower block, to spare a second attempt.
_KEPT_ROOM = 0.95


class RawRows(NamedTuple):
    """An `Encoding`, and for each row that has sparse tokens their names, in order."""

    rows: Floats
    unknown: list[tuple[int, Any]]  # each a `Candidate`
    sparse: dict[int, list[Hashable]]


class RawColumns(Columns):
    """A field gets columns when it is first learned with a kind of value, and may have several.

    The keys that it lacks are `Candidate`s. A column's key names the event's field, also where the
    column is of a cell that is derived from it.
    """

    block_rows = 512  # a block is as wide as its longest text
    entry_points = (*reading.ENTRY_POINTS, rows.write_rows)

    def __init__(self, max_features: int, given: FieldKinds, owner: str) -> None:
        super().__init__(max_features, owner)
        self._given, self.sightings = GivenKinds(given, owner), Sightings()
        self._room = 0  # for runs, in the rows that are written next
        self._reader: SingleEventReader | None = None
        # What `write_rows` says of a single row: where it ends, and what its cells lack.
        self._one_event_out = np.zeros(1, np.int64), np.zeros(MOST_CELLS, np.uint16)
        self.extend(())

    def extend(self, keys: Iterable[Key]) -> None:
        super().extend(keys)
        keys = self.keys
        # For each kind of column, where those of each cell's name begin.
        self.first: dict[int, dict[Hashable, int]] = {kind: {} for kind in PARTS}
        for j, key in enumerate(keys):
            name, part = _name_and_part(key)
            kind = _KIND_OF_PART.get(part)
            if kind is not None and _is_run_of(keys[j : j + len(PARTS[kind])], name, kind):
                self.first[kind][name] = j
        # What a batch must have been read with.
        given = self._given.kinds
        texts = given.texts.union(name for name in self.first[TEXT] if source_field(name) == name)
        self.kinds = dataclasses.replace(given, texts=texts)
        self._writer = RowWriter.of(len(keys), self._run_order())
        self._newcomers = Newcomers(self.first, self._given, self._max_features)
        self._table_names: tuple[Hashable, ...] | None = None
        self._last_event: Any = None

    def admit(self, unknown: Iterable[Any]) -> list[Key]:
        """A field gets all its columns of one kind, or none."""
        keys: list[Key] = []
        for candidate in sorted(unknown, key=_precedence):
            if self._fits_after(len(keys), candidate):
                keys += _keys(candidate.name, candidate.kind)
        return keys

    def fits(self, key: Any) -> bool:
        return self._fits_after(0, key)

    def _fits_after(self, taken: int, candidate: Candidate) -> bool:
        count = taken + len(PARTS[candidate.kind])
        if not self.sightings.suffice(candidate):
            return False
        if candidate.is_minor:
            return len(self) + count <= self._max_features // 2
        return self._has_space(count, source_field(candidate.name))

    def note_unknown(self, unknown: Sequence[Any]) -> None:
        self.sightings.add(unknown)

    def is_new(self, key: Any) -> bool:
        others = (CATEGORY, TEXT, TIME) if key.kind in (CATEGORY, TEXT, TIME) else ()
        return key.is_main and not any(key.name in self.first[kind] for kind in others)

    def plain(self, x: Features) -> Features:
        """A raw event, with nested values and values of any type, as a flat one."""
        return plain_event(x, self._given.strings)

    def read(self, events: Sequence[Features], codes: frozenset[Hashable] = frozenset()) -> Batch:
        """Raw events. The strings of the fields `codes` are read only as categories and text."""
        whole = self._given.strings | codes
        events = [plain_event(x, whole) for x in events]
        return read_events(events, self.kinds, codes.__contains__ if codes else None)

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        X, unknown, _ = self.write_one(x)
        return X, [key for _, key in unknown] if unknown else ()

    def write_one(self, x: Features) -> RawRows:
        """A raw event's row. One that is predicted, explained and then learned is read once."""
        identity = _identity(x) if type(x) is dict else ()
        if identity != self._last_event:
            event = self.plain(x)
            if event is not x or not identity:
                identity = _identity(event)
            if identity != self._last_event:
                self._last = self._write_event(event)
                self._last_event, self._last_bytes = identity, self._last.rows.tobytes()
        return self._last

    def _write_event(self, event: Features) -> RawRows:
        """`write`, with less work for the usual event, which has all the columns that it needs."""
        if self._reader is None or self._reader.kinds is not self.kinds:
            self._reader = SingleEventReader(self.kinds)
        reader, writer = self._reader, self._writer
        try:
            hashes = reader.read(event) + (tokens.RUN_HEADER + 1) * len(writer.order)
        except UncommonEventError:
            return self.write(read_events([event], self.kinds))
        X = np.empty((1, writer.d + min(hashes, tokens.MOST_HASHES)))
        table, scratch = self._table(reader.names), self._one_event_out
        widest, any_lacking = rows.write_rows(writer, table, *reader.arrays, X, *scratch)
        if any_lacking or widest > X.shape[1]:
            return self.write(reader.as_batch(event))
        self._given.note_rows(1)
        return RawRows(X, [], {})

    def last_row(self) -> bytes:
        return self._last_bytes

    def encode(self, batch: Batch) -> Encoding:
        return Encoding(*self.write(batch)[:2])

    def write(self, batch: Batch) -> RawRows:
        """The rows of a batch that was read with `kinds`, or with more."""
        cells, d = batch.cells, len(self)
        ends, lacking = np.empty(len(batch), np.int64), np.empty(len(cells.values), np.uint16)
        source = cells.starts, cells.values, batch.tokens.starts, batch.tokens.values
        table = self._table(batch.names)
        self._given.note_rows(len(batch))
        while True:
            X = np.empty((len(batch), d + self._room))
            widest, any_lacking = rows.write_rows(self._writer, table, *source, X, ends, lacking)
            needed = min(widest - d, tokens.MOST_HASHES)
            fitted, self._room = needed <= self._room, max(needed, int(_KEPT_ROOM * self._room))
            if fitted:
                break
        if not any_lacking:
            return RawRows(X, [], {})
        self._given.note_unreadable(batch, lacking)
        unknown, runs = self._newcomers.of(batch, lacking, table)
        names = {row: list(map(source_field, found)) for row, found in runs.items()}
        return RawRows(sparse.with_runs(X, d, ends, runs), unknown, names)

    def _run_order(self) -> Ints:
        words = tokens.WORD, tokens.WORD_PAIR, tokens.LETTERS
        runs = [(tokens.CATEGORY, j) for j in self.first[CATEGORY].values()]
        runs += itertools.product(words, self.first[TEXT].values())
        runs += [(tokens.CLOCK, j + i) for j in self.first[TIME].values() for i in (0, 1)]
        runs.sort(key=lambda run: sparse.packed(*run, 0, 0, 0))
        runs += [(rows.COMPONENTS, j) for j in self.first[VECTOR].values()]
        return np.array(runs, np.int64).reshape(-1, 2)

    def _table(self, names: tuple[Hashable, ...]) -> Ints:
        """For each name, its first column of each kind, and the kind that it was given."""
        if names != self._table_names:
            firsts = list(self.first.values())
            table = [[first.get(name, NO_COLUMN) for name in names] for first in firsts]
            table.append(self._given.of(names))
            self._table_names, self._last_table = names, np.array(table, np.int64).T.copy()
        return self._last_table


def _identity(event: Features) -> tuple[Any, ...]:
    """Types come first: True equals 1 but is another category, and arrays cannot be compared."""
    values = tuple(event.values())
    return tuple(map(type, values)), values, tuple(event)


def _keys(name: Any, kind: int) -> list[Key]:
    field = source_field(name)
    if field == name:
        return [(name, part) for part in PARTS[kind]]
    return [
        (field, f"{name[len(str(field)) + 1 :]}{SEPARATOR}{part or ''}") for part in PARTS[kind]
    ]


def _name_and_part(key: Key) -> Key:
    """The inverse of `_keys`: the name of the cell, and the part of its kind."""
    field, part = key
    if part is None or SEPARATOR not in part:
        return key
    how, _, part = part.rpartition(SEPARATOR)
    return f"{field}{SEPARATOR}{how}", part or None


def _is_run_of(keys: list[Key], name: Hashable, kind: int) -> bool:
    return list(map(_name_and_part, keys)) == [(name, part) for part in PARTS[kind]]


def _precedence(candidate: Candidate) -> tuple[Any, ...]:
    """So that the order of an event's fields does not matter."""
    return candidate.is_minor, sort_key(candidate.name), str(PARTS[candidate.kind][0])
