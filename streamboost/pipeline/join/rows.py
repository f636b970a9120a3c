"""The rows of millions of waiting events, compressed and mostly immutable.

Rows are compressed in small blocks, so that a label has to unpack few events beside its own. A run
of blocks is sealed as a `Segment`, which a store writes once.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cramjam
import msgspec
import numpy as np

from streamboost.core.batch import Batch, StoredBatch
from streamboost.core.jit import Floats, Ints
from streamboost.pipeline.parts import Segment
from streamboost.scoring.predictions import Predictions

_BLOCK_ROWS = 64
_FEW_ROWS = 3  # from so many on, picking rows out of a block costs more than copying all of it
_SEGMENT_BLOCKS = 64
_HALF_SEGMENT = _SEGMENT_BLOCKS * _BLOCK_ROWS // 2  # rows


@dataclass(slots=True, eq=False)
class EventRows:
    """Events as the models take them, with the predictions that their labels will be scored by."""

    numbers: Ints
    batch: Batch
    weights: Floats
    predictions: Predictions
    multiples: Ints  # the events that each stands for: 0 if it was stopped, more if let through

    @classmethod
    def unpredicted(cls, numbers: Ints, batch: Batch, weights: Floats, models: int) -> "EventRows":
        blank = Predictions.blank(len(numbers), models, 0)
        return cls(numbers, batch, weights, blank, np.ones(len(numbers), np.int64))

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def concatenate(cls, parts: Sequence["EventRows"]) -> "EventRows":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.numbers for part in parts]),
            Batch.concatenate([part.batch for part in parts]),
            np.concatenate([part.weights for part in parts]),
            Predictions.concatenate([part.predictions for part in parts]),
            np.concatenate([part.multiples for part in parts]),
        )

    def cut(self, start: int, stop: int) -> "EventRows":
        part, batch = slice(start, stop), self.batch.cut(start, stop)
        columns = self.weights[part], self.predictions[part], self.multiples[part]
        return EventRows(self.numbers[part], batch, *columns)

    def take(self, rows: Ints) -> "EventRows":
        columns = self.weights[rows], self.predictions.take(rows), self.multiples[rows]
        return EventRows(self.numbers[rows], self.batch.take(rows), *columns)

    def select(self, numbers: Ints) -> "EventRows":
        """Some of the rows. Both their numbers and the rows' own must rise."""
        if len(numbers) == len(self):
            return self
        rows = self.numbers.searchsorted(numbers)
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return self.cut(int(rows[0]), int(rows[-1]) + 1)
        return self.take(rows)


class _StoredRows(msgspec.Struct, array_like=True):
    numbers: bytes
    batch: StoredBatch
    weights: bytes
    names: tuple[str, ...]  # of the models and baselines that made the predictions
    classes: int
    predictions: list[bytes]
    multiples: bytes


class _Block(msgspec.Struct, array_like=True):
    first: int  # the number of its first row
    data: memoryview  # `_StoredRows`, compressed


_encode = msgspec.msgpack.Encoder().encode
_decode_rows = msgspec.msgpack.Decoder(_StoredRows).decode
_decode_blocks = msgspec.msgpack.Decoder(list[_Block]).decode


