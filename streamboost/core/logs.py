"""Keeps a message that repeats from flooding the log."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field

# From one line of code in one period. It lets a worker say something of each of its partitions.
_MOST_MESSAGES = 100


@dataclass
class _Period:
    start: float
    admitted: Counter[str] = field(default_factory=Counter)  # by text
    left_out: int = 0


class RateLimit(logging.Filter):
    """In a period of `seconds`, a line of code may log one text `repeats` times."""

    def __init__(self, seconds: float = 60.0, repeats: int = 5) -> None:
        super().__init__()
        self._seconds, self._repeats = seconds, repeats
        self._periods: dict[Hashable, _Period] = {}
        self._lock = threading.RLock()

    def admit(self, source: Hashable, text: str = "") -> int | None:
        """None if the message must be left out, or else how many have been since the last."""
        with self._lock:
            now = time.monotonic()
            period = self._periods.setdefault(source, _Period(now))
            if now - period.start >= self._seconds:
                period.start, period.admitted = now, Counter()
            if period.admitted[text] >= self._repeats or period.admitted.total() >= _MOST_MESSAGES:
                period.left_out += 1
                return None
            period.admitted[text] += 1
            left_out, period.left_out = period.left_out, 0
            return left_out

    def filter(self, record: logging.LogRecord) -> bool:
        text = ""
        with suppress(Exception):  # a broken message is the handler's to report, and raises nothing
            text = record.getMessage()
        left_out = self.admit((record.name, record.pathname, record.lineno), text)
        if left_out:
            record.msg = f"{record.msg} ({left_out:,} similar messages were left out)"
        return left_out is not None


_OWN_LIMIT = RateLimit()


def limit_own_loggers() -> None:
    """Limit the loggers of the package's modules that have been imported."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("streamboost."):
            logging.getLogger(name).addFilter(_OWN_LIMIT)
