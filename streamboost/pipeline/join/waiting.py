"""Millions of waiting events in their order of arrival, compressed, and mostly immutable.

Events are kept in chunks. A full chunk becomes a `Segment`, which a store writes once; only each
event's status changes after that. Within a chunk, features and predictions are compressed in
small blocks, so that a label has to unpack few events beside its own.
"""

import bisect
import operator
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cramjam
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.pipeline.parts import Segment
from streamboost.pipeline.times import WITNESSES, credible

# An event's status. Any other is the number of the label that it has been given.
GONE, UNLABELLED = -2, -1

_BLOCK_ROWS = 64
_CHUNK_ROWS = 64 * _BLOCK_ROWS


@dataclass(slots=True)
class Waiting:
    number: int  # its record's offset
    features: dict[str, Any]
    weight: float
    predictions: Any = None  # one row of the scoreboard's, set when the event's batch has run


class _Block(msgspec.Struct, array_like=True):
    names: tuple[str, ...]  # of the models and baselines that made the predictions
    rows: list[tuple[bytes, float, bytes] | None]  # features as JSON, weight, predictions


class _Columns(msgspec.Struct, array_like=True):
    numbers: memoryview
    keys: memoryview
    since: memoryview
    blocks: list[memoryview]


class _Stored(msgspec.Struct, array_like=True):
    statuses: list[bytes]
    newest: bytes  # the chunk that is still being filled


def _compress(data: Any) -> bytes:
    return bytes(cramjam.zstd.compress(data, level=1))


class _Chunk:
    def __init__(self) -> None:
        self.numbers: Any = array("q")  # rising
        self.keys: Any = array("Q")
        self.since: Any = array("d")
        self.status = array("i")
        self.blocks: list[Any] = []
        self.unpacked: list[Waiting] = []  # the rows after those in `blocks`
        self.live = 0
        self.first = 0  # no row before this one is live
        self.segment: Segment | None = None
        self.stored_status: bytes | None = None

    def append(self, key: int, since: float, status: int, event: Waiting) -> None:
        self.numbers.append(event.number)
        self.keys.append(key)
        self.since.append(since)
        self.status.append(status)
        self.unpacked.append(event)
        self.live += 1
        self.stored_status = None

    def live_rows(self) -> Iterator[int]:
        return (row for row in range(self.first, len(self.status)) if self.status[row] != GONE)

    def to_bytes(self, *more_blocks: bytes) -> bytes:
        views = [memoryview(column) for column in (self.numbers, self.keys, self.since)]
        return msgspec.msgpack.encode([*views, [*self.blocks, *more_blocks]])

    def view(self, data: bytes) -> None:
        """Take the columns from stored bytes, without a copy."""
        columns = msgspec.msgpack.decode(data, type=_Columns)
        self.numbers, self.keys = columns.numbers.cast("q"), columns.keys.cast("Q")
        self.since, self.blocks = columns.since.cast("d"), columns.blocks


class Place(NamedTuple):
    """Where an event is. It holds until the next `WaitingEvents.pack`."""

    chunk: _Chunk
    row: int

    @property
    def number(self) -> int:
        return self.chunk.numbers[self.row]

    @property
    def key(self) -> int:
        return self.chunk.keys[self.row]

    @property
    def since(self) -> float:
        return self.chunk.since[self.row]

    @property
    def status(self) -> int:
        return self.chunk.status[self.row]