class WaitingRows:
    """By rising number. `names` are the models and baselines whose predictions a row carries."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._sealed: list[tuple[Segment, list[_Block]]] = []
        self._blocks: list[_Block] = []  # after the sealed ones
        self._newest: list[EventRows] = []  # too few for a block
        self._unpacked: tuple[_Block, EventRows] | None = None  # the block that was read last
        self._has_grown = False

    def append(self, rows: EventRows) -> None:
        self._newest.append(rows)
        if sum(map(len, self._newest)) < _BLOCK_ROWS:
            return
        rows = EventRows.concatenate(self._newest)
        full = len(rows) // _BLOCK_ROWS * _BLOCK_ROWS
        self._blocks += self._packed(rows.cut(0, full))
        self._newest = [rows.cut(full, len(rows))] if full < len(rows) else []
        while len(self._blocks) >= _SEGMENT_BLOCKS:
            self._sealed.append(_seal(self._blocks[:_SEGMENT_BLOCKS]))
            del self._blocks[:_SEGMENT_BLOCKS]
            self._has_grown = True

    def read(self, numbers: Ints, exactly: bool = True) -> list[EventRows]:
        """The rows with these rising numbers, in pieces; and maybe others, unless `exactly`."""
        pieces, wanted, start = [], numbers.tolist(), 0
        while start < len(wanted):
            rows = self._holding(wanted[start])
            stop = bisect.bisect_right(wanted, rows.numbers[-1], start + 1)
            whole = not exactly and stop - start >= _FEW_ROWS
            pieces.append(rows if whole else rows.select(numbers[start:stop]))
            start = stop
        return pieces

    def discard(self, oldest: int | None, waiting: Callable[[], Ints]) -> None:
        """Free all rows before the number `oldest`, and now and then all but `waiting`."""
        if oldest is None:
            self._sealed, self._blocks, self._newest, self._unpacked = [], [], [], None
            return
        del self._sealed[: max(0, bisect.bisect(self._sealed, oldest, key=_first_of_sealed) - 1)]
        if self._blocks and self._blocks[0].first <= oldest:
            self._sealed = []
            del self._blocks[: bisect.bisect(self._blocks, oldest, key=_first_of_block) - 1]
        if self._has_grown and self._sealed:
            self._compact(waiting())
        self._has_grown = False

    def dump(self) -> tuple[bytes, list[Segment]]:
        newest = self._packed(EventRows.concatenate(self._newest)) if self._newest else ()
        return _encode([*self._blocks, *newest]), [segment for segment, _ in self._sealed]

    def restore(self, data: bytes, segments: Sequence[Segment]) -> None:
        self._sealed = [(segment, _decode_blocks(segment.data)) for segment in segments]
        self._blocks = _decode_blocks(data)
        if self._blocks:
            self.append(self._unpack(self._blocks.pop()))

    def _holding(self, number: int) -> EventRows:
        if self._newest and number >= self._newest[0].numbers[0]:
            self._newest = [EventRows.concatenate(self._newest)]
            return self._newest[0]
        blocks = self._blocks
        if not blocks or number < blocks[0].first:
            blocks = self._sealed[bisect.bisect(self._sealed, number, key=_first_of_sealed) - 1][1]
        block = blocks[bisect.bisect(blocks, number, key=_first_of_block) - 1]
        if self._unpacked is None or self._unpacked[0] is not block:
            self._unpacked = block, self._unpack(block)
        return self._unpacked[1]

    def _compact(self, waiting: Ints) -> None:
        """Join neighbours that have mostly left, or a few stragglers would keep all in memory.

        The newest segment is spared, since its labels may be about to come.
        """
        bounds = waiting.searchsorted(list(map(_first_of_sealed, self._sealed))).tolist()
        groups: list[list[int]] = []  # the first segment of each, and the one after its last
        for i, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if groups and (start == stop or stop - bounds[groups[-1][0]] <= _HALF_SEGMENT):
                groups[-1][1] = i + 1
            else:
                groups.append([i, i + 1])
        for first, after in reversed(groups):
            start, stop = bounds[first], bounds[after]
            if start == stop:
                del self._sealed[first:after]
            elif stop == bounds[first + 1]:
                del self._sealed[first + 1 : after]
            else:
                rows = EventRows.concatenate(self.read(waiting[start:stop]))
                self._sealed[first:after] = [_seal(list(self._packed(rows)))]

    def _packed(self, rows: EventRows) -> Iterator[_Block]:
        for start in range(0, len(rows), _BLOCK_ROWS):
            part = rows.cut(start, start + _BLOCK_ROWS)
            stored = _StoredRows(
                part.numbers.tobytes(),
                part.batch.dump(),
                part.weights.tobytes(),
                self._names,
                part.predictions.n_classes,
                [array.tobytes() for array in part.predictions.arrays()],
                part.multiples.tobytes(),
            )
            data = bytes(cramjam.zstd.compress(_encode(stored), level=1))
            yield _Block(int(part.numbers[0]), memoryview(data))

    def _unpack(self, block: _Block) -> EventRows:
        stored = _decode_rows(cramjam.zstd.decompress(block.data))
        numbers = np.frombuffer(stored.numbers, "<i8")
        predictions = Predictions.blank(len(numbers), len(stored.names), stored.classes)
        for array, data in zip(predictions.arrays(), stored.predictions, strict=True):
            array.ravel()[:] = np.frombuffer(data, array.dtype)
        batch, weights = Batch.restore(stored.batch), np.frombuffer(stored.weights)
        predictions = predictions.realigned(stored.names, self._names)
        return EventRows(
            numbers, batch, weights, predictions, np.frombuffer(stored.multiples, "<i8")
        )


def _seal(blocks: Sequence[_Block]) -> tuple[Segment, list[_Block]]:
    """The blocks that come back are views of the segment."""
    segment = Segment.of(_encode(blocks))
    return segment, _decode_blocks(segment.data)


def _first_of_block(block: _Block) -> int:
    return block.first


def _first_of_sealed(sealed: tuple[Any, list[_Block]]) -> int:
    return sealed[1][0].first
