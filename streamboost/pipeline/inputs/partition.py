"""One partition of one input topic."""

from collections import deque
from collections.abc import Callable

from streamboost.core.jit import Floats
from streamboost.pipeline.events import EventBatch, Record
from streamboost.pipeline.inputs.mending import LOOKAHEAD, mended_times
from streamboost.pipeline.times import DISORDER_SECONDS, NEVER

# Records that an input holds at most. A batch of this size hides the fixed cost of a batch.
MOST_PENDING = 4000
# From a topic, a partition and some of its records, those that are to be taken.
Sift = Callable[[str, int, EventBatch], EventBatch]


def input_name(topic: str, partition: int, shard: int) -> str:
    """What a shard calls a partition. That with its own number goes by the topic's name."""
    return topic if partition == shard else f"{topic}/{partition}"


def topic_and_partition(name: str, shard: int) -> tuple[str, int]:
    topic, _, partition = name.partition("/")
    return topic, int(partition or shard)


class Input:
    """The records decoded and not yet taken, and where they end."""

    def __init__(self, topic: str, partition: int, offset: int, sift: Sift | None = None) -> None:
        self.topic, self.partition, self._sift = topic, partition, sift
        self.pending = EventBatch.empty()
        self.position = offset  # of the next fetch
        self.end: int | None = None  # of the partition, as the broker last said
        # Records before this offset are old enough for all that was sent before them to be here.
        self.settled_end = offset
        self.capacity = MOST_PENDING
        self.lookahead = LOOKAHEAD  # records that must be here behind one before it is taken
        self.awaited_seconds = 0.0  # for which the merge has been waiting for its next records
        self.last_time = self.last_merge_time = NEVER  # of the records taken
        self.last_record: Record | None = None
        self._merge_times: Floats | None = None
        self._ends: deque[tuple[float, int]] = deque()  # when each `end` will have settled

    @property
    def offset(self) -> int:
        """Of the next record to take."""
        return self.pending.records[0].offset if self.pending.records else self.position

    @property
    def lag(self) -> int:
        return max(0, (self.end or 0) - self.offset)

    @property
    def space(self) -> int:
        """How many more records it wants."""
        return max(0, self.capacity - len(self.pending.records))

    @property
    def fetched_all(self) -> bool:
        return self.end is not None and self.position >= self.end

    @property
    def exhausted(self) -> bool:
        return self.fetched_all and not self.pending.records

    def extend(self, batch: EventBatch, stop: int, end: int | None) -> None:
        batch.partitions[:] = [self.partition] * batch.size
        self.pending.extend(self._sift(self.topic, self.partition, batch) if self._sift else batch)
        if stop > self.position:
            self.awaited_seconds = 0.0
        self.position, self._merge_times = stop, None
        self.saw_end(end)

    def saw_end(self, end: int | None) -> None:
        if end is not None:
            if self.end is None:
                self.settled_end = end
            self.end = max(end, self.end or 0)

    def settle(self, now: float, idle_seconds: float) -> None:
        ends, end = self._ends, self.end or 0
        if end > (ends[-1][1] if ends else self.settled_end):
            ends.append((now + idle_seconds, end))
        while ends and ends[0][0] <= now:
            self.settled_end = max(self.settled_end, ends.popleft()[1])

    def merge_times(self) -> Floats:
        """When each pending record came, as far as those around it show."""
        if self._merge_times is None:
            self._merge_times = mended_times(self.pending.times, self.last_merge_time)
        return self._merge_times

    def take(self, count: int) -> EventBatch:
        if self._merge_times is not None and count:
            self.last_merge_time = float(self._merge_times[count - 1])
            self._merge_times = self._merge_times[count:]
        self.last_record = self.pending.records[count - 1] if count else self.last_record
        return self.pending.take(count)

    def count_odd(self, batch: EventBatch) -> int:
        """Times that are unusable, or that step back. One wrong time, either way, is one step."""
        odd, last = 0, self.last_time
        for time, rejection in zip(batch.times, batch.rejections, strict=True):
            if rejection is None:
                odd += not time >= last - DISORDER_SECONDS
                last = time if time == time else last
        self.last_time = last
        return odd
