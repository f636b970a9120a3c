"""A long queue of small rows, of which a snapshot has to write only the newest."""

import itertools
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from streamboost.pipeline.parts import Segment

_SEGMENT_ROWS = 16_384


class Log:
    """First in, first out. Each row is packed in the `struct` format `layout`."""

    def __init__(self, layout: str) -> None:
        self._row = struct.Struct(layout)
        self._segments: deque[Segment] = deque()
        self._newest = bytearray()
        self._skipped = 0  # bytes at the very start that have left
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._row.iter_unpack(self.to_bytes())

    def to_bytes(self) -> memoryview:
        chunks: list[bytes | bytearray] = [
            *(segment.data for segment in self._segments),
            self._newest,
        ]
        return memoryview(b"".join(chunks))[self._skipped :]

    def append(self, *row: Any) -> None:
        self._newest += self._row.pack(*row)
        self._length += 1
        if len(self._newest) == _SEGMENT_ROWS * self._row.size:
            self._segments.append(Segment.of(bytes(self._newest)))
            self._newest.clear()

    def oldest(self, count: int) -> list[tuple[Any, ...]]:
        start, stop = self._skipped, self._skipped + count * self._row.size
        first, second, *_ = (
            *(s.data for s in itertools.islice(self._segments, 2)),
            self._newest,
            b"",
        )
        return list(self._row.iter_unpack(first[start:stop] + second[: max(0, stop - len(first))]))

    def popleft(self) -> tuple[Any, ...]:
        data = self._segments[0].data if self._segments else self._newest
        row = self._row.unpack_from(data, self._skipped)
        self._skipped += self._row.size
        self._length -= 1
        if self._skipped == _SEGMENT_ROWS * self._row.size:
            self._segments.popleft()
            self._skipped = 0
        return row

    def dump(self) -> tuple[int, bytes, list[Segment]]:
        """The arguments of `restore`."""
        return self._skipped, bytes(self._newest), list(self._segments)

    def restore(self, skipped: int, newest: bytes, segments: Sequence[Segment]) -> None:
        self._skipped, self._newest, self._segments = skipped, bytearray(newest), deque(segments)
        stored = sum(len(segment.data) for segment in segments) + len(newest) - skipped
        self._length = stored // self._row.size
