"""The columns of a model that takes numbers: one for each number, and one for each category."""

import hashlib
import math
import operator
import struct
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamboost.core.amounts import quoted_number
from streamboost.core.batch import IS_NUMBER, IS_STRING, Batch
from streamboost.core.columns import Columns, Encoding
from streamboost.core.errors import InputError
from streamboost.core.jit import Ints
from streamboost.core.values import VALUE_LIMIT, Features, Key, read_value

# A longer category is kept as its beginning and a digest of the whole, this long together.
_LONGEST_CATEGORY = 100
_DIGEST_BYTES = 16
_NO_COLUMN = -1


class OneHotColumns(Columns):
    """A number that is absent is NaN in a row, and a category that is absent is 0.

    In a field that has had numbers, a number in quotes is one too, unless it is a known category.
    """

    def __init__(self, max_features: int, max_categories: int, owner: str) -> None:
        super().__init__(max_features, owner)
        self._max_categories = max_categories
        self._categories: Counter[Hashable] = Counter()
        self._blank: list[float] = []
        self.extend(())

    def extend(self, keys: Iterable[Key]) -> None:
        for key in keys:
            # A stored model may have a long category whole, even beside its short form.
            short = _shortened(key)
            super().extend([key if short in self._index else short])
            name, category = key
            self._blank.append(math.nan if category is None else 0.0)
            if category is not None:
                self._categories[name] += 1
        self._row = np.empty((1, len(self)))
        self._buffer = self._row.data  # NumPy is slow to hand one out
        self._pack = struct.Struct(f"{len(self)}d").pack_into
        all_numbers = len(self) > 1 and not self._categories
        self._pick = operator.itemgetter(*(name for name, _ in self.keys)) if all_numbers else None

    def fits(self, key: Key) -> bool:
        name, category = key
        if not super().fits(key):
            return False
        if category is not None and self._categories[name] >= self._max_categories:
            limit = f"max_categories={self._max_categories}"
            if quoted_number(category) is not None:
                limit += " with numbers in quotes, which only StreamBoost and Encoded read as such"
            self._warn_once(key[:1], name, limit)
            return False
        return True

    def is_new(self, key: Key) -> bool:
        return key[1] is None or not self._categories[key[0]]

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        """Without a batch, which would take longer to make than a small model takes to learn."""
        if self._pick and type(x) is dict and len(x) == len(self._blank):
            try:
                values = self._pick(x)
                if math.hypot(*values) <= VALUE_LIMIT:
                    self._pack(self._buffer, 0, *values)
                    return self._row, ()
            except (KeyError, OverflowError, TypeError, ValueError):
                pass
        if not hasattr(x, "items"):
            raise InputError(f"features must be a dictionary, not a {type(x).__name__}")
        row, unknown = self._blank.copy(), []
        for name, given in x.items():
            value = read_value(name, given)
            if value is None:
                continue
            if isinstance(value, str):
                key, number = self._read_string(_shortened((name, value)))
            else:
                key, number = (name, None), value
            column = self._index.get(key)
            if column is None:
                unknown.append(key)
            else:
                row[column] = number
        self._pack(self._buffer, 0, *row)
        return self._row, unknown

    def _read_string(self, key: Key) -> tuple[Key, float]:
        """The key of the column that a string fills, and with what."""
        name, text = key
        if key in self._index or not text or not self.is_number(name):
            return key, 1.0
        number = quoted_number(text)
        return (key, 1.0) if number is None else ((name, None), number)

    def last_row(self) -> bytes:
        return bytes(self._buffer)

    def encode(self, batch: Batch) -> Encoding:
        cells, rows, find = batch.cells.values, batch.cells.row_numbers(), self._index.get
        by_field = np.array([find((name, None), _NO_COLUMN) for name in batch.names], np.int64)
        columns, values, flags = by_field.take(cells["field"]), cells["number"], cells["flags"]
        present, categories = flags & IS_NUMBER != 0, dict[int, Key]()
        if not present.all() and (categories := _categories(batch, rows)):
            strings, values = list(categories), values.copy()
            columns[strings] = [find(key, _NO_COLUMN) for key in categories.values()]
            present[strings], values[strings] = True, 1.0
            among_numbers = present & (columns == _NO_COLUMN) & (by_field[cells["field"]] >= 0)
            for cell in np.flatnonzero(among_numbers).tolist():
                key, values[cell] = self._read_string(categories[cell])
                columns[cell] = find(key, _NO_COLUMN)
        X = np.empty((len(batch), len(self)))
        X[:] = self._blank
        places, known = rows * len(self) + columns, present & (columns != _NO_COLUMN)
        if known.all():
            X.ravel()[places] = values
            return Encoding(X, ())
        X.ravel()[places[known]] = values[known]

        def unknown() -> Iterator[tuple[int, Key]]:
            lacking = np.flatnonzero(present & ~known)
            found = lacking.tolist(), rows[lacking].tolist(), cells["field"][lacking].tolist()
            for cell, row, field in zip(*found, strict=True):
                yield row, categories.get(cell) or (batch.names[field], None)

        return Encoding(X, unknown())


def _categories(batch: Batch, rows: Ints) -> dict[int, Key]:
    """The key of each string, by cell. `rows` has each cell's row."""
    cells, events = batch.cells.values, batch.events
    strings = np.flatnonzero(cells["flags"] & IS_STRING)
    names = map(batch.names.__getitem__, cells["field"][strings].tolist())
    return {
        cell: _shortened((name, str.__str__(event[name])))
        for cell, row, name in zip(strings.tolist(), rows[strings].tolist(), names, strict=True)
        if (event := events[row]) is not None
    }


def _shortened(key: Key) -> Key:
    name, category = key
    if category is None or len(category) <= _LONGEST_CATEGORY:
        return key
    text = category.encode(errors="surrogatepass")
    digest = "#" + hashlib.blake2b(text, digest_size=_DIGEST_BYTES).hexdigest()
    return name, category[: _LONGEST_CATEGORY - len(digest)] + digest
