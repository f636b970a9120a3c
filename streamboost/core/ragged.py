"""Rows of unequal length in one array, laid out like a sparse matrix in CSR form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Ints


def starts_of(lengths: Any) -> Ints:
    """Where each of some consecutive rows starts, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


@dataclass(slots=True, eq=False)
class Ragged:
    """Row `i` is `values[starts[i] : starts[i + 1]]`. The first row starts at 0."""

    starts: Ints
    values: NDArray[Any]

    @classmethod
    def empty_rows(cls, count: int, dtype: Any) -> "Ragged":
        return cls(np.zeros(count + 1, np.int64), np.empty(0, dtype))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        # As bytes, because NumPy is slow to compare and to copy structured types.
        values = np.concatenate([part.values.view(np.uint8) for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(starts_of(lengths), values.view(parts[0].values.dtype))

    @classmethod
    def from_bytes(cls, parts: Sequence[tuple[bytes, bytes]], dtype: Any) -> "Ragged":
        """The rows of all parts, each of which is given as the bytes of its two arrays."""
        starts, values = map(b"".join, zip(*parts, strict=True))
        joined = cls(np.frombuffer(starts, "<i8"), np.frombuffer(values, dtype))
        if len(parts) > 1:
            seams = starts_of([len(own) // joined.starts.itemsize for own, _ in parts])[1:-1] - 1
            joined.starts = starts_of(np.delete(joined.lengths, seams))
        return joined

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def row_numbers(self) -> Ints:
        """The row of each value."""
        return np.arange(len(self.starts) - 1).repeat(self.lengths)

    def cut(self, start: int, stop: int) -> "Ragged":
        """Consecutive rows, whose values are not copied."""
        starts = self.starts[start : stop + 1]
        return Ragged(starts - starts[0], self.values[starts[0] : starts[-1]])

    def take(self, rows: Ints) -> "Ragged":
        lengths = self.lengths[rows]
        starts = starts_of(lengths)
        sources = (self.starts[rows] - starts[:-1]).repeat(lengths) + np.arange(starts[-1])
        return Ragged(starts, self.values.take(sources))

    def extend_rows(self, other: "Ragged") -> "Ragged":
        """Each row, followed by the same row of `other`."""
        starts, count = self.starts + other.starts, len(self.starts) - 1
        halves = np.arange(2 * count).reshape(2, count).T.ravel()
        return Ragged(starts, Ragged.concatenate([self, other]).take(halves).values)

    def is_consistent(self) -> bool:
        """For stored rows: whether `starts` stays within `values`."""
        ends = self.starts[:1].tolist(), self.starts[-1:].tolist()
        return ends == ([0], [len(self.values)]) and bool((self.lengths >= 0).all())
