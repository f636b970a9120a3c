"""Which column of a model's arrays each feature, or each category of one, has."""

import hashlib
import itertools
import math
import numbers
import operator
import struct
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.jit import Flags, Ints
from streamboost.core.rows import VALUE_LIMIT, Features, Key, Rows, read_value

# A longer category is kept as its beginning and a digest of the whole, this long together.
_LONGEST_CATEGORY = 100
_DIGEST_BYTES = 16


class Columns:
    """Columns are only ever appended. A number that is absent is NaN, a category 0."""

    def __init__(self, max_features: int, max_categories: int, owner: str) -> None:
        self._owner = owner  # the model, as warnings name it
        self._max_features = max_features
        self._max_categories = max_categories
        self._index: dict[Key, int] = {}
        self._categories: Counter[Hashable] = Counter()
        self._warned: set[tuple[str, Hashable]] = set()
        self._names: list[Hashable] = []
        self._blank: list[float] = []
        self.extend(())

    @property
    def keys(self) -> list[Key]:
        return list(self._index)

    def extend(self, keys: Iterable[Key]) -> None:
        """Append columns that `admit` has chosen."""
        for key in keys:
            # The first release kept long categories whole, even beside their short forms.
            short = _shortened(key)
            self._index[key if short in self._index else short] = len(self._index)
            name, category = key
            self._names.append(name)
            self._blank.append(math.nan if category is None else 0.0)
            if category is not None:
                self._categories[name] += 1
        self._row = np.empty((1, len(self._index)))
        self._buffer = self._row.data  # NumPy is slow to hand one out
        self._pack = struct.Struct(f"{len(self._index)}d").pack_into
        all_numbers = len(self._index) > 1 and not self._categories
        self._pick = operator.itemgetter(*self._names) if all_numbers else None

    def admit(self, unknown: Iterable[Key]) -> list[Key]:
        """Those of one row's new keys that fit the limits, sorted so that no order matters."""
        fitting = sorted(filter(self._fits, unknown), key=_sort_key)
        free = self._max_features - len(self._index)
        if len(fitting) > free:
            self._warn("max_features", fitting[free][0])
        return fitting[:free]

    def _fits(self, key: Key) -> bool:
        name, category = key
        if self._is_full():
            self._warn("max_features", name)
            return False
        if category is not None and self._categories[name] >= self._max_categories:
            self._warn("max_categories", name)
            return False
        return True

    def _is_full(self) -> bool:
        return len(self._index) >= self._max_features

    def _warn(self, limit: str, name: Hashable) -> None:
        """Once for each feature with too many categories, and once for too many features."""
        subject = limit, name if limit == "max_categories" else None
        if subject not in self._warned:
            self._warned.add(subject)
            _warn_caller(
                f"feature {name!r:.80} reached the model's {limit}={getattr(self, '_' + limit)}; "
                f"what is new from here on is left out of {self._owner}"
            )

    def is_number(self, name: Hashable) -> bool:
        return (name, None) in self._index

    def warn_if_all_new(self, names: Iterable[Hashable], unknown: Sequence[Key]) -> None:
        """`names` are the features asked about, and `unknown` their keys with no column."""
        new = {name for name, category in unknown if category is None or not self._categories[name]}
        if new and self._index and all(name in new for name in names):
            _warn_caller(
                "the model knows none of these features, so its answer does not depend on them. "
                "Give the names and types that it learned, such as "
                + ", ".join(f"{name!r:.40}" for name in dict.fromkeys(self._names[:3]))
            )

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        """One row, in a buffer that the next call overwrites, and its keys without a column."""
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
                key, number = _shortened((name, value)), 1.0
            else:
                key, number = (name, None), value
            column = self._index.get(key)
            if column is None:
                unknown.append(key)
            else:
                row[column] = number
        self._pack(self._buffer, 0, *row)
        return self._row, unknown

    def last_row(self) -> bytes | None:
        """What `encode_one` last gave, if rows can be compared."""
        return bytes(self._buffer)

    def encode(self, rows: Rows) -> Any:
        """An array of shape (rows, columns), without the keys that have no column."""
        width = len(self._blank)
        X = np.empty((len(rows), width))
        X[:] = self._blank
        column = self._find(rows.keys)
        cell, values = rows.row * width + column[rows.key], rows.values
        if (column < 0).any():
            known = column[rows.key] >= 0
            cell, values = cell[known], values[known]
        X.ravel()[cell] = values
        return X

    def first_new(self, rows: Rows, taught: Flags) -> int:
        """The first of the `taught` rows that would add a column, or `len(rows)`."""
        unknown = self._find(rows.keys) < 0
        if unknown.any():
            cells = np.flatnonzero(unknown[rows.key] & taught[rows.row])
            # With no column left, one key is enough for the warning.
            for j in dict.fromkeys(rows.key[cells[: 1 if self._is_full() else None]].tolist()):
                if self._fits(rows.keys[j]):
                    return int(rows.row[cells[np.argmax(rows.key[cells] == j)]])
        return len(rows)

    def unknown(self, rows: Rows) -> list[Key]:
        """The keys of `rows` that have no column."""
        keys = (_shortened(rows.keys[j]) for j in rows.key.tolist())
        return [key for key in keys if key not in self._index]

    def _find(self, keys: Sequence[Key]) -> Ints:
        """Each key's column, or -1."""
        return np.array([self._index.get(_shortened(key), -1) for key in keys], np.int64)


def _warn_caller(message: str) -> None:
    """At the line that called into this package."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = list(itertools.takewhile(lambda module: module.startswith("streamboost."), modules))
    warnings.warn(message, RuntimeWarning, stacklevel=len(ours) + 1)


def _shortened(key: Key) -> Key:
    name, category = key
    if category is None or len(category) <= _LONGEST_CATEGORY:
        return key
    text = category.encode(errors="surrogatepass")
    digest = "#" + hashlib.blake2b(text, digest_size=_DIGEST_BYTES).hexdigest()
    return name, category[: _LONGEST_CATEGORY - len(digest)] + digest


def _sort_key(key: Key) -> tuple[bool, Any, str]:
    name = key[0]
    if isinstance(name, numbers.Real):
        return False, name, ""
    return True, str(name), "" if isinstance(name, str) else type(name).__name__
