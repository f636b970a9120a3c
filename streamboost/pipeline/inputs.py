"""A processor's input topics, and the order in which their records are taken."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.times import DISORDER_SECONDS, NEVER

_ENOUGH = 2000  # records held back before fetching stops
_LOOKAHEAD = 16  # records that are asked whether an earlier one's time can be true


class Input:
    """One partition of one topic: the records decoded and not yet taken, and where they end."""

    def __init__(self, topic: str, offset: int) -> None:
        self.topic = topic
        self.pending = EventBatch.empty()
        self.position = offset  # of the next fetch
        self.end: int | None = None  # of the partition, as the broker last said
        # Records before this offset are old enough for all that was sent before them to be here.
        self.settled_end = offset
        self.last_time = self.last_merge_time = NEVER  # of the records taken
        self._merge_times: list[float] = []
        self._ends: deque[tuple[float, int]] = deque()  # when each `end` will have settled

    @property
    def offset(self) -> int:
        """Of the next record to take."""
        return self.pending.records[0].offset if self.pending.size else self.position

    @property
    def lag(self) -> int:
        return max(0, (self.end or 0) - self.offset)

    @property
    def wants_more(self) -> bool:
        return self.pending.size < _ENOUGH

    @property
    def fetched_all(self) -> bool:
        return self.end is not None and self.position >= self.end

    @property
    def exhausted(self) -> bool:
        return self.fetched_all and not self.pending.size

    def extend(self, batch: EventBatch, stop: int, end: int | None) -> None:
        self.pending.extend(batch)
        self.position = stop
        self.saw_end(end)

    def saw_end(self, end: int | None) -> None:
        if end is not None:
            if self.end is None:
                self.settled_end = end
            self.end = max(end, self.end or 0)

    def settle(self, now: float, idle_seconds: float) -> None:
        self._ends.append((now + idle_seconds, self.end or 0))
        while self._ends[0][0] <= now:
            self.settled_end = max(self.settled_end, self._ends.popleft()[1])

    def merge_times(self) -> list[float]:
        """When each pending record came, for as many as that is known."""
        known = self._merge_times
        last = known[-1] if known else self.last_merge_time
        rest = _plausible(self.pending.times[len(known) :], last)
        known += rest[:-_LOOKAHEAD]
        return known + rest[-_LOOKAHEAD:] if self.fetched_all else known[:]

    def take(self, count: int, merge_times: Sequence[float] = ()) -> EventBatch:
        if count and merge_times:
            self.last_merge_time = merge_times[count - 1]
        del self._merge_times[:count]
        return self.pending.take(count)

    def count_odd(self, batch: EventBatch) -> int:
        """Times that are unusable, or that step back. One wrong time, either way, is one step."""
        odd = 0
        for time, rejection in zip(batch.times, batch.rejections, strict=True):
            if rejection is None:
                odd += not time >= self.last_time - DISORDER_SECONDS
                self.last_time = time if time == time else self.last_time
        return odd


def _plausible(times: list[float], last: float) -> list[float]:
    """Consecutive times, mended: no record came later than one behind it, or before `last`."""
    if not times or (last <= times[0] and sum(times) == sum(times) and times == sorted(times)):
        return times
    mended = []
    for i, time in enumerate(times):
        following = [other for other in times[i : i + _LOOKAHEAD + 1] if other >= last]
        if time >= last:
            last = min(following)
        elif not following and time == time:  # it is `last` that was wrong
            last = time
        mended.append(last)
    return mended


class Taken(NamedTuple):
    """Records whose turn has come."""

    events: EventBatch
    labels: EventBatch
    label_times: list[float]  # as their neighbours bear them out; `NEVER` if none has a time
    order: list[bool]  # with a labels topic, for each in turn whether it is a label
    settled: int  # how many of them the other topic can no longer precede
    odd_times: int


class Inputs(dict[str, Input]):
    """The events topic, then the labels topic if there is one."""

    version = 1
    odd_times = 0

    def take(self, timed: bool, most: int | None) -> Taken:
        """Merge by time. A topic is held back while the other has records that are not here yet.

        Once the other is read to its end, holding on would delay every prediction of a live
        stream. So records go on, but as unsettled: something earlier may still be on its way.
        """
        events, *others = self.values()
        if others:
            event_times, label_times = events.merge_times(), others[0].merge_times()
            order, settled = _merge(events, others[0], event_times, label_times)
            order = order[:most]
            count = sum(order)
            batches = (
                events.take(len(order) - count, event_times),
                others[0].take(count, label_times),
            )
            del label_times[count:]
        else:
            batches = events.take(min(events.pending.size, most or sys.maxsize)), EventBatch.empty()
            order, settled, label_times = [], 0, []
        odd = sum(map(Input.count_odd, self.values(), batches)) if timed else 0
        self.odd_times += odd
        return Taken(*batches, label_times, order, settled, odd)

    def dump(self) -> StoredPart:
        times = {name: [s.last_time, s.last_merge_time] for name, s in self.items()}
        return StoredPart(self.version, {"times": times, "odd_times": self.odd_times})

    def restore(self, stored: StoredPart) -> None:
        self.odd_times = stored.header["odd_times"]
        for name, times in stored.header["times"].items():
            if name in self:
                self[name].last_time, self[name].last_merge_time = times


def _merge(
    events: Input, labels: Input, event_times: list[float], label_times: list[float]
) -> tuple[list[bool], int]:
    order, i, j = [], 0, 0
    while i < len(event_times) and j < len(label_times):
        is_label = label_times[j] < event_times[i]
        order.append(is_label)
        i, j = i + (not is_label), j + is_label
    settled = len(order)
    for source, other, done, times in (
        (events, labels, i, event_times),
        (labels, events, j, label_times),
    ):
        if done < len(times) and other.fetched_all:
            rest = source.pending.records[done : len(times)]
            order += [source is labels] * len(rest)
            settled += sum(record.offset < source.settled_end for record in rest)
    return order, settled
