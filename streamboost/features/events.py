"""A batch of raw events, in the form in which the engine cuts it into blocks."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.rows import Features, Rows, is_missing
from streamboost.features import values

# A block is as wide as its longest text.
_LONGEST_BLOCK = 512


@dataclass(frozen=True, slots=True)
class Events:
    """Either `Rows` of nothing but numbers, or dictionaries as from `values.plain_event`."""

    source: Rows | Sequence[Features]
    # The reader's rows for the first few events, so that it reads each only once.
    read: list[bytes] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def width(self) -> int:
        return self.source.width if isinstance(self.source, Rows) else 0

    def __iter__(self) -> Iterator[Features]:
        rows = self.source
        if not isinstance(rows, Rows):
            yield from rows
            return
        for start, stop in itertools.pairwise(np.searchsorted(rows.row, range(len(rows) + 1))):
            names = (rows.keys[j][0] for j in rows.key[start:stop].tolist())
            yield dict(zip(names, rows.values[start:stop].tolist(), strict=True))

    def cut(self, start: int, stop: int) -> "Events":
        if isinstance(self.source, Rows):
            return Events(self.source.cut(start, stop), self.read[start:stop])
        stop = min(stop, start + _LONGEST_BLOCK)
        return Events(self.source[start:stop], self.read[start:stop])

    @classmethod
    def from_rows(cls, rows: Rows, exact: bool) -> "Events":
        """`exact` keeps whole numbers as they came, which as floats could run together."""
        if exact or any(category is not None for _, category in rows.keys):
            return cls(list(map(values.plain_event, rows.dicts())))
        return cls(rows)

    @classmethod
    def from_table(cls, table: Any, exact: bool) -> "Events":
        """From a data frame, a 2-D array or a list of dictionaries."""
        if isinstance(table, list) and table and isinstance(table[0], Mapping):
            return cls(list(map(values.plain_event, table)))
        if not hasattr(table, "columns"):
            cells = table if isinstance(table, np.ndarray) else np.array(table, object)
            if cells.ndim != 2 or cells.dtype.kind in "biuf":
                return cls.from_rows(Rows.from_table(table), exact)
            return cls([values.plain_event(dict(enumerate(row))) for row in cells])
        if all(getattr(kind, "kind", "O") in "biuf" for kind in table.dtypes):
            return cls.from_rows(Rows.from_table(table), exact)
        names = list(table.columns)
        if len(set(names)) < len(names):
            raise InputError("the data frame has two columns of the same name")
        columns = [_cells(table[name]) for name in names]
        rows = zip(*columns, strict=True)
        return cls([values.plain_event(dict(zip(names, row, strict=True))) for row in rows])


def _cells(column: Any) -> list[Any]:
    """A column of pandas' type `category` holds categories, even if they are numbers."""
    cells: list[Any] = column.to_list()
    if str(column.dtype) != "category":
        return cells
    return [None if is_missing(cell) else values.as_category(cell) for cell in cells]
