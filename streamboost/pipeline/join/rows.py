"""The rows of millions of waiting events: compressed, mostly immutable, and kept on disk.

Rows are compressed in small blocks, so that a label has to unpack few events beside its own. A run
of blocks is sealed as a `Segment`, which a store writes once.
"""

import bisect
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import msgspec

from streamboost.core.jit import Ints
from streamboost.pipeline.join.blocks import Block, BlockRun, pack, unpack
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.parts import Segment

_BLOCK_ROWS = 64
_SEGMENT_BLOCKS = 64
_HALF_SEGMENT = _SEGMENT_BLOCKS * _BLOCK_ROWS // 2  # rows
_UNPACKED_AT_ONCE = 12  # blocks, which then still fit the processor's cache
# A compaction looks at every waiting event, so the next waits for this share of new segments.
_COMPACTION_GROWTH = 1 / 8

_first = operator.attrgetter("first")


class WaitingRows:
    """By rising number. `names` are the models and baselines whose predictions a row carries."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._sealed: list[BlockRun] = []
        self._blocks: list[Block] = []  # after the sealed ones
        self._newest: list[EventRows] = []  # too few for a block
        self._unpacked: tuple[list[Block], EventRows] | None = None  # what was read last
        self._sealed_since_compaction = 0

    def append(self, rows: EventRows) -> None:
        self._newest.append(rows)
        if sum(map(len, self._newest)) < _BLOCK_ROWS:
            return
        rows = EventRows.concatenate(self._newest)
        full = len(rows) // _BLOCK_ROWS * _BLOCK_ROWS
        self._blocks += self._packed(rows.cut(0, full))
        self._newest = [rows.cut(full, len(rows))] if full < len(rows) else []
        while len(self._blocks) >= _SEGMENT_BLOCKS:
            self._sealed.append(BlockRun.of(self._blocks[:_SEGMENT_BLOCKS]))
            del self._blocks[:_SEGMENT_BLOCKS]
            self._sealed_since_compaction += 1

    def read(self, numbers: Ints) -> list[EventRows]:
        """The rows with these rising numbers, in pieces."""
        newest = self._newest[0].numbers[0] if self._newest else math.inf
        wanted, pieces, start = numbers.tolist(), [], 0
        blocks = self._blocks_with(wanted[: bisect.bisect_left(wanted, newest)])
        while some := list(itertools.islice(blocks, _UNPACKED_AT_ONCE)):
            if self._unpacked is None or self._unpacked[0] != some:
                self._unpacked = some, unpack(some, self._names)
            rows = self._unpacked[1]
            stop = bisect.bisect_right(wanted, rows.numbers[-1], start)
            pieces.append(rows.select(numbers[start:stop]))
            start = stop
        if start < len(wanted):
            self._newest = [EventRows.concatenate(self._newest)]
            pieces.append(self._newest[0].select(numbers[start:]))
        return pieces

    def discard(self, oldest: int | None, count: int, waiting: Callable[[], Ints]) -> None:
        """Free all rows before the number `oldest`, and now and then all but `count` `waiting`."""
        if oldest is None:
            self._sealed, self._blocks, self._newest, self._unpacked = [], [], [], None
            return
        del self._sealed[: max(0, bisect.bisect(self._sealed, oldest, key=_first) - 1)]
        if self._blocks and self._blocks[0].first <= oldest:
            self._sealed = []
            del self._blocks[: bisect.bisect(self._blocks, oldest, key=_first) - 1]
        is_sparse = count < _HALF_SEGMENT * len(self._sealed)
        if is_sparse and self._sealed_since_compaction > _COMPACTION_GROWTH * len(self._sealed):
            self._compact(waiting())
            self._sealed_since_compaction = 0

    def dump(self) -> tuple[bytes, list[Segment]]:
        newest = self._packed(EventRows.concatenate(self._newest)) if self._newest else ()
        data = msgspec.msgpack.encode([list(map(_first, self._sealed)), [*self._blocks, *newest]])
        return data, [run.segment for run in self._sealed]

    def restore(self, data: bytes, segments: Sequence[Segment]) -> None:
        firsts, self._blocks = msgspec.msgpack.decode(data, type=tuple[list[int], list[Block]])
        self._sealed = list(itertools.starmap(BlockRun, zip(firsts, segments, strict=True)))
        self._sealed_since_compaction = len(segments)
        if self._blocks:
            self.append(unpack([self._blocks.pop()], self._names))

    def _blocks_with(self, numbers: list[int]) -> Iterator[Block]:
        """Each block that has any of these rows, once."""
        sealed_until, start = self._blocks[0].first if self._blocks else math.inf, 0
        while start < len(numbers):
            if (number := numbers[start]) >= sealed_until:
                after = bisect.bisect(self._blocks, number, key=_first)
                yield self._blocks[after - 1]
                end = self._blocks[after].first if after < len(self._blocks) else math.inf
            else:
                after = bisect.bisect(self._sealed, number, key=_first)
                run = self._sealed[after - 1]
                yield run[i := run.index_of(number)]
                end = self._sealed[after].first if after < len(self._sealed) else sealed_until
                end = run.firsts[i + 1] if i + 1 < len(run) else end
            start = bisect.bisect_left(numbers, end, start + 1)

    def _compact(self, waiting: Ints) -> None:
        """Join neighbours that have mostly left, or a few stragglers would keep them all.

        The newest segment is spared, since its labels may be about to come.
        """
        bounds = waiting.searchsorted(list(map(_first, self._sealed))).tolist()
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
                self._sealed[first:after] = [BlockRun.of(list(self._packed(rows)))]

    def _packed(self, rows: EventRows) -> Iterator[Block]:
        return pack(rows, self._names, _BLOCK_ROWS)
