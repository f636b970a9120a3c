"""Event time, in Unix seconds: how it is read, and how far a stream has surely got."""

import math
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

UNKNOWN = math.nan
NEVER = -math.inf
# A record whose time is further ahead of those that follow it has an odd timestamp.
DISORDER_SECONDS = 60.0
# The records in a row that it takes to move a watermark.
WITNESSES = 5
# The year 5138 in seconds, and 1973 in milliseconds: so a number's size tells its unit.
_LATEST = 1e11


def read_time(value: Any) -> float:
    """ISO 8601 text, in UTC unless it says otherwise, or a number of s, ms, µs or ns since 1970."""
    if type(value) is str:
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return UNKNOWN
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(value) in (int, float):
        for unit in (1, 1e3, 1e6, 1e9):
            if 0 <= value < _LATEST * unit:
                return float(value / unit)
    return UNKNOWN


def record_times(milliseconds: Sequence[int]) -> list[float]:
    """Kafka's timestamps. One is -1 if the producer gave none, and huge if in the wrong unit."""
    latest = int(_LATEST * 1000)
    return [stamp / 1000 if 0 <= stamp < latest else UNKNOWN for stamp in milliseconds]


def credible(times: Sequence[float]) -> float:
    """The first of these consecutive times, unless the others show it to be far ahead."""
    earliest = min(times)
    return earliest if times[0] - earliest > DISORDER_SECONDS else times[0]


class Watermark:
    """The latest time that `WITNESSES` records in a row have all reached."""

    def __init__(self, stored: Sequence[float] = (NEVER,)) -> None:
        self.time, *recent = stored
        self.recent = deque(recent, WITNESSES)

    def observe(self, time: float) -> float:
        """Take a record's time. Returns when it counts as having come: never in the past."""
        if time != time:
            return self.time
        self.recent.append(time)
        if time < self.time:
            return self.time
        if len(self.recent) == WITNESSES:
            self.time = max(self.time, min(self.recent))
        return time

    def dump(self) -> list[float]:
        return [self.time, *self.recent]
