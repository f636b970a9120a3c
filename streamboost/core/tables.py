"""Data frames, arrays and sparse matrices, as a matrix of numbers or as dictionaries."""

import numbers
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats
from streamboost.core.values import LONG_ID, Features, as_text, is_missing

# Whether a model has learned the feature of this name as a number.
IsNumber = Callable[[Hashable], bool]

# A sparse matrix with more columns is a bag: the zeros that it leaves out count as missing.
_WIDEST_FILLED = 1024


@dataclass(frozen=True)
class Matrix:
    """A table of nothing but numbers. Cells take four times its memory, so it is read in blocks.

    `dicts()` gives its rows with their values' own types.
    """

    names: Sequence[Hashable]
    numbers: Any
    dicts: Callable[[], Sequence[Features]]

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def width(self) -> int:
        return len(self.names)

    def has_long_ids(self) -> bool:
        numbers = self.numbers.data if hasattr(self.numbers, "tocsr") else self.numbers
        if numbers.dtype.itemsize < 8:
            return False
        extremes = (
            np.fmax.reduce(numbers, None, initial=0),
            np.fmin.reduce(numbers, None, initial=0),
        )
        return any(abs(float(extreme)) >= LONG_ID for extreme in extremes)

    def cut(self, start: int, stop: int) -> Batch:
        return Batch.from_numbers(self.names, _dense(self.numbers[start:stop]))


def read_table(table: Any, is_number: IsNumber) -> Matrix | Sequence[Features]:
    """A table of nothing but numbers as a `Matrix`, and any other as dictionaries of raw values.

    It is a data frame, a list of dictionaries, or a 2-D array whose columns are called 0, 1, ...
    """
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        return table
    if (frame := _as_frame(table)) is not None:
        return _read_frame(frame, is_number)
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
    names = range(cells.shape[1])
    return Matrix(names, cells, lambda: [dict(enumerate(row)) for row in _dense(cells).tolist()])


def categorical_columns(table: Any) -> frozenset[Hashable]:
    """The columns that a data frame itself says are categories."""
    import narwhals as nw

    if isinstance(table, list | np.ndarray) or (frame := _as_frame(table)) is None:
        return frozenset()
    kinds = nw.Categorical, nw.Enum
    return frozenset(name for name, kind in frame.schema.items() if kind in kinds)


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
    if isinstance(table, np.ndarray):  # narwhals would first try every library that it knows
        return None
    import narwhals as nw

    if hasattr(table, "to_struct_array"):  # narwhals takes Arrow's tables, but not their batches
        table = sys.modules["pyarrow"].table(table)
    try:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("the data frame has two columns of the same name") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _read_frame(frame: Any, is_number: IsNumber) -> Matrix | Sequence[Features]:
    def dicts() -> list[Features]:
        # A column's own name may be a NumPy integer, which would be saved as one.
        named = zip(frame.columns, frame.iter_columns(), strict=True)
        columns = {name: _values(column, is_number) for name, column in named}
        rows = zip(*columns.values(), strict=True) if columns else [()] * len(frame)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    matrix = _as_numbers(frame)
    return dicts() if matrix is None else Matrix(frame.columns, matrix, dicts)


def _as_numbers(frame: Any) -> Floats | None:
    """The frame as one array, if it has only numbers and booleans."""
    import narwhals as nw

    if frame.implementation.is_pandas():  # narwhals goes by columns, which takes ten times as long
        native = frame.to_native()
        numeric = all(kind.kind in "biuf" for kind in native.dtypes)
        return native.to_numpy(float, na_value=np.nan) if numeric else None
    numeric = all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values())
    if not numeric:
        return None
    # Arrow refuses to cast an integer that a float would round.
    columns = [np.asarray(column.to_numpy(), np.float64) for column in frame.iter_columns()]
    return np.column_stack(columns) if columns else np.empty((len(frame), 0))


def _values(column: Any, is_number: IsNumber) -> list[Any]:
    """Categories become strings, even if they are numbers, unless they were learned as numbers."""
    import narwhals as nw

    if column.dtype not in (nw.Categorical, nw.Enum):
        return column.to_list()
    numeric = is_number(column.name)
    # Beside a missing value, pandas would write the category (0, 5] as (0.0, 5.0].
    cells = (
        cell
        if is_missing(cell) or (numeric and isinstance(cell, numbers.Number))
        else as_text(cell)
        for cell in column.drop_nulls().to_list()
    )
    return [None if missing else next(cells) for missing in column.is_null().to_list()]


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix
