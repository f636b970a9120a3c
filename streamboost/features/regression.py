"""Bayesian regressions over an event's tokens."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Floats, Ints, compiled, kernel, not_inlined
from streamboost.core.losses import Loss
from streamboost.features import tokens
from streamboost.features.table import ABSENT, Table, combine
from streamboost.features.tokens import Tokens

_GROUPS = 2048
_GAIN_RATE, _GAIN_KEEP = 0.1, 0.9999
_LEAST_GAIN, _MOST_GAIN = 0.05, 5.0
IMPACT_MEMORY = 5000.0


@kernel
def place(c: int) -> int:
    """Where class `c` has its weights. Two classes need one weight, that of the second."""
    return c ^ (c < 2)


def places(k: int) -> int:
    return k if k > 2 else 1


class Design(NamedTuple):
    """What sets apart the models of a `Regression`, which share one table."""

    # (kinds of token, models) the standard deviation of a weight's prior. 0 leaves the kind out.
    tmp_deviation: Floats
    # (models,) what a unit of curvature gives back to a weight's variance
    tmp_drift: Floats
    tmp_intercept_drift: Floats  # and what it takes from the intercept's memory


@compiled
class Regression(NamedTuple):
    """Each weight has a mean and a variance, updated by assumed-density filtering.

    So there is no rate to tune: a new token learns at once, and a well-known one hardly moves.
    The tokens of one kind and column share a `gain`, which follows how well they predict new
    events. It fades a field of noise, and widens the prior of a field that matters.
    """

    design: Design
    loss: Loss  # its noise, if it has one, is that of the last model
    table: Table  # for each class's place, a mean and the part of the variance that is gone
    intercept: Floats  # (models, classes)
    intercept_precision: Floats
    gain: Floats  # (models, groups)
    gain_squares: Floats  # fading sum of its squared gradients
    impact: Floats  # (columns + 1,) fading mean square of what each adds, after that of no column
    tmp_value: NDArray[np.float32]  # (models, tokens) times deviation and gain
    tmp_key: NDArray[np.uint64]
    tmp_slot: Ints
    tmp_group: Ints  # (tokens,)
    tmp_mean: Floats  # (places,) of the sum over the tokens
    tmp_variance: Floats  # (models, places)
    tmp_shrink: Floats  # what the variance leaves of the sum of the means
    tmp_score: Floats  # (models, classes) of the tokens
    tmp_coded_score: Floats  # of those that are `tmp_for_trees`
    tmp_coded: Floats  # (places,) the sum of their means
    tmp_p: Floats  # (classes,)
    tmp_gradient: Floats  # (places,)
    tmp_hessian: Floats

    @classmethod
    def blank(
        cls, design: Design, d: int, loss: Loss, most: int, slots: int, most_bytes: int
    ) -> "Regression":
        """For `most` tokens an event. The last two arguments are those of `Table.blank`."""
        k, width, models = loss.k, places(loss.k), len(design.tmp_drift)
        return cls(
            design,
            loss.fresh(),
            Table.blank(2 * width, slots, most_bytes),
            intercept=np.zeros((models, k)),
            intercept_precision=np.zeros((models, k)),
            gain=np.ones((models, _GROUPS)),
            gain_squares=np.zeros((models, _GROUPS)),
            impact=np.zeros(d + 1),
            tmp_value=np.zeros((models, most), np.float32),
            tmp_key=np.zeros((models, most), np.uint64),
            tmp_slot=np.zeros((models, most), np.int64),
            tmp_group=np.zeros(most, np.int64),
            tmp_mean=np.zeros(width),
            tmp_variance=np.zeros((models, width)),
            tmp_shrink=np.zeros((models, width)),
            tmp_score=np.zeros((models, k)),
            tmp_coded=np.zeros(width),
            tmp_coded_score=np.zeros((models, k)),
            tmp_p=np.zeros(k),
            tmp_gradient=np.zeros(width),
            tmp_hessian=np.zeros(width),
        )

    def place(self, c: int) -> int:
        return place(c) if self.loss.is_relative() else c

    @not_inlined
    def forward(self, seen: Tokens) -> None:
        n, deviation = seen.tmp_count[0], self.design.tmp_deviation
        for i in range(n):
            field = (seen.tmp_column[i] + 1) * tokens.KINDS + seen.tmp_kind[i]
            group = (field + 389 * (seen.tmp_other[i] - seen.tmp_column[i])) % _GROUPS
            self.tmp_group[i] = group
            for m in range(len(self.intercept)):
                scale = deviation[seen.tmp_kind[i], m] * self.gain[m, group]
                self.tmp_value[m, i] = seen.tmp_value[i] * scale
                if scale:
                    self.tmp_key[m, i] = combine(seen.tmp_key[i], m)
                    self.table.prefetch(self.tmp_key[m, i])
        # With a constant width the loops over it are unrolled, which is several times as fast.
        if len(self.tmp_gradient) == 1:
            self.add_up(seen, 1)
        else:
            self.add_up(seen, len(self.tmp_gradient))

    def add_up(self, seen: Tokens, width: int) -> None:
        for m in range(len(self.intercept)):
            mean, variance = self.tmp_mean, self.tmp_variance[m]
            for at in range(width):
                mean[at] = variance[at] = self.tmp_coded[at] = 0.0
            prior_variance = 0.0
            for i in range(seen.tmp_count[0]):
                value = self.tmp_value[m, i]
                slot = self.table.find(self.tmp_key[m, i]) if value else ABSENT
                self.tmp_slot[m, i] = slot
                prior_variance += value * value
                if slot != ABSENT:
                    weights = self.table.values[slot]
                    coded = value if seen.tmp_for_trees[i] else 0.0
                    for at in range(width):
                        self.tmp_coded[at] += coded * weights[2 * at]
                        mean[at] += value * weights[2 * at]
                        variance[at] -= value * value * weights[2 * at + 1]
            for c in range(len(self.tmp_p)):
                at = self.place(c)
                if at < width:
                    variance[at] = max(variance[at] + prior_variance, 0.0)
                    shrink = self.loss.shrinkage(variance[at])
                    self.tmp_score[m, c] = shrink * mean[at]
                    self.tmp_coded_score[m, c] = shrink * self.tmp_coded[at]
                    self.tmp_shrink[m, at] = shrink

    def term(self, m: int, i: int, c: int) -> float:
        """What token `i` of the last forward pass adds to model `m`'s score of class `c`."""
        slot, at = self.tmp_slot[m, i], self.place(c)
        if slot == ABSENT or at >= len(self.tmp_gradient):
            return 0.0
        return self.tmp_value[m, i] * self.table.values[slot, 2 * at] * self.tmp_shrink[m, at]

    def predict(self, m: int, offset: Floats) -> None:
        """Write model `m`'s prediction to `tmp_p`. Its scores add to `offset`."""
        for c in range(len(self.tmp_p)):
            self.tmp_p[c] = offset[c] + self.intercept[m, c] + self.tmp_score[m, c]
        self.loss.activate(self.tmp_p)

    @not_inlined
    def learn(self, seen: Tokens, offset: Floats, y: Any, w: float) -> None:
        loss, width, models = self.loss, len(self.tmp_gradient), len(self.intercept)
        p, gradient, hessian = self.tmp_p, self.tmp_gradient, self.tmp_hessian
        for column in range(len(self.impact)):
            self.impact[column] *= 1.0 - 1.0 / IMPACT_MEMORY
        for m in range(0 if loss.is_relative() and len(p) < 2 else models):
            self.predict(m, offset)
            if m == models - 1:
                loss.observe(p, y)
            intercept_drift = self.design.tmp_intercept_drift[m] * loss.pace()
            for c in range(len(p)):
                at, (miss, curvature) = self.place(c), loss.derivatives(p, y, c)
                if at < width:
                    precision = self.intercept_precision[m, c]
                    kept = 1.0 - min(intercept_drift * curvature * w, 0.5)
                    precision = kept * precision + w * 0.5 * (curvature + miss * miss)
                    self.intercept_precision[m, c] = precision
                    self.intercept[m, c] += w * miss / (precision + 2.0)
                    shrink = self.tmp_shrink[m, at]
                    curvature *= shrink * shrink
                    step = loss.damped(w, self.tmp_variance[m, at], shrink)
                    gradient[at], hessian[at] = step * shrink * miss, step * curvature
            if width == 1:
                self.update(seen, m, 0, 1)
            else:
                self.update(seen, m, place(loss.output(y)), width)

    def update(self, seen: Tokens, m: int, own: int, width: int) -> None:
        """Move the tokens' weights and gains by `tmp_gradient` and `tmp_hessian`.

        `own` is the place of the label's weights.
        """
        n, drift = seen.tmp_count[0], self.design.tmp_drift[m] * self.loss.pace()
        gradient, hessian = self.tmp_gradient, self.tmp_hessian
        slope = added = 0.0
        for i in range(n):
            value = self.tmp_value[m, i]
            if value == 0.0:
                continue
            weights = self.table.values[self.table.claim(self.tmp_key[m, i], 1.0)]
            for at in range(width):
                variance = 1.0 - weights[2 * at + 1]
                slope += value * weights[2 * at] * gradient[at]
                weights[2 * at] += variance * value * gradient[at]
                learned = min(variance * value * value * hessian[at], 0.5) * variance
                forgotten = drift * hessian[at] * weights[2 * at + 1]
                weights[2 * at + 1] += learned - forgotten
            added += value * weights[2 * own]
            if i + 1 == n or self.tmp_group[i + 1] != self.tmp_group[i]:
                self.adjust_gain(m, self.tmp_group[i], slope)
                impact = added * added * (1.0 / IMPACT_MEMORY)
                self.impact[seen.tmp_column[i] + 1] += impact
                self.impact[seen.tmp_other[i] + 1] += impact
                slope = added = 0.0

    def adjust_gain(self, m: int, group: Any, slope: float) -> None:
        """A step as in RMSProp, along the slope of the log-likelihood in the gain's logarithm."""
        squares = _GAIN_KEEP * self.gain_squares[m, group] + slope * slope
        gain = self.gain[m, group] * (1.0 + _GAIN_RATE * slope / math.sqrt(squares + 0.01))
        self.gain_squares[m, group] = squares
        self.gain[m, group] = min(max(gain, _LEAST_GAIN), _MOST_GAIN)
