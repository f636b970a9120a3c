"""A batch of examples, converted once for every model that will see it."""

import functools
import itertools
import math
import numbers
import operator
import sys
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints

Features = Mapping[Any, Any]
# A feature's name with one of its categories, or with None where it is a number.
Key = tuple[Hashable, str | None]

# Sums of squares of such values stay finite.
VALUE_LIMIT = 1e30
_PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.int64}


def read_value(name: Hashable, value: Any) -> float | str | None:
    """A feature's value as a number within ±VALUE_LIMIT, a category, or None if it is missing."""
    if type(value) is not float:
        if isinstance(value, str):
            return str.__str__(value)
        if value is None or _is_pandas_missing(value):
            return None
        if not isinstance(value, int | numbers.Number | np.bool_) or isinstance(value, complex):
            raise InputError(
                f"feature {name!r} is a {type(value).__name__}; "
                "a feature must be a number, a boolean, a string or None"
            )
        try:
            value = float(value)  # type: ignore[arg-type]
        except OverflowError:
            return None
    if -VALUE_LIMIT <= value <= VALUE_LIMIT:
        return value
    return math.copysign(VALUE_LIMIT, value) if math.isfinite(value) else None


def is_missing(value: Any) -> bool:
    """Whether a value of any type stands for no value."""
    if isinstance(value, float | np.floating):
        return not math.isfinite(value)
    return value is None or _is_pandas_missing(value)


def _is_pandas_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


@dataclass(frozen=True, slots=True)
class Rows:
    """The cells that hold a value, in row order: `values[c]` is `keys[key[c]]` of row `row[c]`.

    A category's value is 1. `dicts()` gives the rows as they came, for River's own classifiers.
    """

    size: int
    keys: Sequence[Key]
    row: Ints
    key: Ints
    values: Floats
    dicts: Callable[[], Sequence[Features]]

    def __len__(self) -> int:
        return self.size

    @classmethod
    def from_dicts(cls, dicts: Sequence[Features]) -> "Rows":
        """From flat dictionaries."""
        matrix = _as_matrix(dicts)
        if matrix is not None:
            return cls._from_matrix(matrix, list(dicts[0]), lambda: dicts)
        keys: dict[Key, int] = {}
        row, key, values = array("q"), array("q"), array("d")
        for i, x in enumerate(dicts):
            for name, given in x.items():
                value = read_value(name, given)
                if value is None:
                    continue
                row.append(i)
                if isinstance(value, str):
                    key.append(keys.setdefault((name, value), len(keys)))
                    values.append(1.0)
                else:
                    key.append(keys.setdefault((name, None), len(keys)))
                    values.append(value)
        cells = np.asarray(row, np.int64), np.asarray(key, np.int64), np.asarray(values)
        return cls(len(dicts), list(keys), *cells, lambda: dicts)

    @classmethod
    def from_table(cls, table: Any) -> "Rows":
        """From a data frame, or a 2-D array whose columns are called 0, 1, ..."""
        names = None
        if hasattr(table, "columns"):
            names = list(table.columns)
            if len(set(names)) < len(names):
                raise InputError("the data frame has two columns of the same name")
            numeric = all(getattr(kind, "kind", "O") in "biuf" for kind in table.dtypes)
            cells = np.asarray(table.to_numpy(float, na_value=np.nan) if numeric else table)
        else:
            # NumPy would turn the numbers of a list that also has strings into strings.
            cells = table if isinstance(table, np.ndarray) else np.array(table, object)
        if cells.ndim != 2:
            raise InputError(f"expected a data frame or a 2-D array, got shape {cells.shape}")
        columns = range(cells.shape[1]) if names is None else names

        @functools.cache
        def dicts() -> list[Features]:
            exact = np.asarray(table.astype(object)) if hasattr(table, "astype") else cells
            return [dict(zip(columns, row, strict=True)) for row in exact.tolist()]

        if cells.dtype.kind in "biuf":
            return cls._from_matrix(np.asarray(cells, np.float64), columns, dicts)
        return cls.from_dicts(dicts())

    @classmethod
    def _from_matrix(
        cls, matrix: Floats, names: Sequence[Hashable], dicts: Callable[[], Sequence[Features]]
    ) -> "Rows":
        present = np.isfinite(matrix)
        row, key = np.nonzero(present)
        values = matrix[present].clip(-VALUE_LIMIT, VALUE_LIMIT)
        return cls(len(matrix), [(name, None) for name in names], row, key, values, dicts)

    def cut(self, start: int, stop: int) -> "Rows":
        """The rows from `start` up to `stop`."""
        stop = min(stop, self.size)
        if (start, stop) == (0, self.size):
            return self
        cells = slice(*np.searchsorted(self.row, (start, stop)))
        keys, key = self.keys, self.key[cells]
        if len(keys) > stop - start:  # as with unique ids: most keys belong to other rows
            used, key = np.unique(key, return_inverse=True)
            keys = [keys[j] for j in used]
        row = self.row[cells] - start
        return Rows(
            stop - start, keys, row, key, self.values[cells], lambda: self.dicts()[start:stop]
        )


def _as_matrix(dicts: Sequence[Features]) -> Floats | None:
    """The usual batch, in which all rows have the same numbers, without a loop in Python."""
    if not dicts or len(dicts[0]) < 2:
        return None
    if set(map(type, dicts)) != {dict} or len(set(map(len, dicts))) > 1:
        return None
    try:
        cells = list(itertools.chain.from_iterable(map(operator.itemgetter(*dicts[0]), dicts)))
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        return np.array(cells, np.float64).reshape(len(dicts), -1)
    except (KeyError, OverflowError):
        return None
