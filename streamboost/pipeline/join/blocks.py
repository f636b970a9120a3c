"""The stored form of waiting events' rows: small compressed blocks, and runs of those."""

import bisect
import functools
import itertools
import operator
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import cramjam
import msgspec
import numpy as np

from streamboost.core.batch import Batch, StoredBatch
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.parts import Segment
from streamboost.scoring.predictions import AmountPredictions, ClassPredictions

_WORD = 8  # bytes


class _StoredRows(msgspec.Struct, array_like=True):
    numbers: bytes
    batch: StoredBatch
    weights: bytes
    names: tuple[str, ...]  # of the models and baselines that made the predictions
    layout: int | tuple[float, ...]  # the number of classes, or the levels of the quantiles
    predictions: list[bytes]
    multiples: bytes
    segment_fields: int
    segments: bytes


class Block(NamedTuple):
    first: int  # the number of its first row
    data: bytes  # `_StoredRows`, compressed


_layout_of = operator.attrgetter("batch.names", "names", "layout", "segment_fields")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_StoredRows).decode


def pack(rows: EventRows, names: tuple[str, ...], size: int) -> Iterator[Block]:
    """Blocks of `size` rows. `names` are the models and baselines of the predictions."""
    for start in range(0, len(rows), size):
        part = rows.cut(start, start + size)
        made: Any = part.predictions
        stored = _StoredRows(
            part.numbers.tobytes(),
            part.batch.dump(),
            part.weights.tobytes(),
            names,
            made.levels if isinstance(made, AmountPredictions) else made.n_classes,
            [column.tobytes() for column in made.arrays()],
            part.multiples.tobytes(),
            part.segments.shape[1],
            part.segments.tobytes(),
        )
        yield Block(int(part.numbers[0]), bytes(cramjam.zstd.compress(_encode(stored), level=1)))


def unpack(blocks: Sequence[Block], names: tuple[str, ...]) -> EventRows:
    """Blocks of one layout are joined as bytes, since NumPy costs more a call than a block does."""
    stored = [_decode(cramjam.zstd.decompress(block.data)) for block in blocks]
    alike = itertools.groupby(stored, _layout_of)
    return EventRows.concatenate([_restored(list(run), names) for _, run in alike])


def _restored(parts: list[_StoredRows], names: tuple[str, ...]) -> EventRows:
    numbers = np.frombuffer(b"".join([part.numbers for part in parts]), "<i8")
    kind: Any = ClassPredictions if isinstance(parts[0].layout, int) else AmountPredictions
    predictions = kind.blank(len(numbers), len(parts[0].names), parts[0].layout)
    segments = np.frombuffer(b"".join([part.segments for part in parts]), "<i8")
    pieces = zip(*(part.predictions for part in parts), strict=True)
    for column, data in zip(predictions.arrays(), pieces, strict=True):
        column.ravel()[:] = np.frombuffer(b"".join(data), column.dtype)
    return EventRows(
        numbers,
        Batch.restore(*(part.batch for part in parts)),
        np.frombuffer(b"".join([part.weights for part in parts])),
        predictions.realigned(parts[0].names, names),
        np.frombuffer(b"".join([part.multiples for part in parts]), "<i8"),
        segments.reshape(len(numbers), parts[0].segment_fields),
    )


class BlockRun(Sequence[Block]):
    """Blocks in a segment, of which only the table of contents is held in memory.

    The segment has the number of blocks, each one's first number, where each starts and the last
    ends, all as 64-bit integers; and then the blocks.
    """

    def __init__(self, first: int, segment: Segment) -> None:
        self.first, self.segment = first, segment

    @functools.cached_property
    def firsts(self) -> Sequence[int]:
        count = int.from_bytes(self.segment.read(0, _WORD), "little")
        return self._words(1, count)

    @functools.cached_property
    def _starts(self) -> Sequence[int]:
        return self._words(1 + len(self), 1 + len(self))

    def _words(self, start: int, count: int) -> Sequence[int]:
        data = self.segment.read(_WORD * start, _WORD * (start + count))
        return array("q", np.frombuffer(data, "<i8"))

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self:
        data = [block.data for block in blocks]
        starts = itertools.accumulate(map(len, data), initial=_WORD * (2 + 2 * len(blocks)))
        table = np.array([len(blocks), *(block.first for block in blocks), *starts], "<i8")
        return cls(blocks[0].first, Segment.of(b"".join([table.tobytes(), *data])))

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, i: int) -> Block:  # type: ignore[override]
        return Block(self.firsts[i], self.segment.read(self._starts[i], self._starts[i + 1]))

    def index_of(self, number: int) -> int:
        """Of the block that would have this row."""
        return bisect.bisect(self.firsts, number) - 1
