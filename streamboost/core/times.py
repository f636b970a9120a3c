"""Reads a time, in the same way for a pipeline's clock and for a model's features."""

import math
from datetime import UTC, datetime
from typing import Any

from streamboost.core.jit import kernel

# The year 5138 in seconds, and 1973 in milliseconds. So the size of a number tells its unit.
LATEST_SECONDS = 1e11


def parse_time(text: str) -> datetime | None:
    """The time in an ISO 8601 string, or None. One that names no zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@kernel
def unix_seconds(number: float) -> float:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970 as seconds, or else NaN."""
    for unit in (1.0, 1e3, 1e6, 1e9):
        if abs(number) < LATEST_SECONDS * unit:
            return number / unit
    return math.nan


def read_time(value: Any) -> float:
    """An event's time in Unix seconds, from ISO 8601 text or Unix time, or else NaN.

    A negative number is no time here, because producers write -1 for "unknown".
    """
    if type(value) is str:
        time = parse_time(value)
        return time.timestamp() if time else math.nan
    return unix_seconds(value) if type(value) in (int, float) and value >= 0 else math.nan
