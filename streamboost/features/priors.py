"""What to expect of a label without its event: over a long time, and lately."""

from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.state import require_within, stored_as
from streamboost.core.vectors import relative_weight
from streamboost.features.targets import Target

_MEMORY, _RECENT_MEMORY = 50_000.0, 50.0


@compiled
@stored_as(sums="weight", recent_sums="recent_weight")
class Priors(NamedTuple):
    target: Target
    events: Ints  # (1,)
    mean_weight: Floats  # (1,)
    sums: Floats  # (statistics,) fading
    recent_sums: Floats
    tmp_expected: Floats  # (k,) the classes' shares, or the mean amount
    tmp_score: Floats  # the scores that predict that
    tmp_trend: Floats  # what the recent labels add to those

    @classmethod
    def blank(cls, target: Target) -> "Priors":
        sums, scratch = np.zeros((2, target.statistics)), np.zeros((3, target.loss.k))
        return cls(target, np.zeros(1, np.int64), np.zeros(1), *sums, *scratch)

    def check(self) -> None:
        require_within("events", self.events, 0, 2**62)

    def forward(self) -> None:
        self.target.read_priors(
            self.sums, self.recent_sums, self.tmp_expected, self.tmp_score, self.tmp_trend
        )

    def total(self, sums: Floats) -> float:
        """The weight of the labels in such sums."""
        total = 0.0
        for s in range(len(sums)):
            if self.target.is_count(s):
                total += sums[s]
        return total

    def learn(self, y: Any, w: float) -> float:
        """Count an example, and return its weight relative to the mean."""
        self.events[0] += 1
        relative = relative_weight(self.mean_weight, self.events[0], w)
        for s in range(len(self.sums)):
            added = relative * self.target.statistic(y, s)
            self.sums[s] = self.sums[s] * (1.0 - 1.0 / _MEMORY) + added
            self.recent_sums[s] = self.recent_sums[s] * (1.0 - 1.0 / _RECENT_MEMORY) + added
        return relative
