"""The time by which waiting events expire."""

import math
from collections import deque
from typing import Any, NamedTuple

from streamboost.pipeline.times import NEVER, Watermark


class _Mark(NamedTuple):
    due: float
    watermark: float
    events: int
    labels: int


class Clock:
    """Event time, as far as every label that was sent by then must be here.

    It follows the events' watermark. A label never moves it, and neither does a record that is
    still unsettled, so a label that is a moment behind its topic's end is not taken for silence.
    While both topics are read to their ends, it also runs with the wall clock.
    """

    def __init__(self, idle_seconds: float) -> None:
        self.time = NEVER
        self.start = NEVER  # its first reading
        self.silence = 0.0  # seconds that have passed without an event
        self._watermark = Watermark()
        self._idle_seconds = idle_seconds
        self._events = self._labels = 0
        self._settled = _Mark(0.0, NEVER, 0, 0)
        self._marks: deque[_Mark] = deque()
        self._ticked = 0.0

    @property
    def unsettled_events(self) -> int:
        return self._events - self._settled.events

    @property
    def unsettled_labels(self) -> int:
        return self._labels - self._settled.labels

    def has_passed(self, since: float, seconds: float) -> bool:
        return (self.start if since == NEVER else since) < self.time - seconds

    def see_event(self, time: float, settled: bool) -> float:
        """Returns the time from which the event waits."""
        since = self._watermark.observe(time)
        self._events += 1
        self.silence = 0.0
        if settled:
            self._settle(self._mark())
        return max(since, self.time)

    def see_label(self, time: float, settled: bool) -> float:
        """Returns the time from which the label waits, if it has to."""
        self._labels += 1
        if settled:
            self._settled = self._settled._replace(labels=self._labels)
        # Labels without times are taken first from a backlog, so only their number can bound them.
        return math.inf if time == NEVER and settled else max(time, self.time)

    def tick(self, seconds: float, labels_read: bool, events_read: bool, now: float) -> None:
        """`labels_read` and `events_read` say which topics have been taken to their ends."""
        self._ticked += seconds
        self._marks.append(self._mark())
        while len(self._marks) > 1 and self._marks[1].due <= self._ticked:
            self._marks.popleft()
        if labels_read and self._marks[0].due <= self._ticked:
            self._settle(self._marks.popleft())
            if events_read:
                self.silence += seconds
                if self.time == NEVER and self._settled.events:  # too few times for a watermark
                    self._advance(min(self._watermark.recent, default=now))
                self.time += seconds

    def _mark(self) -> _Mark:
        due = self._ticked + self._idle_seconds
        return _Mark(due, self._watermark.time, self._events, self._labels)

    def _settle(self, mark: _Mark) -> None:
        done = self._settled
        events, labels = max(mark.events, done.events), max(mark.labels, done.labels)
        self._settled = _Mark(mark.due, mark.watermark, events, labels)
        self._advance(mark.watermark)

    def _advance(self, time: float) -> None:
        self.time = max(self.time, time)
        if self.start == NEVER:
            self.start = self.time

    def dump(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "start": self.start,
            "silence": self.silence,
            "watermark": self._watermark.dump(),
            "events": self._events,
            "unsettled_events": self.unsettled_events,
            "unsettled_labels": self.unsettled_labels,
        }

    def restore(self, stored: dict[str, Any]) -> None:
        self.time, self.start, self.silence = stored["time"], stored["start"], stored["silence"]
        self._watermark = Watermark(stored["watermark"])
        self._events, self._labels = stored["events"], stored["unsettled_labels"]
        self._settled = _Mark(0.0, NEVER, self._events - stored["unsettled_events"], 0)
