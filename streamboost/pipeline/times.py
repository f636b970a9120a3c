"""Event time, in Unix seconds: that of Kafka's records, and how far a stream has surely got."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.times import LATEST_SECONDS

UNKNOWN = math.nan
NEVER = -math.inf
# A record whose time is further ahead of those that follow it has an odd timestamp.
DISORDER_SECONDS = 60.0
# The records in a row that it takes to move a watermark, so that a few wrong times cannot.
WATERMARK_RECORDS = 5


def record_times(milliseconds: Sequence[int]) -> list[float]:
    """Kafka's timestamps. One is -1 if the producer gave none, and huge if in the wrong unit."""
    latest = int(LATEST_SECONDS * 1000)
    return [stamp / 1000 if 0 <= stamp < latest else UNKNOWN for stamp in milliseconds]


@kernel
def credible(time: float, earliest: float) -> float:
    """A record's time, unless the earliest of those just behind it shows it to be far ahead."""
    return earliest if time - earliest > DISORDER_SECONDS else time


@compiled
class Watermark(NamedTuple):
    """The latest time that `WATERMARK_RECORDS` records in a row have all reached."""

    time: Floats  # (1,)
    recent: Floats  # the last records' times, the oldest first. `NEVER` before the first record

    @classmethod
    def restore(cls, stored: Sequence[float] = (NEVER,)) -> "Watermark":
        time, *recent = stored
        padding = [NEVER] * (WATERMARK_RECORDS - len(recent))
        return cls(np.array([time], float), np.array([*padding, *recent], float))

    def dump(self) -> list[float]:
        return [self.time.item(), *(time for time in self.recent.tolist() if time != NEVER)]

    def observe(self, time: float) -> float:
        """Take a record's time. Returns when it counts as having come: never in the past."""
        if math.isnan(time):
            return self.time[0]
        earliest = time
        for i in range(WATERMARK_RECORDS - 1):
            self.recent[i] = self.recent[i + 1]
            earliest = min(earliest, self.recent[i])
        self.recent[WATERMARK_RECORDS - 1] = time
        self.time[0] = max(self.time[0], earliest)
        return max(time, self.time[0])

    def reset(self) -> None:
        self.time[0] = NEVER
        for i in range(WATERMARK_RECORDS):
            self.recent[i] = NEVER


def _follow_times(watermark: Watermark, times: Floats, reached: Floats) -> None:
    """Write the watermark after each of `times`."""
    for i in range(len(times)):
        watermark.observe(times[i])
        reached[i] = watermark.time[0]


follow_times = EntryPoint(_follow_times, lambda: (Watermark.restore(), np.zeros(1), np.zeros(1)))
