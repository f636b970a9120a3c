"""Detects concept drift as a lasting rise of the error, and says when it began."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.state import stored_as

# The mean and the variance of the error are those of about this many events.
_MEMORY = 1000.0
# In standard deviations of the error: the rise that is tolerated, and the sum that is an alarm.
_SLACK = 0.18
_THRESHOLD = 36.0
# Keeps a few mistakes from sounding the alarm on a stream that has had none.
_MIN_VARIANCE = 0.01


@compiled
@stored_as(cusum="excess", run_length="rising")
class CusumDetector(NamedTuple):
    """Page's cumulative sum (CUSUM) test. Every array holds one number."""

    events: Floats
    mean: Floats
    variance: Floats
    cusum: Floats
    run_length: Ints  # events since `cusum` was last 0

    @classmethod
    def blank(cls) -> "CusumDetector":
        return cls(np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1, np.int64))

    def dismiss(self) -> None:
        """Forget the present rise."""
        self.cusum[0] = 0.0
        self.run_length[0] = 0

    def update(self, error: float) -> int:
        """Take an error in [0, 1]. Returns 0, or on an alarm the length of the rise."""
        self.events[0] = min(self.events[0] + 1.0, _MEMORY)
        gap = error - self.mean[0]
        self.mean[0] += gap / self.events[0]
        self.variance[0] += (gap * gap - self.variance[0]) / self.events[0]
        rise = gap / math.sqrt(self.variance[0] + _MIN_VARIANCE) - _SLACK
        self.cusum[0] = max(self.cusum[0] + rise, 0.0)
        self.run_length[0] = self.run_length[0] + 1 if self.cusum[0] > 0.0 else 0
        if self.cusum[0] < _THRESHOLD:
            return 0
        lasted = self.run_length[0]
        self.events[0] = 0.0
        self.dismiss()
        return lasted
