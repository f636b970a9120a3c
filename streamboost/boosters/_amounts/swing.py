"""Measures how far the labels' level moves to and fro, as it does through days or seasons."""

from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.core.state import require_within

_KEEP = 1.0 - 1.0 / 500_000.0
_LARGEST = 50.0


@compiled
class Swing(NamedTuple):
    """A trend or a step goes one way only, and so has no swing. Every array holds one number."""

    peak: Floats  # of the level, fading towards it
    trough: Floats
    fall: Floats  # the largest from a peak, fading, in the labels' scale at the time
    rise: Floats

    @classmethod
    def blank(cls) -> "Swing":
        return cls(*np.zeros((4, 1)))

    def check(self) -> None:
        require_within("swing", np.r_[self.fall, self.rise], 0, 2 * _LARGEST)

    def size(self) -> float:
        return min(self.fall[0], self.rise[0])

    def reset(self, level: float) -> None:
        self.peak[0] = self.trough[0] = level
        self.fall[0] = self.rise[0] = 0.0

    def update(self, level: float, scale: float) -> None:
        above, below = max(self.peak[0] - level, 0.0), max(level - self.trough[0], 0.0)
        self.peak[0], self.trough[0] = level + _KEEP * above, level - _KEEP * below
        self.fall[0] = max(_KEEP * self.fall[0], min(above / scale, _LARGEST))
        self.rise[0] = max(_KEEP * self.rise[0], min(below / scale, _LARGEST))
