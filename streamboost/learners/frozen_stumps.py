"""A bounded sum of decision stumps, kept as one step function for each feature."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.errors import FormatError
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.scaler import Scaler
from streamboost.core.state import require_within
from streamboost.learners.base import Shape


@kernel
def count_reached(ascending: Floats, start: int, size: int, value: float) -> int:
    """How many of `size` numbers from `start` on are at most `value`. Free of branches."""
    if size == 0:
        return 0
    low = np.uint64(start)
    while size > 1:
        half = size >> 1
        middle = low + np.uint64(half)
        low = middle if ascending[middle] <= value else low
        size -= half
    return np.int64(low) - start + (ascending[low] <= value)


@kernel
def stump_side(value: float, threshold: float) -> float:
    """A stump abstains on a missing value."""
    return (1.0 if value >= threshold else 0.0) - (1.0 if value < threshold else 0.0)


@compiled
class FrozenStumps(NamedTuple):
    """Stumps sorted by feature and threshold, in raw units.

    A stump's level is the sum of its votes and those of its feature's lower stumps. A prediction
    is then one binary search for each feature, however many stumps there are.
    """

    counts: Ints  # (features,)
    thresholds: Floats  # (capacity,)
    levels: Floats  # (capacity, classes)
    feature: Ints  # (1,): the candidate's, or -1
    threshold: Floats  # (1,)

    @classmethod
    def blank(cls, shape: Shape) -> "FrozenStumps":
        stumps = np.zeros(shape.members), np.zeros((shape.members, shape.classes))
        return cls(np.zeros(shape.features, np.int64), *stumps, np.full(1, -1), np.zeros(1))

    def check(self) -> None:
        require_within("counts", self.counts, 0, len(self.thresholds) + 1)
        require_within("feature", self.feature, -1, len(self.counts))
        if self.counts.sum() > len(self.thresholds):
            raise FormatError("the saved model has more stumps than its arrays hold")

    def propose(self, feature: int, threshold: float) -> None:
        self.feature[0] = feature
        self.threshold[0] = threshold

    def side(self, x: Floats, scaler: Scaler) -> float:
        return stump_side(x[self.feature[0]], self.threshold[0]) if self.feature[0] >= 0 else 0.0

    def add_scores(self, x: Floats, scaler: Scaler, scores: Floats) -> None:
        start = 0
        for j in range(len(x)):
            count = self.counts[j]
            if count and not math.isnan(x[j]):
                reached = count_reached(self.thresholds, start, count, x[j])
                # Stumps reached vote for, the others against: twice the former, less all.
                twice = 2.0 if reached else 0.0
                level = self.levels[start + max(reached, 1) - 1]
                total = self.levels[start + count - 1]
                for k in range(len(scores)):
                    scores[k] += twice * level[k] - total[k]
            start += count

    def start_of(self, feature: int) -> int:
        start = 0
        for j in range(feature):
            start += self.counts[j]
        return start

    def move(self, source: int, target: int) -> None:
        self.thresholds[target] = self.thresholds[source]
        for k in range(self.levels.shape[1]):
            self.levels[target, k] = self.levels[source, k]

    def admit(self, votes: Floats, scaler: Scaler) -> None:
        j = self.feature[0]
        if j < 0:
            return
        if self.start_of(len(self.counts)) == len(self.thresholds):
            self.retire(scaler)
        start = self.start_of(j)
        place = start + count_reached(self.thresholds, start, self.counts[j], self.threshold[0])
        for i in range(self.start_of(len(self.counts)), place, -1):
            self.move(i - 1, i)
        self.counts[j] += 1
        self.thresholds[place] = self.threshold[0]
        for k in range(len(votes)):
            self.levels[place, k] = self.levels[place - 1, k] if place > start else 0.0
        for i in range(place, start + self.counts[j]):
            for k in range(len(votes)):
                self.levels[i, k] += votes[k]

    def retire(self, scaler: Scaler) -> None:
        """Remove the stump that will be missed least. Its nearest neighbour inherits its votes.

        That changes scores only between the two thresholds, so the cost is the squared votes times
        that gap in deviations. A stump without a neighbour counts as one deviation from any.
        """
        least, victim, feature, downward = math.inf, -1, 0, False
        start = 0
        for j in range(len(self.counts)):
            end = start + self.counts[j]
            for i in range(start, end):
                below = self.thresholds[i] - self.thresholds[i - 1] if i > start else math.inf
                above = self.thresholds[i + 1] - self.thresholds[i] if i + 1 < end else math.inf
                gap = min(below, above) / max(scaler.deviation[j], 1e-300)
                squares = 0.0
                for k in range(self.levels.shape[1]):
                    vote = self.levels[i, k] - (self.levels[i - 1, k] if i > start else 0.0)
                    squares += vote * vote
                cost = squares * (gap if end - start > 1 else 1.0)
                if victim < 0 or cost < least:
                    least, victim, feature, downward = cost, i, j, below < above and i > start
            start = end
        if downward:
            self.thresholds[victim] = self.thresholds[victim - 1]
            victim -= 1
        for i in range(victim + 1, start):
            self.move(i, i - 1)
        self.counts[feature] -= 1
