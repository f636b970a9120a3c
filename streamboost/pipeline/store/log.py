"""A queue of fixed-size rows, and its stored form, of which a snapshot writes only the newest."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Ints, compiled
from streamboost.pipeline.parts import Segment
from streamboost.pipeline.store import scratch

_SEGMENT_ROWS = 16_384
# A log that must move its rows gets this much more space than it needs, so that it seldom moves.
_GROWTH = 1.5
_CHUNK_ROWS = 2**17  # in memory at a time, on the way through a log that is on disk
_HEAD, _TAIL, _BASE, _CHANGED = range(4)


@compiled
class Log(NamedTuple):
    """Each row keeps its *position*, which counts all the rows that were appended before it."""

    rows: NDArray[Any]  # of a structured type
    # The positions of the oldest row, of the next to come, of `rows[0]`, and of the first row that
    # has changed since the log was last stored.
    bounds: Ints
    may_spill: bool  # the rows go to disk when they are many

    @classmethod
    def of(cls, rows: NDArray[Any], first_position: int = 0, may_spill: bool = False) -> "Log":
        return cls(rows, first_position + np.array([0, len(rows), 0, len(rows)]), may_spill)

    @classmethod
    def blank(cls, dtype: Any, may_spill: bool = False) -> "Log":
        return cls.of(np.zeros(0, dtype), 0, may_spill)

    def head(self) -> int:
        return self.bounds[_HEAD]

    def tail(self) -> int:
        return self.bounds[_TAIL]

    def size(self) -> int:
        return self.bounds[_TAIL] - self.bounds[_HEAD]

    def at(self, position: int) -> Any:
        return self.rows[position - self.bounds[_BASE]]

    def change(self, position: int) -> Any:
        """A row, for changing a field that is stored."""
        self.bounds[_CHANGED] = min(self.bounds[_CHANGED], position)
        return self.rows[position - self.bounds[_BASE]]

    def append(self) -> Any:
        """A new row, all of whose fields must be filled in."""
        self.bounds[_TAIL] += 1
        return self.rows[self.bounds[_TAIL] - 1 - self.bounds[_BASE]]

    def reuse_space(self) -> None:
        """If no row can be appended, move all to where those that have left were."""
        base, head = self.bounds[_BASE], self.bounds[_HEAD]
        if self.bounds[_TAIL] - base == len(self.rows):
            for i in range(self.size()):
                self.rows[i] = self.rows[head - base + i]
            self.bounds[_BASE] = head

    def pop(self) -> Any:
        """Remove the oldest row. It can be read until space is next reserved."""
        self.bounds[_HEAD] += 1
        return self.rows[self.bounds[_HEAD] - 1 - self.bounds[_BASE]]

    def first_of_last(self, count: int) -> int:
        """The position at which the newest `count` rows begin."""
        return self.bounds[_TAIL] - min(count, self.size())


def rows_of(log: Log) -> NDArray[Any]:
    """A view of the rows, the oldest first."""
    head, tail, base, _ = log.bounds.tolist()
    return log.rows[head - base : tail - base]


def chunks_of(log: Log, start: int = 0) -> Iterator[NDArray[Any]]:
    """Views of the rows, from the `start`th on. Of a log on disk, only the last stays in memory."""
    rows = rows_of(log)
    for first in range(start, len(rows), _CHUNK_ROWS):
        yield rows[first : first + _CHUNK_ROWS]
        scratch.unload(log.rows)


def drain(log: Log) -> NDArray[Any]:
    """Remove all rows, and return a copy of them."""
    rows = rows_of(log).view(np.uint8).copy().view(log.rows.dtype)
    log.bounds[:] = 0
    return rows


def reserve_rows(log: Log, more: int) -> Log:
    """The log, or a copy of it, with space for `more` rows."""
    head, tail, base, changed = log.bounds.tolist()
    if tail - base + more <= len(log.rows):
        scratch.unload(log.rows)
        return log
    count, dtype = int(_GROWTH * (tail - head + more)), log.rows.dtype
    spills = log.may_spill and count * dtype.itemsize > scratch.MEMORY_BYTES
    rows = scratch.zeros_on_disk(count, dtype) if spills else np.zeros(count, dtype)
    larger = Log(rows, np.array([head, head, head, changed]), log.may_spill)
    for chunk in chunks_of(log):
        extend_rows(larger, chunk)
    return larger


def extend_rows(log: Log, rows: NDArray[Any]) -> Log:
    """The log, or a copy of it, with these rows appended."""
    log = reserve_rows(log, len(rows))
    log.bounds[_TAIL] += len(rows)
    rows_of(log)[log.size() - len(rows) :].view(np.uint8)[:] = rows.view(np.uint8)
    return log


def pop_rows(log: Log, count: int) -> NDArray[Any]:
    """Remove the oldest rows, and return a view of them."""
    rows = rows_of(log)[:count]
    log.bounds[_HEAD] += count
    return rows


def keep_rows(log: Log, keep: NDArray[np.bool_]) -> None:
    """Delete rows anywhere, which changes the positions of those behind them."""
    rows = rows_of(log)
    read = written = first = int(keep.argmin()) if not keep.all() else len(rows)
    for chunk in chunks_of(log, first):
        kept = chunk.compress(keep[read : read + len(chunk)])
        rows[written : written + len(kept)] = kept
        read, written = read + len(chunk), written + len(kept)
    log.bounds[_TAIL] = log.bounds[_HEAD] + written
    log.bounds[_CHANGED] = min(log.bounds[_CHANGED], log.bounds[_HEAD] + first)


def converted(rows: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Rows of another structured type, with the fields that both have. Others are 0."""
    result = np.zeros(len(rows), dtype)
    for name in set(rows.dtype.names or ()) & set(result.dtype.names or ()):
        result[name] = rows[name]
    return result


