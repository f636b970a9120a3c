"""A partition's input topics, and the order in which their records are taken."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from streamboost.pipeline.decoding import Record
from streamboost.pipeline.waiting import WaitingRoom

_ENOUGH = 2000  # records held back before fetching stops


class Input:
    """One partition of one topic: the records fetched and not yet taken, and where they end."""

    def __init__(self, topic: str, offset: int) -> None:
        self.topic = topic
        self.records: deque[Record] = deque()
        self.position = offset  # of the next fetch
        self.end: int | None = None  # of the partition, as the broker last said
        self.quiet_seconds = 0.0
        self.last_time = -math.inf

    @property
    def offset(self) -> int:
        """Of the next record to take."""
        return self.records[0].offset if self.records else self.position

    @property
    def lag(self) -> int:
        return max(0, (self.end or 0) - self.offset)

    @property
    def hungry(self) -> bool:
        return len(self.records) < _ENOUGH

    @property
    def exhausted(self) -> bool:
        return self.end is not None and self.offset >= self.end

    def extend(self, records: Sequence[Record], stop: int, end: int | None) -> None:
        self.records.extend(records)
        self.position = stop
        self.saw_end(end)
        if records:
            self.quiet_seconds = 0.0

    def saw_end(self, end: int | None) -> None:
        if end is not None:
            self.end = max(end, self.end or 0)


def merge(
    events: Input, labels: Input, room: WaitingRoom, idle_seconds: float
) -> Iterator[tuple[Input, Record, float]]:
    """Take records from both by timestamp, each with a time that both topics have reached.

    A topic is held back while the other has records that are not fetched yet. Once the other is
    read to its end there is nothing to compare with, and holding on would delay every prediction
    of a live stream. So records then go on for as long as they push nothing out of the waiting
    room, and beyond that only when the other topic has been quiet for `idle_seconds`.
    """
    while events.records or labels.records:
        events_first = events.records and (
            not labels.records or events.records[0].timestamp <= labels.records[0].timestamp
        )
        source, other = (events, labels) if events_first else (labels, events)
        clock: float = source.records[0].timestamp
        if not other.records:
            if not other.exhausted:
                return
            if other.quiet_seconds < idle_seconds:
                if room.full_of_events if source is events else room.full_of_labels:
                    return
                clock = min(clock, other.last_time)
        record = source.records.popleft()
        source.last_time = record.timestamp
        yield source, record, clock
