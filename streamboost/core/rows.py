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
# Whether a model has learned the feature of this name as a number.
IsNumber = Callable[[Hashable], bool]

# Sums of squares of such values stay finite.
VALUE_LIMIT = 1e30
# A sparse matrix with more columns is a bag: the zeros that it leaves out count as missing.
_WIDEST_FILLED = 1024
_PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.int64}
_PLAIN_TEXT = {str, type(None)}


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
                "a feature must be a number, a boolean, a string or None. "
                "StreamBoost also reads times and nested values"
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


def as_category(value: Any) -> str | None:
    """The same for 7, 7.0 and "7"."""
    if is_missing(value):
        return None
    return str(int(value) if type(value) is float and value.is_integer() else value)


def _is_pandas_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


@dataclass(eq=False)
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

    @property
    def width(self) -> int:
        """About how many cells a row has."""
        return len(self.values) // max(self.size, 1)

    @classmethod
    def from_dicts(cls, dicts: Sequence[Features]) -> "Rows":
        """From flat dictionaries."""
        if (rows := _by_columns(dicts)) is not None:
            return rows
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
    def from_table(cls, table: Any, is_number: IsNumber = lambda name: False) -> "Rows":
        """From anything that `read_table` takes."""
        rows = read_table(table, is_number)
        return rows if isinstance(rows, Rows) else cls.from_dicts(rows)

    def names(self) -> set[Hashable]:
        """The features that have a value in any row."""
        return {self.keys[j][0] for j in np.unique(self.key).tolist()}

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


class _Matrix(Rows):
    """A table of numbers. Cells take three times its memory, so they are made only on demand."""

    def __init__(
        self, matrix: Any, keys: Sequence[Key], dicts: Callable[[], Sequence[Features]]
    ) -> None:
        self.size, self.keys, self.dicts, self._matrix = matrix.shape[0], keys, dicts, matrix

    def __getattr__(self, name: str) -> Any:
        if name not in ("row", "key", "values"):
            raise AttributeError(name)
        self.row, self.key, self.values = _cells(np.asarray(_dense(self._matrix), np.float64))
        return getattr(self, name)

    @property
    def width(self) -> int:
        return len(self.keys)

    def cut(self, start: int, stop: int) -> Rows:
        if start == 0 and stop >= self.size:
            return self
        return _Matrix(self._matrix[start:stop], self.keys, lambda: self.dicts()[start:stop])


def read_table(table: Any, is_number: IsNumber) -> Rows | Sequence[Features]:
    """A table of nothing but numbers as `Rows`, and any other as dictionaries of its raw values.

    It is a data frame, a list of dictionaries, or a 2-D array whose columns are called 0, 1, ...
    """
    if (frame := _as_frame(table)) is not None:
        return _read_frame(frame, is_number)
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        return table
    if is_sparse := hasattr(table, "tocsr"):
        cells = table.tocsr()
    else:  # NumPy would turn the numbers of a list that also has strings into strings
        cells = np.asarray(table, None if isinstance(table, np.ndarray) else object)
    if cells.ndim != 2:
        raise InputError(f"expected a data frame or a 2-D array, got shape {cells.shape}")
    if cells.dtype.kind not in "biuf":
        return [dict(enumerate(row)) for row in _dense(cells)]
    if is_sparse and cells.shape[1] > _WIDEST_FILLED:
        lists = cells.tolil()
        return [dict(zip(*row, strict=True)) for row in zip(lists.rows, lists.data, strict=True)]
    dicts = functools.cache(lambda: [dict(enumerate(row)) for row in _dense(cells).tolist()])
    return _Matrix(cells, [(j, None) for j in range(cells.shape[1])], dicts)


def read_column(column: Any, what: str) -> Any:
    """Labels or weights, which may be the only column of a table, as a flat sequence."""
    shape = getattr(column, "shape", ())
    if isinstance(column, Mapping) or (len(shape) > 1 and shape[1:] != (1,)):
        found = f"shape {shape}" if shape else "a dictionary"
        raise InputError(f"expected one column of {what}, got {found}")
    if len(shape) < 2:
        return column.to_pylist() if hasattr(column, "to_pylist") else column
    frame = _as_frame(column)
    return np.asarray(_dense(column))[:, 0] if frame is None else frame[:, 0].to_list()