class LogArchive:
    """The stored form of a log whose rows seldom change.

    Rows are stored as `dtype`, which has the fields to be kept. Each 16,384 become a segment.
    """

    def __init__(self, dtype: Any) -> None:
        self._dtype = np.dtype(dtype)
        self._segments: deque[Segment] = deque()
        self._start = 0  # the position of the first segment's first row

    def dump(self, log: Log) -> tuple[int, bytes, list[Segment]]:
        """How many bytes at the very start have left, the newest rows, and the segments before."""
        head, changed = int(log.head()), int(log.bounds[_CHANGED])
        log.bounds[_CHANGED] = log.tail()
        while self._segments and self._start + len(self._segments) * _SEGMENT_ROWS > changed:
            self._segments.pop()
        while self._segments and self._start + _SEGMENT_ROWS <= head:
            self._segments.popleft()
            self._start += _SEGMENT_ROWS
        if not self._segments:
            self._start = head
        sealed = self._start + len(self._segments) * _SEGMENT_ROWS
        rest = rows_of(log)[sealed - head :]
        while len(rest) >= _SEGMENT_ROWS:
            stored = converted(rest[:_SEGMENT_ROWS], self._dtype)
            self._segments.append(Segment.of(stored.tobytes()))
            rest = rest[_SEGMENT_ROWS:]
            scratch.unload(log.rows)
        newest = converted(rest, self._dtype).tobytes()
        return (head - self._start) * self._dtype.itemsize, newest, list(self._segments)

    def restore(
        self,
        skipped: int,
        newest: bytes,
        segments: Sequence[Segment],
        dtype: Any,
        may_spill: bool = False,
    ) -> Log:
        """The log that `dump` was given, with rows of `dtype`."""
        self._segments, self._start = deque(segments), 0
        count = (sum(segment.size for segment in segments) + len(newest)) // self._dtype.itemsize
        log = reserve_rows(Log.blank(dtype, may_spill), count)
        for data in itertools.chain((segment.data for segment in segments), [newest]):
            extend_rows(log, converted(np.frombuffer(data, self._dtype), dtype))
        log.bounds[_HEAD], log.bounds[_CHANGED] = skipped // self._dtype.itemsize, count
        return log
