"""Tells numbers, categories, text and times apart, and writes an event as a row: see `tokens`."""

import functools
import itertools
import math
import struct
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from streamboost.core.columns import Columns
from streamboost.core.jit import Flags, Floats
from streamboost.core.rows import VALUE_LIMIT, Features, Key, Rows, read_value
from streamboost.features import rates, text, tokens, values
from streamboost.features.events import Events

# The second part of the keys of a field's columns, which lie side by side.
NUMBER, TEXT, TIME, CATEGORY = (None,), ("length",), ("hour", "weekday", "days"), rates.COLUMNS
_GROUPS = {group[0]: group for group in (NUMBER, TEXT, TIME, CATEGORY)}
# This many numbers get a column whatever they look like.
_FREE_NUMBERS = 32
_HIGHEST_WORD_COUNT = 50
_LONGEST_CODE = 64  # characters of a category that is remembered

_NAN = struct.pack("d", math.nan)
_LONGEST_TAIL = len(_NAN) * tokens.MOST_HASHES
# A run of one hash.
_run = struct.Struct(f"{tokens.RUN_HEADER + 1}d").pack


class Reader(Columns):
    """A field gets its columns when it is first learned with a kind of value, and may have several.

    `convert` has a function for each field whose kind the user has set, and `texts` those to read
    as text.
    """

    def __init__(
        self,
        max_features: int,
        convert: Mapping[Hashable, Callable[[Any], Any]],
        texts: Iterable[Hashable],
        owner: str,
    ) -> None:
        self._convert, self._texts = convert, frozenset(texts)
        self._last = b""
        super().__init__(max_features, max_features, owner)

    def extend(self, keys: Iterable[Key]) -> None:
        super().extend(keys)
        keys = self.keys
        self._blank = [math.nan] * len(keys)
        self._pack_numbers = struct.Struct(f"{len(keys)}d").pack
        # For each group of columns, where each field's begins.
        self.first: dict[Any, dict[Hashable, int]] = {group: {} for group in _GROUPS.values()}
        for j, (name, part) in enumerate(keys):
            group = _GROUPS.get(part)
            if group and keys[j : j + len(group)] == [(name, part) for part in group]:
                self.first[group][name] = j
        self._numbers, self._worded = self.first[NUMBER], self.first[TEXT]
        self._times, self._categories_at = self.first[TIME], self.first[CATEGORY]
        special = self._worded.keys() | self._convert.keys()
        self._codes = {name: j for name, j in self._categories_at.items() if name not in special}
        self._clock = min(self._times.values(), default=None)

    def admit(self, unknown: Iterable[Key]) -> list[Key]:
        """`unknown` has the first key of each group. A group gets all its columns or none."""
        keys: list[Key] = []
        for name, first in super().admit(sorted(unknown, key=lambda key: str(key[1]))):
            if self._fits((name, first), promised=len(keys)):
                keys += [(name, part) for part in _GROUPS[first]]
        return keys

    def _fits(self, key: Key, promised: int = 0) -> bool:
        """`promised` columns have been admitted, but not yet appended."""
        if len(self._index) + promised + len(_GROUPS[key[1]]) > self._max_features:
            self._warn("max_features", key[0])
            return False
        return True

    def read(self, x: Features) -> tuple[bytes, list[Key], list[Hashable]]:
        """A plain event's row, the columns that it asks for, and the names of its sparse tokens."""
        row, convert = self._blank.copy(), self._convert
        numbers, categories, worded = self._numbers, self._categories_at, self._worded
        codes = self._codes
        runs: list[bytes] = []
        unknown: list[Key] = []
        sparse: dict[Hashable, float] = {}
        times: dict[int, datetime] = {}
        known_numbers = 0
        for name, value in x.items():
            if value is None:
                continue
            is_short = name in codes and type(value) is str and len(value) <= _LONGEST_CODE
            if is_short and (run := _code_run(codes[name], value)):
                runs.append(run)
                continue
            if name in convert:
                value = convert[name](value)
            elif type(value) is str and _may_be_time(value):
                value = values.parse_time(value) or value
            if type(value) is str:
                if name in categories:
                    runs.append(_category_run(categories[name], value))
                else:
                    unknown.append((name, CATEGORY[0]))
                if name in worded:
                    row[worded[name]] = len(value)
                    runs += _text_runs(worded[name], value)
                elif name in self._texts if name in convert else text.has_words(value):
                    unknown.append((name, TEXT[0]))
            elif type(value) is datetime:
                if name in self._times:
                    times[self._times[name]] = value
                else:
                    unknown.append((name, TIME[0]))
            else:
                if value is None or not -VALUE_LIMIT <= value <= VALUE_LIMIT:
                    value = read_value(name, value)
                    if value is None:
                        continue
                if name in numbers:
                    row[numbers[name]] = value
                    known_numbers += 1
                else:
                    sparse[name] = value
        if times:
            self._read_times(times, row, runs)
        runs.sort()  # so that the order of the fields does not matter
        names = self._read_sparse(sparse, known_numbers, runs, unknown) if sparse else []
        tail = b"".join(runs)
        if len(tail) > _LONGEST_TAIL:
            ends = itertools.accumulate(map(len, runs), initial=0)
            tail = tail[: max(end for end in ends if end <= _LONGEST_TAIL)]
        return self._pack_numbers(*row) + tail, unknown, names

    def _read_times(self, times: dict[int, datetime], row: list[float], runs: list[bytes]) -> None:
        """The hour and weekday as written, and the days since the model's first time field."""
        for column, time in times.items():
            weekday = row[column + 1] = time.weekday()
            row[column] = time.hour + time.minute / 60
            runs.append(_run(tokens.CLOCK, column, 1, 1, time.hour))
            runs.append(_run(tokens.CLOCK, column + 1, 1, 1, weekday))
            if column != self._clock and self._clock in times:
                row[column + 2] = values.days(time) - values.days(times[self._clock])

    def _read_sparse(
        self, sparse: dict[Hashable, float], known: int, runs: list[bytes], unknown: list[Key]
    ) -> list[Hashable]:
        """Numbers that have no column, in an event that has `known` others.

        They ask for one unless they look like a bag of words: counts or shares, in an event that
        lacks most of many known numbers.
        """
        in_bag = len(self._numbers) >= _FREE_NUMBERS and 2 * known < len(self._numbers)
        found = {}
        for name, value in sparse.items():
            is_count = 0 < value <= 1 or (1 < value <= _HIGHEST_WORD_COUNT and value % 1 == 0)
            if not (in_bag and is_count) or name in self._convert:
                unknown.append((name, NUMBER[0]))
            if value:
                size = value if abs(value) <= 1 else math.copysign(1 + math.log(abs(value)), value)
                found[name] = _run(tokens.SPARSE, tokens.NO_COLUMN, size, 1, text.hashed(str(name)))
        runs += sorted(found.values())
        return sorted(found, key=found.__getitem__)

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        self._last, unknown, _ = self.read(values.plain_event(x))
        return _as_array([self._last]), unknown

    def last_row(self) -> bytes:
        return self._last

    def _all_have_columns(self, events: Events) -> bool:
        rows = events.source
        if not isinstance(rows, Rows):
            return False
        lacking = np.array([name not in self._numbers for name, _ in rows.keys], bool)
        return not (lacking.any() and lacking[rows.key].any())

    def first_new(self, rows: Any, taught: Flags) -> int:
        if not self._all_have_columns(rows):
            for i, x in enumerate(rows):
                row, unknown, _ = self.read(x)
                rows.read.append(row)
                if unknown and taught[i] and any(map(self._fits, unknown)):
                    return i
        return len(rows)

    def encode(self, rows: Any) -> Any:
        """Of events that `first_new` has been through."""
        if not rows.read:
            return super().encode(rows.source)
        return _as_array(rows.read)

    def unknown(self, rows: Any) -> list[Key]:
        return [key for x in rows for key in self.read(x)[1]]


def _may_be_time(value: str) -> bool:
    return len(value) > 9 and value[4] == "-" == value[7]


def _category_run(column: int, value: str) -> bytes:
    return _run(tokens.CATEGORY, column, 1, 1, text.hashed(value))


@functools.lru_cache(2**14)
def _code_run(column: int, value: str) -> bytes | None:
    """The run of a string that can be nothing but a category. Most come again and again."""
    return None if _may_be_time(value) or text.has_words(value) else _category_run(column, value)


def _text_runs(column: int, value: str) -> Iterator[bytes]:
    """Each has the length 1 as a vector, so that a long text weighs no more than a short one."""
    for kind, hashes in enumerate(text.tokenize(value), tokens.WORD):
        if hashes:
            yield array("d", [kind, column, len(hashes) ** -0.5, len(hashes), *hashes]).tobytes()


def _as_array(rows: Sequence[bytes]) -> Floats:
    width = max(map(len, rows))
    cells = bytearray().join(row + _NAN * ((width - len(row)) // len(_NAN)) for row in rows)
    return np.frombuffer(cells).reshape(len(rows), width // len(_NAN))
