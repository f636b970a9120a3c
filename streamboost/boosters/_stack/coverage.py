"""Weights that make the labels whose predictions are known a fair sample of all labels."""

from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.core.state import require_within

# In labels: of all classes together, and the range for those of one class.
_MEMORY, _SHORTEST_MEMORY = 200.0, 10.0
# A class's memory is as many of its labels as come among this many of all.
_HORIZON = 5000.0
_HEAVIEST = 4.0


@compiled
class Coverage(NamedTuple):
    """Inverse-propensity weights by class.

    A slow class's predictions are the likelier to be lost, and its first labels are of events from
    before the model knew it. Without weights, the mixer would see the quick class alone.
    """

    missed: Floats  # (1,) the share of recent labels whose predictions were not known
    class_missed: Floats  # (classes,)

    @classmethod
    def blank(cls, k: int) -> "Coverage":
        return cls(np.zeros(1), np.zeros(k))

    def check(self) -> None:
        require_within("missed", np.r_[self.missed, self.class_missed], 0, 1.001)

    def weigh(self, y: int, share: float, known: bool) -> float:
        """Count a label of a class with this share, and return its weight: 0 unless `known`."""
        memory = min(max(_HORIZON * share, _SHORTEST_MEMORY), _MEMORY)
        # The tiny term keeps both from fading into subnormal numbers, which are slow.
        missed = 1e-30 if known else 1.0
        self.missed[0] += (missed - self.missed[0]) / _MEMORY
        self.class_missed[y] += (missed - self.class_missed[y]) / memory
        if not known:
            return 0.0
        return min((1.0 - self.missed[0]) / (1.0 - self.class_missed[y]), _HEAVIEST)