def _as_frame(table: Any) -> Any:
    """A narwhals frame, or None if `table` is no table of pandas, polars or Arrow."""
    import narwhals as nw

    if hasattr(table, "to_struct_array"):  # narwhals takes Arrow's tables, but not their batches
        table = sys.modules["pyarrow"].table(table)
    try:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("the data frame has two columns of the same name") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _read_frame(frame: Any, is_number: IsNumber) -> Rows | Sequence[Features]:
    @functools.cache
    def dicts() -> list[Features]:
        # A column's own name may be a NumPy integer, which would be saved as one.
        named = zip(frame.columns, frame.iter_columns(), strict=True)
        columns = {name: _values(column, is_number) for name, column in named}
        rows = zip(*columns.values(), strict=True) if columns else [()] * len(frame)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    matrix = _as_numbers(frame)
    if matrix is None:
        return dicts()
    return _Matrix(matrix, [(name, None) for name in frame.columns], dicts)


def _as_numbers(frame: Any) -> Floats | None:
    """The frame as one array, if it has only numbers and booleans."""
    import narwhals as nw

    if frame.implementation.is_pandas():  # narwhals goes by columns, which takes ten times as long
        native = frame.to_native()
        numeric = all(kind.kind in "biuf" for kind in native.dtypes)
        return native.to_numpy(float, na_value=np.nan) if numeric else None
    numeric = all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values())
    return frame.select(nw.all().cast(nw.Float64)).to_numpy() if numeric else None


def _values(column: Any, is_number: IsNumber) -> list[Any]:
    """Categories become strings, even if they are numbers, unless they were learned as numbers."""
    import narwhals as nw

    kind, numeric = column.dtype, is_number(column.name)
    if numeric and kind.is_temporal() and column.implementation.is_polars():
        column = column.cast(nw.Int64)  # as the first release read it
    if kind not in (nw.Categorical, nw.Enum):
        return column.to_list()
    # Beside a missing value, pandas would write the category (0, 5] as (0.0, 5.0].
    cells = (
        cell if numeric and isinstance(cell, numbers.Number) else as_category(cell)
        for cell in column.drop_nulls().to_list()
    )
    return [None if missing else next(cells) for missing in column.is_null().to_list()]


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _cells(matrix: Floats) -> tuple[Ints, Ints, Floats]:
    """The row, column and value of each number that is not missing."""
    present = np.isfinite(matrix)
    row, column = np.nonzero(present)
    return row, column, matrix[present].clip(-VALUE_LIMIT, VALUE_LIMIT)


def _by_columns(dicts: Sequence[Features]) -> Rows | None:
    """The usual batch, without a loop over its rows in Python, or None for any other.

    Its rows have the same fields, and each field holds either numbers or strings.
    """
    if not dicts or len(dicts[0]) < 2:
        return None
    if set(map(type, dicts)) != {dict} or len(set(map(len, dicts))) > 1:
        return None
    names, width = list(dicts[0]), len(dicts[0])
    keys: list[Key] = [(name, None) for name in names]
    is_text = np.zeros(width, bool)
    try:
        cells = list(itertools.chain.from_iterable(map(operator.itemgetter(*names), dicts)))
        for j in () if _PLAIN_NUMBERS.issuperset(map(type, cells)) else range(width):
            column = cells[j::width]
            types = set(map(type, column))
            if types <= _PLAIN_NUMBERS:
                continue
            if not types <= _PLAIN_TEXT:
                return None
            is_text[j] = True
            cells[j::width] = _number_categories(names[j], column, keys)
        matrix = np.array(cells, np.float64).reshape(-1, width)
    except (KeyError, OverflowError):
        return None
    if not is_text.any():
        return _Matrix(matrix, keys, lambda: dicts)
    row, field, values = _cells(matrix)
    text = is_text[field]
    keys, key = _in_order_of_appearance(keys, np.where(text, values, field).astype(np.int64))
    return Rows(len(dicts), keys, row, key, np.where(text, 1.0, values), lambda: dicts)


def _number_categories(name: Hashable, column: list[Any], keys: list[Key]) -> list[float | None]:
    """Append the column's categories to `keys`, and give each cell's place there."""
    categories = [category for category in dict.fromkeys(column) if category is not None]
    places = dict(zip(categories, map(float, itertools.count(len(keys))), strict=False))
    keys += zip(itertools.repeat(name), categories, strict=False)
    return list(map(places.get, column))


def _in_order_of_appearance(keys: list[Key], key: Ints) -> tuple[list[Key], Ints]:
    """The keys that the cells use, and each cell's place among them."""
    first = np.full(len(keys), len(key))
    np.minimum.at(first, key, np.arange(len(key)))
    order = np.argsort(first)
    used = order[: np.count_nonzero(first < len(key))].tolist()
    return [keys[j] for j in used], np.argsort(order)[key]
