"""Running standardisation, so that learners take raw features."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled

Z_LIMIT = 5.0
# One wild value must not flatten a feature for ever, so it counts as this many deviations at most.
_OUTLIER = 100.0
_SETTLED = 10.0


@compiled
class Scaler(NamedTuple):
    """Weighted mean and deviation of each feature. All arrays have shape (features,)."""

    weight: Floats
    mean: Floats
    squares: Floats
    deviation: Floats
    tmp_z: Floats

    @classmethod
    def blank(cls, d: int) -> "Scaler":
        return cls(*(np.zeros(d) for _ in cls._fields))

    def narrow(self, d: int) -> "Scaler":
        return Scaler(*(array[:d] for array in self))

    def standardize(self, x: Floats) -> None:
        """Write `x` to `tmp_z` in deviations from the mean, within ±Z_LIMIT; missing is 0."""
        for j in range(len(x)):
            gap = x[j] - self.mean[j]
            if math.isnan(gap) or gap == 0.0 or self.weight[j] == 0.0:
                self.tmp_z[j] = 0.0
            elif self.deviation[j] > 0.0:
                self.tmp_z[j] = min(max(gap / self.deviation[j], -Z_LIMIT), Z_LIMIT)
            else:
                self.tmp_z[j] = math.copysign(1.0, gap)

    def clip_outlier(self, j: int, value: float) -> float:
        """`value`, pulled in if it is wildly far from what feature `j` has shown."""
        if self.weight[j] < _SETTLED or self.deviation[j] == 0.0:
            return value
        reach = _OUTLIER * self.deviation[j]
        return min(max(value, self.mean[j] - reach), self.mean[j] + reach)

    def update(self, x: Floats, w: float) -> None:
        for j in range(len(x)):
            if math.isnan(x[j]):
                continue
            gap = self.clip_outlier(j, x[j]) - self.mean[j]
            before = self.weight[j]
            self.weight[j] += w
            share = w / self.weight[j]
            self.mean[j] += share * gap
            self.squares[j] += before * share * gap * gap
            self.deviation[j] = math.sqrt(self.squares[j] / self.weight[j])
