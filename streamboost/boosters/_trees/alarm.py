"""Notices a lasting rise of the error, and when it began."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled

_MEMORY = 1000.0
# In deviations of the error: a rise that is let pass, and the total excess that is an alarm.
_SLACK = 0.18
_LIMIT = 36.0
# Keeps a few mistakes from sounding the alarm on a stream that has had none.
_LEAST_VARIANCE = 0.01


@compiled
class Alarm(NamedTuple):
    """Page's cumulative sum test. Every array holds one number."""

    events: Floats
    mean: Floats
    variance: Floats
    excess: Floats
    rising: Ints  # events since the excess was last 0

    @classmethod
    def blank(cls) -> "Alarm":
        return cls(np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1, np.int64))

    def dismiss(self) -> None:
        """Forget the present rise."""
        self.excess[0] = 0.0
        self.rising[0] = 0

    def update(self, error: float) -> int:
        """Take an error in [0, 1]. Returns 0, or on an alarm the length of the rise."""
        self.events[0] = min(self.events[0] + 1.0, _MEMORY)
        gap = error - self.mean[0]
        self.mean[0] += gap / self.events[0]
        self.variance[0] += (gap * gap - self.variance[0]) / self.events[0]
        rise = gap / math.sqrt(self.variance[0] + _LEAST_VARIANCE) - _SLACK
        self.excess[0] = max(self.excess[0] + rise, 0.0)
        self.rising[0] = self.rising[0] + 1 if self.excess[0] > 0.0 else 0
        if self.excess[0] < _LIMIT:
            return 0
        lasted = self.rising[0]
        self.events[0] = 0.0
        self.dismiss()
        return lasted
