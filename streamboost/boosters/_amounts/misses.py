"""Widens the intervals while too many of those that were given have missed."""

from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.core.state import require_within

# The interval that is watched lies between these levels.
LOW, HIGH = 0.05, 0.95
_EXPECTED = 1.0 - (HIGH - LOW)
# A single drift leaves fewer misses than this over the memory, and is left to the histograms.
_TOLERATED = _EXPECTED + 0.01
# In labels, and in delays: a loop that corrects faster than its results come in oscillates.
_MEMORY, _DELAYS = 4000.0, 8.0
# What each share of misses beyond the tolerated adds to the width, and the most that it is.
_GAIN, _WIDEST = 12.0, 2.5


@compiled
class MissRate(NamedTuple):
    """A proportional controller on the share of misses, in the spirit of conformal PID control.

    The histograms of errors hold their levels as long as the next errors are like the last. That
    fails if the stream keeps changing faster than its labels come.
    """

    rate: Floats  # (1,)

    @classmethod
    def blank(cls) -> "MissRate":
        return cls(np.full(1, _EXPECTED))

    def check(self) -> None:
        require_within("rate", self.rate, 0, 1.001)

    def widening(self) -> float:
        return min(1.0 + _GAIN * max(self.rate[0] - _TOLERATED, 0.0), _WIDEST)

    def learn(self, missed: bool, delay: float, w: float) -> None:
        """`delay` counts the labels that came between the interval and its own."""
        share = min(w / (_MEMORY + _DELAYS * max(delay, 0.0)), 0.5)
        self.rate[0] += share * (missed + 1e-30 - self.rate[0])
