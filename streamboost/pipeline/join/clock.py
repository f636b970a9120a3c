"""The time by which waiting events expire."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import compiled
from streamboost.pipeline.times import NEVER
from streamboost.pipeline.watermark import Watermark

_READINGS = np.dtype(
    [
        ("time", "f8"),
        ("start", "f8"),  # the first `time`
        ("silence", "f8"),  # seconds that have passed without an event
        ("events", "i8"),
        ("labels", "i8"),
        ("settled_events", "i8"),
        ("settled_labels", "i8"),
    ]
)


@compiled
class Clock(NamedTuple):
    """Event time, as far as every label that was sent by then must be here.

    It follows the events' watermark. A label never moves it, and neither does a record that is
    still unsettled, so a label that is a moment behind its topic's end is not taken for silence.
    """

    readings: Any  # (1,)
    watermark: Watermark

    @classmethod
    def blank(cls) -> "Clock":
        return cls(np.array([(NEVER, NEVER, 0, 0, 0, 0, 0)], _READINGS), Watermark.restore())

    def time(self) -> float:
        return self.readings[0]["time"]

    def unsettled_events(self) -> int:
        return self.readings[0]["events"] - self.readings[0]["settled_events"]

    def unsettled_labels(self) -> int:
        return self.readings[0]["labels"] - self.readings[0]["settled_labels"]

    def has_passed(self, since: float, seconds: float) -> bool:
        return (self.readings[0]["start"] if since == NEVER else since) < self.time() - seconds

    def is_silent_for(self, seconds: float) -> bool:
        return self.readings[0]["silence"] > seconds

    def see_event(self, time: float, settled: bool, wait: float) -> int:
        """Returns how many of the last events may have had wrong times: see `Watermark.observe`."""
        readings, before = self.readings[0], self.watermark.time()
        retracted = self.watermark.observe(time, wait)
        if self.watermark.time() < before:
            readings["time"] = readings["start"] = self.watermark.time()
        readings["events"] += 1
        readings["silence"] = 0.0
        if settled:
            self.settle(self.watermark.time(), readings["events"], readings["labels"])
        return retracted

    def counted_at(self, time: float) -> float:
        """The time from which a record waits: its own, but never one that has passed."""
        now = max(self.time(), self.watermark.furthest())
        return now if math.isnan(time) else max(time, now)

    def see_label(self, time: float, settled: bool) -> float:
        """Returns the time from which the label waits, if it has to."""
        readings = self.readings[0]
        readings["labels"] += 1
        if settled:
            readings["settled_labels"] = readings["labels"]
        # Labels without times are taken first from a backlog, so only their number can bound them.
        return math.inf if time == NEVER and settled else self.counted_at(time)

    def settle(self, time: float, events: int, labels: int) -> None:
        """Nothing that was sent before so many events and labels can still be on its way."""
        readings = self.readings[0]
        readings["settled_events"] = max(readings["settled_events"], events)
        readings["settled_labels"] = max(readings["settled_labels"], labels)
        readings["time"] = max(readings["time"], time)
        if readings["start"] == NEVER:
            readings["start"] = readings["time"]

    def dump(self) -> dict[str, Any]:
        stored = {
            name: self.readings[name].item() for name in ("time", "start", "silence", "events")
        }
        return stored | {
            "watermark": self.watermark.dump(),
            "unsettled_events": int(self.unsettled_events()),
            "unsettled_labels": int(self.unsettled_labels()),
        }

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Clock":
        times = stored["time"], stored["start"], stored["silence"]
        events, labels = stored["events"], stored["unsettled_labels"]
        readings = *times, events, labels, events - stored["unsettled_events"], 0
        return cls(np.array([readings], _READINGS), Watermark.restore(stored["watermark"]))


class _Progress(NamedTuple):
    """How far a clock had got at some moment, and when that will count as settled."""

    due: float
    watermark: float
    events: int
    labels: int


class WallTime:
    """Moves a `Clock` on a live stream.

    Records settle `idle_seconds` after they were taken. While both topics are read to their ends,
    the clock also runs with the wall clock.
    """

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._elapsed = 0.0
        self._unsettled: deque[_Progress] = deque()

    def tick(
        self, clock: Clock, seconds: float, labels_read: bool, events_read: bool, now: float
    ) -> None:
        """`labels_read` and `events_read` say which topics have been taken to their ends."""
        readings, unsettled = clock.readings[0], self._unsettled
        self._elapsed += seconds
        due = self._elapsed + self._idle_seconds
        unsettled.append(
            _Progress(due, clock.watermark.time(), readings["events"], readings["labels"])
        )
        while len(unsettled) > 1 and unsettled[1].due <= self._elapsed:
            unsettled.popleft()
        if not labels_read or unsettled[0].due > self._elapsed:
            return
        _, watermark, events, labels = unsettled.popleft()
        clock.settle(min(watermark, clock.watermark.time()), events, labels)
        if events_read:
            readings["silence"] += seconds
            if clock.time() == NEVER and readings["settled_events"]:  # too few for a watermark
                times = [time for time in clock.watermark.recent.tolist() if time != NEVER]
                clock.settle(min(times, default=now), 0, 0)
            readings["time"] += seconds
