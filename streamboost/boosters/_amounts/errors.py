"""The distribution of the latest errors, each over the spread that was predicted for it."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.state import require_finite, require_within

# Cells are even in `asinh(error / _FINE)`, so they are narrow near 0 and still reach 1,000.
_CELLS, _FINE, _CELL_WIDTH = 256, 0.25, 0.07
_MIDDLE = _CELLS // 2
# Predictions from low to high have histograms of their own, at knots this far apart in standard
# deviations of the predictions. The last row is that of all.
_KNOTS, _KNOT_GAP = 9, 0.6
_ALL = _KNOTS
# In errors of the histogram's own.
_MEMORY, _KNOT_MEMORY = 1000.0, 1000.0
# The weight of the histogram of all, beside that of a knot, and of a logistic prior in the former.
_POOLED, _PRIOR = 100.0, 10.0
_LOGISTIC_SCALE = 1.0 / (2.0 * math.log(2.0))  # with a mean absolute value of 1
_LOCATION_MEMORY = 5000.0


@compiled
class ErrorHistograms(NamedTuple):
    """Fading, cumulative histograms, which calibrate the quantiles as in conformal prediction.

    While no label is negative, a 0 counts as minus infinity. So the quantiles within the share of
    zeros are exactly 0.
    """

    below: Floats  # (knots + 1, cells) the weight of errors up to each cell's end
    errors: Floats  # (1,) counted
    mean: Floats  # (1,) of the predictions
    variance: Floats  # (1,)

    @classmethod
    def blank(cls) -> "ErrorHistograms":
        ends = _FINE * np.sinh(_CELL_WIDTH * (np.arange(_CELLS) - _MIDDLE))
        below = np.zeros((_KNOTS + 1, _CELLS))
        # Rounded, so that a new model is the same on every machine.
        below[_ALL] = (0.5 * _PRIOR * (1.0 + np.tanh(0.5 * ends / _LOGISTIC_SCALE))).round(6)
        return cls(below, np.zeros(1), np.zeros(1), np.ones(1))

    def check(self) -> None:
        require_finite(self)
        require_within("errors", np.r_[self.errors, self.variance], 0, np.inf)
        require_within("below", self.below[_ALL, -1:], 1e-9, np.inf)

    def knot(self, location: float) -> tuple[int, float]:
        """The knot below a prediction, and the share of the next."""
        z = (location - self.mean[0]) / math.sqrt(self.variance[0] + 1e-12)
        position = min(max(z / _KNOT_GAP + 0.5 * (_KNOTS - 1), 0.0), _KNOTS - 1.0)
        knot = min(max(int(position), 0), _KNOTS - 2)
        return knot, position - knot

    def mixed(self, knot: int, share: float, cell: int) -> float:
        below = self.below
        own = (1.0 - share) * below[knot, cell] + share * below[knot + 1, cell]
        return own + _POOLED / below[_ALL, _CELLS - 1] * below[_ALL, cell]

    @not_inlined
    def quantile(self, location: float, level: float) -> float:
        knot, share = self.knot(location)
        wanted = level * self.mixed(knot, share, _CELLS - 1)
        if self.mixed(knot, share, 0) >= wanted:
            return -math.inf
        cell, step = 0, _CELLS // 2
        while step:
            cell += step * (self.mixed(knot, share, cell + step) < wanted)
            step //= 2
        start = self.mixed(knot, share, cell)
        within = (wanted - start) / (self.mixed(knot, share, min(cell + 1, _CELLS - 1)) - start)
        return _FINE * math.sinh(_CELL_WIDTH * (cell + within - _MIDDLE))

    @not_inlined
    def learn(self, location: float, error: float, w: float) -> None:
        position = math.asinh(error / _FINE) / _CELL_WIDTH + _MIDDLE + 1.0
        cell = 0 if error == -math.inf else int(min(max(position, 1.0), _CELLS - 1.0))
        knot, share = self.knot(location)
        self.add(knot, cell, w * (1.0 - share), _KNOT_MEMORY)
        self.add(knot + 1, cell, w * share, _KNOT_MEMORY)
        self.add(_ALL, cell, w, _MEMORY)
        self.errors[0] += 1.0
        rate, gap = 1.0 / min(self.errors[0] + 1.0, _LOCATION_MEMORY), location - self.mean[0]
        self.mean[0] += rate * gap
        self.variance[0] += rate * (gap * gap + 1e-30 - self.variance[0])

    def add(self, row: int, cell: int, w: float, memory: float) -> None:
        below, keep = self.below[row], math.exp(-w / memory)
        for i in range(_CELLS):
            # The tiny term keeps clear of subnormal numbers, which are slow.
            below[i] = keep * below[i] + (w if i >= cell else 1e-30 * w)
