"""How common each class is, over a long time and lately."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.state import require_within
from streamboost.core.vectors import relative_weight

_MEMORY, _RECENT_MEMORY = 50_000.0, 50.0
# Added to the recent count of a class and to what was expected, to steady their ratio.
_SMOOTHING = 5.0


@compiled
class Priors(NamedTuple):
    events: Ints  # (1,)
    mean_weight: Floats  # (1,)
    weight: Floats  # (classes,) fading
    recent_weight: Floats
    tmp_share: Floats
    tmp_log_share: Floats
    tmp_trend: Floats  # the logarithm of the recent share over the long one

    @classmethod
    def blank(cls, k: int) -> "Priors":
        return cls(np.zeros(1, np.int64), np.zeros(1), *np.zeros((5, k)))

    def check(self) -> None:
        require_within("events", self.events, 0, 2**62)

    def forward(self) -> None:
        total = recent = 0.0
        for c in range(len(self.weight)):
            total += self.weight[c] + 0.5
            recent += self.recent_weight[c]
        for c in range(len(self.weight)):
            share = self.tmp_share[c] = (self.weight[c] + 0.5) / total
            self.tmp_log_share[c] = math.log(share)
            ratio = (self.recent_weight[c] + _SMOOTHING) / (share * recent + _SMOOTHING)
            self.tmp_trend[c] = math.log(ratio)

    def learn(self, y: int, w: float) -> float:
        """Count an example, and return its weight relative to the mean."""
        self.events[0] += 1
        relative = relative_weight(self.mean_weight, self.events[0], w)
        for c in range(len(self.weight)):
            self.weight[c] *= 1.0 - 1.0 / _MEMORY
            self.recent_weight[c] *= 1.0 - 1.0 / _RECENT_MEMORY
        self.weight[y] += relative
        self.recent_weight[y] += relative
        return relative