class WaitingEvents:
    """`names` are the models and baselines whose predictions each event carries."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.next_number = 0
        self._names = names
        self._chunks = [_Chunk()]
        self._length = 0
        self._opened: list[tuple[Any, _Block]] = []  # the blocks read last: labels', the oldest

    def __len__(self) -> int:
        return self._length

    def append(self, key: int, since: float, status: int, event: Waiting) -> None:
        if len(self._chunks[-1].status) == _CHUNK_ROWS:
            self._chunks.append(_Chunk())
        self._chunks[-1].append(key, since, status, event)
        self._length += 1
        self.next_number = event.number + 1

    def find(self, number: int) -> Place:
        filled = len(self._chunks) - (not self._chunks[-1].status)
        after = bisect.bisect(self._chunks, number, hi=filled, key=lambda chunk: chunk.numbers[0])
        chunk = self._chunks[after - 1]
        return Place(chunk, bisect.bisect_left(chunk.numbers, number))

    def oldest(self) -> Place:
        """There must be an event."""
        chunk = self._chunks[0]
        while chunk.status[chunk.first] == GONE:
            chunk.first += 1
        return Place(chunk, chunk.first)

    def credible_since(self, oldest: Place) -> float:
        """One event with a time far ahead must not keep all behind it waiting."""
        chunk, row = oldest
        times = chunk.since[row : row + WITNESSES]
        if len(times) < WITNESSES and len(self._chunks) > 1:
            times = [*times, *self._chunks[1].since[: WITNESSES - len(times)]]
        return credible(times)

    def read(self, place: Place) -> Waiting:
        chunk, row = place
        block, within = divmod(row, _BLOCK_ROWS)
        if block >= len(chunk.blocks):
            return chunk.unpacked[row - len(chunk.blocks) * _BLOCK_ROWS]
        return self._unpack(self._open(chunk.blocks[block]), within, place.number)

    def mark(self, place: Place, status: int) -> None:
        chunk, row = place
        chunk.status[row], chunk.stored_status = status, None
        if status == GONE:
            chunk.live -= 1
            self._length -= 1
            if not chunk.live:
                self._chunks.remove(chunk)
                self._chunks = self._chunks or [_Chunk()]
                if self._chunks[-1].segment:
                    self._chunks.append(_Chunk())

    def pack(self) -> None:
        """Compress what has been added. Every event must have its predictions by now."""
        *full, newest = self._chunks[self._first_unsealed() :]
        self._pack_blocks(newest, len(newest.unpacked) // _BLOCK_ROWS * _BLOCK_ROWS)
        for chunk in full:
            self._seal(chunk)
        if full:
            self._compact()

    def count_unlabelled(self, before: int) -> int:
        """Of the events whose number is below `before`."""
        return sum(
            chunk.status[: bisect.bisect_left(chunk.numbers, before)].count(UNLABELLED)
            for chunk in self._chunks
        )

    def numbered_keys(self) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """The key and the number of every event."""
        keys, numbers, status = (
            np.concatenate([np.asarray(column(chunk)) for chunk in self._chunks])
            for column in map(operator.attrgetter, ("keys", "numbers", "status"))
        )
        return keys[status != GONE], numbers[status != GONE]

    def dump(self) -> tuple[bytes, list[Segment]]:
        """With `next_number`, the arguments of `restore`. It must follow `pack`."""
        for chunk in self._chunks:
            chunk.stored_status = chunk.stored_status or _compress(chunk.status.tobytes())
        newest = self._chunks[-1]
        stored = _Stored(
            [chunk.stored_status or b"" for chunk in self._chunks],
            newest.to_bytes(self._block(newest, len(newest.unpacked))),
        )
        return msgspec.msgpack.encode(stored), [c.segment for c in self._chunks if c.segment]

    def restore(self, next_number: int, data: bytes, segments: Sequence[Segment]) -> None:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        self.next_number, self._chunks = next_number, []
        for segment, status in zip((*segments, None), stored.statuses, strict=True):
            self._chunks.append(chunk := _Chunk())
            chunk.segment, chunk.stored_status = segment, status
            chunk.view(segment.data if segment else stored.newest)
            chunk.status.frombytes(bytes(cramjam.zstd.decompress(status)))
            chunk.live = len(chunk.status) - chunk.status.count(GONE)
        self._length = sum(chunk.live for chunk in self._chunks)
        chunk.numbers, chunk.keys, chunk.since = (
            array(column.format, column) for column in (chunk.numbers, chunk.keys, chunk.since)
        )
        last = self._open(chunk.blocks.pop())
        numbers = chunk.numbers[len(chunk.blocks) * _BLOCK_ROWS :]
        chunk.unpacked = [self._unpack(last, *pair) for pair in enumerate(numbers)]

    def _first_unsealed(self) -> int:
        return bisect.bisect(self._chunks, False, key=lambda chunk: chunk.segment is None)

    def _block(self, chunk: _Chunk, count: int) -> bytes:
        """The first `count` unpacked rows."""
        start = len(chunk.blocks) * _BLOCK_ROWS
        rows = [
            None
            if status == GONE
            else (msgspec.json.encode(event.features), event.weight, event.predictions.tobytes())
            for event, status in zip(
                chunk.unpacked, chunk.status[start : start + count], strict=False
            )
        ]
        return _compress(msgspec.msgpack.encode(_Block(self._names, rows)))

    def _pack_blocks(self, chunk: _Chunk, count: int) -> None:
        for _ in range(0, count, _BLOCK_ROWS):
            chunk.blocks.append(self._block(chunk, _BLOCK_ROWS))
            del chunk.unpacked[:_BLOCK_ROWS]

    def _seal(self, chunk: _Chunk) -> None:
        self._pack_blocks(chunk, len(chunk.unpacked))
        chunk.segment = Segment.of(chunk.to_bytes())
        chunk.view(chunk.segment.data)

    def _compact(self) -> None:
        """Join neighbours that have mostly left, or a few stragglers would keep all in memory."""
        chunks = self._chunks[:1]
        for chunk in self._chunks[1:]:
            if chunk.segment and chunks[-1].live + chunk.live <= _CHUNK_ROWS // 2:
                pair, chunk = (chunks.pop(), chunk), _Chunk()
                for place in (Place(old, row) for old in pair for row in old.live_rows()):
                    event = self.read(place)
                    chunk.append(place.key, place.since, place.status, event)
                self._seal(chunk)
            chunks.append(chunk)
        self._chunks = chunks

    def _open(self, data: Any) -> _Block:
        for known, block in self._opened:
            if known is data:
                return block
        block = msgspec.msgpack.decode(cramjam.zstd.decompress(data), type=_Block)
        self._opened = [(data, block), *self._opened[:3]]
        return block

    def _unpack(self, block: _Block, row: int, number: int) -> Waiting:
        features, weight, data = block.rows[row] or (b"{}", 0.0, b"")
        predictions = np.frombuffer(data).reshape(
            len(block.names), len(data) // 8 // len(block.names)
        )
        return Waiting(
            number,
            msgspec.json.decode(features),
            weight,
            realign(predictions, block.names, self._names),
        )


def realign(predictions: Any, then: Sequence[str], now: Sequence[str]) -> Any:
    """One event's predictions for today's models. One that has joined since is not scored on it."""
    if then == now:
        return predictions
    unasked = np.full(predictions.shape[1], np.nan)
    return np.array([predictions[then.index(name)] if name in then else unasked for name in now])
