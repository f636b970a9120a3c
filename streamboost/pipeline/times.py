"""Event time, in Unix seconds: and how Kafka's records give it."""

import math
from collections.abc import Sequence

from streamboost.core.times import LATEST_SECONDS

UNKNOWN = math.nan
NEVER = -math.inf
# A record whose time is further ahead of those that follow it has an odd timestamp.
DISORDER_SECONDS = 60.0


def record_times(milliseconds: Sequence[int]) -> list[float]:
    """Kafka's timestamps. One is -1 if the producer gave none, and huge if in the wrong unit."""
    latest = int(LATEST_SECONDS * 1000)
    return [stamp / 1000 if 0 <= stamp < latest else UNKNOWN for stamp in milliseconds]
