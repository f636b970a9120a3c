"""A batch of raw events, in the form in which the engine cuts it into blocks."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamboost.core.rows import Features, IsNumber, Rows, is_missing, read_table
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

    def names(self) -> set[Hashable]:
        return {name for x in self for name, value in x.items() if not is_missing(value)}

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
    def from_table(cls, table: Any, is_number: IsNumber, exact: bool) -> "Events":
        """From anything that `read_table` takes."""
        rows = read_table(table, is_number)
        if isinstance(rows, Rows):
            return cls.from_rows(rows, exact)
        return cls(list(map(values.plain_event, rows)))
