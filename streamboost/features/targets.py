"""How the labels of a group of events are summed up and read: as class counts, or as a mean.

The priors, the target encodings and the label history all keep fading sums of a few *statistics*
of each label. The first `loss.k` of those are the label itself, as `loss` predicts it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.losses import LogLoss, Row, SquaredError
from streamboost.core.vectors import argmax
from streamboost.features.evidence import Residual

# Multiples of the golden ratio spread evenly over [0, 1), however many classes there are.
_GOLDEN = 0.6180339887498949
# Labels like the average that are added to the stream's recent ones, and to those of a category.
_TREND_SMOOTHING, _RATE_SMOOTHING, _LEAST_HISTORY_SMOOTHING = 5.0, 1.0, 2.0
_MEAN_SMOOTHING = 2.0
_SUM, _COUNT = 0, 1
# The encoder's tests are set for two even classes, whose residuals have this standard deviation.
_EVEN_DEVIATION = 0.5


@kernel
def class_value(c: int) -> float:
    """A number for each class, so that one test serves them all. The first two are 0 and 1."""
    return c * _GOLDEN % 1.0 / _GOLDEN


@kernel
def rough_log(x: float) -> float:
    """Within 0.006 of the logarithm of `x` >= 1, from its bits, and 0 at 1. It is far quicker."""
    above_one = np.float32(x).view(np.int32) - np.float32(1).view(np.int32)
    fraction = (above_one & (2**23 - 1)) * 2.0**-23
    return math.log(2.0) * (above_one * 2.0**-23 + 0.3466 * fraction * (1.0 - fraction))


@compiled
class ClassTarget(NamedTuple):
    """A statistic for each class, which is 1 for the label's. `expected` has their shares."""

    statistics: int

    @property
    def loss(self) -> LogLoss:
        return LogLoss(self.statistics)

    @property
    def groups(self) -> int:
        return self.statistics

    @property
    def score_scale(self) -> float:
        """The usual size of an effect on a score, where that on a logit is 1."""
        return 1.0

    def statistic(self, y: int, s: int) -> bool:
        return s == y

    def is_count(self, s: int) -> bool:
        """Whether statistic `s` is among those that add up to the number of labels."""
        return True

    def group(self, y: int, expected: Floats) -> int:
        """Labels of different `groups` may come with different delays."""
        return y

    def commonest(self, sums: Floats) -> int:
        """The score against which the others are best measured."""
        return argmax(sums)

    def read_priors(
        self, sums: Floats, recent_sums: Floats, expected: Floats, score: Floats, trend: Floats
    ) -> None:
        """Write the last three: see `Priors`."""
        total = recent = 0.0
        for c in range(len(sums)):
            total += sums[c] + 0.5
            recent += recent_sums[c]
        for c in range(len(sums)):
            share = expected[c] = (sums[c] + 0.5) / total
            score[c] = math.log(share)
            ratio = (recent_sums[c] + _TREND_SMOOTHING) / (share * recent + _TREND_SMOOTHING)
            trend[c] = math.log(ratio)

    def residual(self, p: Floats, y: int, w: float) -> Residual:
        """For the encoder's tests."""
        mean = square = 0.0
        for c in range(len(p)):
            mean += p[c] * class_value(c)
            square += p[c] * class_value(c) ** 2
        return Residual(class_value(y) - mean, max(square - mean * mean, 0.0), w)

    def excess(self, sums: Floats, total: float, expected: Floats) -> float:
        """The sum of the `residual` values of `total` labels."""
        excess = 0.0
        for c in range(len(sums)):
            excess += class_value(c) * (sums[c] - total * expected[c])
        return excess

    def rate(self, sums: Floats, total: float, expected: Floats) -> float:
        """The target encoding of `total` labels, as one number for the trees.

        With two classes it is the logarithm of how far the category moves the odds. With more, it
        is the number of the class that gains most, plus its gain in probability.
        """
        if len(sums) == 2:
            # Counts seen over counts expected, which for a rare class needs many events.
            zero = (sums[0] + _RATE_SMOOTHING) / (total * expected[0] + _RATE_SMOOTHING)
            one = (sums[1] + _RATE_SMOOTHING) / (total * expected[1] + _RATE_SMOOTHING)
            return math.log(one / zero)
        best, rate = -1.0, 0.0
        for c in range(len(sums)):
            gain = (sums[c] - total * expected[c]) / (total + 2.0 * _RATE_SMOOTHING)
            if gain > best:
                best, rate = gain, c + gain
        return rate

    def prepare_effects(self, expected: Floats, out: Row) -> None:
        """Write the `prior` of `effect` for each score."""
        impurity = 1.0
        for c in range(len(expected)):
            impurity -= expected[c] * expected[c]
        # More where a class is rare, or else a single label of it would outweigh all else.
        smoothing = max(_LEAST_HISTORY_SMOOTHING, 1.0 / math.sqrt(2.0 * impurity + 1e-6))
        for c in range(len(expected)):
            out[c] = 1.0 / (smoothing * expected[c])

    def effect(self, own_sum: float, total: float, prior: Any) -> float:
        """The target encoding for one score, in its units.

        It is the log of the class's smoothed rate over its share, but for a term that is the same
        for all classes.
        """
        return rough_log(1.0 + own_sum * prior)


@compiled
class AmountTarget(NamedTuple):
    """The statistics are a standardised amount and 1. For the methods, see `ClassTarget`."""

    statistics: int = 2

    @property
    def loss(self) -> SquaredError:
        return SquaredError.blank()

    @property
    def groups(self) -> int:
        return 2

    @property
    def score_scale(self) -> float:
        return 0.5

    def statistic(self, y: float, s: int) -> float:
        return y if s == _SUM else 1.0

    def is_count(self, s: int) -> bool:
        return s == _COUNT

    def group(self, y: float, expected: Floats) -> int:
        return int(y > expected[0])

    def commonest(self, sums: Floats) -> int:
        return 0

    def read_priors(
        self, sums: Floats, recent_sums: Floats, expected: Floats, score: Floats, trend: Floats
    ) -> None:
        score[0] = expected[0] = sums[_SUM] / (sums[_COUNT] + 1.0)
        trend[0] = self.effect(recent_sums[_SUM], recent_sums[_COUNT], expected[0])

    def residual(self, p: Floats, y: float, w: float) -> Residual:
        return Residual(_EVEN_DEVIATION * (y - p[0]), _EVEN_DEVIATION**2, w)

    def excess(self, sums: Floats, total: float, expected: Floats) -> float:
        return _EVEN_DEVIATION * (sums[_SUM] - total * expected[0])

    def rate(self, sums: Floats, total: float, expected: Floats) -> float:
        return self.effect(sums[_SUM], total, expected[0])

    def prepare_effects(self, expected: Floats, out: Row) -> None:
        out[0] = expected[0]

    def effect(self, own_sum: float, total: float, prior: Any) -> float:
        return (own_sum - total * prior) / (total + _MEAN_SMOOTHING)


# Either of the two.
Target = Any
