"""Tells numbers, categories, text and times apart, and writes an event as a row: see `tokens`."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from streamboost.core.columns import Columns
from streamboost.core.jit import Flags
from streamboost.core.rows import VALUE_LIMIT, Features, Key, Rows, read_value
from streamboost.features import rates, text, tokens, values
from streamboost.features.events import Events

T: dict[str, Any] = {"power": 0.5, "absolute": 0}
# The second part of the keys of a field's columns, which lie side by side.
NUMBER, TEXT, TIME, CATEGORY = (None,), ("length",), ("hour", "weekday", "days"), rates.COLUMNS
_GROUPS = {group[0]: group for group in (NUMBER, TEXT, TIME, CATEGORY)}
# This many numbers get a column whatever they look like.
_FREE_NUMBERS = 32
_HIGHEST_WORD_COUNT = 50

Run = list[float]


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
    ) -> None:
        self._convert, self._texts = convert, frozenset(texts)
        self._last = b""
        super().__init__(max_features, max_features)

    def extend(self, keys: Iterable[Key]) -> None:
        super().extend(keys)
        keys = self.keys
        self._blank = [math.nan] * len(keys)
        # For each group of columns, where each field's begins.
        self.first: dict[Any, dict[Hashable, int]] = {group: {} for group in _GROUPS.values()}
        for j, (name, part) in enumerate(keys):
            group = _GROUPS.get(part)
            if group and keys[j : j + len(group)] == [(name, part) for part in group]:
                self.first[group][name] = j
        self._numbers, self._worded = self.first[NUMBER], self.first[TEXT]
        self._times, self._categories_at = self.first[TIME], self.first[CATEGORY]
        self._clock = min(self._times.values(), default=None)

    def admit(self, unknown: Iterable[Key]) -> list[Key]:
        """`unknown` has the first key of each group. A group gets all its columns or none."""
        keys: list[Key] = []
        for name, first in super().admit(sorted(unknown, key=lambda key: str(key[1]))):
            group = _GROUPS[first]
            if len(self._index) + len(keys) + len(group) <= self._max_features:
                keys += [(name, part) for part in group]
        return keys

    def _fits(self, key: Key) -> bool:
        if len(self._index) + len(_GROUPS[key[1]]) > self._max_features:
            self._warn("max_features", key[0])
            return False
        return True

    def read(self, x: Features) -> tuple[list[float], list[Key], list[Hashable]]:
        """A plain event's row, the columns that it asks for, and the names of its sparse tokens."""
        row, numbers, convert = self._blank.copy(), self._numbers, self._convert
        runs: list[Run] = []
        unknown: list[Key] = []
        sparse: dict[Hashable, float] = {}
        times: dict[int, datetime] = {}
        known_numbers = 0
        for name, value in x.items():
            if convert and value is not None and name in convert:
                value = convert[name](value)
            elif type(value) is str and value[4:5] == "-" == value[7:8]:
                value = values.parse_time(value) or value
            kind = type(value)
            if kind is str:
                self._read_string(name, value, row, runs, unknown)
            elif kind is datetime:
                if name in self._times:
                    times[self._times[name]] = value
                else:
                    unknown.append((name, TIME[0]))
            elif value is not None:
                if not -VALUE_LIMIT <= value <= VALUE_LIMIT:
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
        runs.sort()
        names = self._read_sparse(sparse, known_numbers, runs, unknown) if sparse else []
        end = len(row) + tokens.MOST_HASHES
        for run in runs:
            if len(row) + len(run) <= end:
                row += run
        return row, unknown, names

    def _read_string(
        self, name: Hashable, value: str, row: list[float], runs: list[Run], unknown: list[Key]
    ) -> None:
        if name in self._categories_at:
            runs.append([tokens.CATEGORY, self._categories_at[name], 1.0, 1, text.hashed(value)])
        else:
            unknown.append((name, CATEGORY[0]))
        if name in self._worded:
            column = self._worded[name]
            row[column] = len(value)
            for kind, hashes in enumerate(text.tokenize(value), tokens.WORD):
                if hashes:
                    runs.append([kind, column, len(hashes) ** -T["power"], len(hashes), *hashes])
        elif name in self._texts if name in self._convert else text.has_words(value):
            unknown.append((name, TEXT[0]))

    def _read_times(self, times: dict[int, datetime], row: list[float], runs: list[Run]) -> None:
        """The hour and weekday as written, and the days since the model's first time field."""
        for column, time in times.items():
            weekday = row[column + 1] = time.weekday()
            row[column] = time.hour + time.minute / 60
            runs.append([tokens.CLOCK, column, 1.0, 1, time.hour])
            runs.append([tokens.CLOCK, column + 1, 1.0, 1, weekday])
            if column != self._clock and self._clock in times:
                row[column + 2] = values.days(time) - values.days(times[self._clock])
            elif T["absolute"]:
                row[column + 2] = values.days(time)

    def _read_sparse(
        self, sparse: dict[Hashable, float], known: int, runs: list[Run], unknown: list[Key]
    ) -> list[Hashable]:
        """Numbers that have no column, in an event that has `known` others.

        They ask for one unless they look like a bag of words: counts or shares, in an event that
        lacks most of many known numbers.
        """
        in_bag = len(self._numbers) >= _FREE_NUMBERS and 2 * known < len(self._numbers)
        found = []
        for name, value in sparse.items():
            is_count = 0 < value <= 1 or (1 < value <= _HIGHEST_WORD_COUNT and value % 1 == 0)
            if not (in_bag and is_count) or name in self._convert:
                unknown.append((name, NUMBER[0]))
            if value:
                size = abs(value) if abs(value) <= 1 else 1 + math.log(abs(value))
                found.append((text.hashed(str(name)), math.copysign(size, value), name))
        found.sort(key=lambda token: token[:2])
        runs += ([tokens.SPARSE, tokens.NO_COLUMN, size, 1, key] for key, size, _ in found)
        return [name for _, _, name in found]

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        row, unknown, _ = self.read(values.plain_event(x))
        X = np.array([row], np.float64)
        self._last = X.tobytes()
        return X, unknown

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
        lengths = np.fromiter(map(len, rows.read), np.int64, len(rows))
        X = np.full((len(rows), lengths.max()), math.nan)
        cells = np.fromiter(itertools.chain.from_iterable(rows.read), np.float64, lengths.sum())
        X[np.arange(X.shape[1]) < lengths[:, None]] = cells
        return X

    def unknown(self, rows: Any) -> list[Key]:
        return [key for x in rows for key in self.read(x)[1]]
