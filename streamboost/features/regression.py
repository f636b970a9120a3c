"""Two Bayesian softmax regressions over an event's tokens."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Floats, Ints, compiled, kernel, not_inlined
from streamboost.core.vectors import softmax
from streamboost.features import tokens
from streamboost.features.priors import Priors
from streamboost.features.table import ABSENT, Table, combine
from streamboost.features.tokens import Tokens

# The first regression is plain and steady. The second has pairs of categories, and follows drift.
MODELS = 2
# For each, the standard deviation of a weight's prior. With 0 it leaves that kind of token out.
_DEVIATIONS = {
    tokens.CATEGORY: (0.5, 0.4),
    tokens.CLOCK: (0.3, 0.2),
    tokens.WORD: (2.5, 4.0),
    tokens.WORD_PAIR: (1.5, 2.0),
    tokens.LETTERS: (3.5, 0.0),
    tokens.SPARSE: (1.0, 1.0),
    tokens.PAIR: (0.0, 0.2),
    tokens.SLOPE: (0.3, 0.1),
    tokens.LOG_SLOPE: (0.3, 0.0),
    tokens.STEP: (0.2, 0.2),
    tokens.WHOLE: (1.2, 0.0),
}
_DEVIATION = np.array([_DEVIATIONS[kind] for kind in range(tokens.KINDS)])
# What a unit of curvature gives back to a weight's variance, and takes from the intercept's memory.
_DRIFT, _INTERCEPT_DRIFT = (1e-6, 1e-4), (4e-3, 4e-2)
# MacKay's approximation of a logistic function's mean under a Gaussian: π / 8.
_CAUTION = 0.39
_FIRST_SLOTS = 1024
_BYTES, _BYTES_A_CLASS = 5_000_000, 900_000
_GROUPS = 2048
_GAIN_RATE, _GAIN_KEEP = 0.1, 0.9999
_LEAST_GAIN, _MOST_GAIN = 0.05, 5.0
_IMPACT_MEMORY = 5000.0


@kernel
def place(c: int) -> int:
    """Where class `c` has its weights. Two classes need one weight, that of the second."""
    return c ^ (c < 2)


def places(k: int) -> int:
    return k if k > 2 else 1


@compiled
class Regression(NamedTuple):
    """Each weight has a mean and a variance, updated by assumed-density filtering.

    So there is no rate to tune: a new token learns at once, and a well-known one hardly moves.
    The tokens of one kind and column share a `gain`, which follows how well they predict new
    events. It fades a field of noise, and widens the prior of a field that matters.
    """

    table: Table  # for each class's place, a mean and the part of the variance that is gone
    intercept: Floats  # (MODELS, classes)
    intercept_precision: Floats
    gain: Floats  # (MODELS, groups)
    gain_squares: Floats  # fading sum of its squared gradients
    impact: Floats  # (columns + 1,) fading mean square of what each adds, after that of no column
    tmp_value: NDArray[np.float32]  # (MODELS, tokens) times deviation and gain
    tmp_slot: Ints
    tmp_group: Ints  # (tokens,)
    tmp_mean: Floats  # (places,) of the sum over the tokens
    tmp_variance: Floats  # (MODELS, places)
    tmp_shrink: Floats  # what the variance leaves of the sum of the means
    tmp_score: Floats  # (MODELS, classes) of the tokens
    tmp_coded_score: Floats  # of those that do not come from a number
    tmp_coded: Floats  # (places,) the sum of their means
    tmp_p: Floats  # (classes,)
    tmp_gradient: Floats  # (places,)
    tmp_hessian: Floats

    @classmethod
    def blank(cls, d: int, k: int, room: int, most: int) -> "Regression":
        width = places(k)
        return cls(
            Table.blank(2 * width, _FIRST_SLOTS * room, _BYTES + _BYTES_A_CLASS * k),
            intercept=np.zeros((MODELS, k)),
            intercept_precision=np.zeros((MODELS, k)),
            gain=np.ones((MODELS, _GROUPS)),
            gain_squares=np.zeros((MODELS, _GROUPS)),
            impact=np.zeros(d + 1),
            tmp_value=np.zeros((MODELS, most), np.float32),
            tmp_slot=np.zeros((MODELS, most), np.int64),
            tmp_group=np.zeros(most, np.int64),
            tmp_mean=np.zeros(width),
            tmp_variance=np.zeros((MODELS, width)),
            tmp_shrink=np.zeros((MODELS, width)),
            tmp_score=np.zeros((MODELS, k)),
            tmp_coded=np.zeros(width),
            tmp_coded_score=np.zeros((MODELS, k)),
            tmp_p=np.zeros(k),
            tmp_gradient=np.zeros(width),
            tmp_hessian=np.zeros(width),
        )

    @not_inlined
    def forward(self, seen: Tokens) -> None:
        n, width = seen.tmp_count[0], len(self.tmp_gradient)
        for i in range(n):
            field = (seen.tmp_column[i] + 1) * tokens.KINDS + seen.tmp_kind[i]
            self.tmp_group[i] = (field + 389 * (seen.tmp_other[i] - seen.tmp_column[i])) % _GROUPS
        for m in range(MODELS):
            mean, variance = self.tmp_mean, self.tmp_variance[m]
            for at in range(width):
                mean[at] = variance[at] = self.tmp_coded[at] = 0.0
            for i in range(n):
                scale = _DEVIATION[seen.tmp_kind[i], m] * self.gain[m, self.tmp_group[i]]
                self.tmp_value[m, i] = seen.tmp_value[i] * scale
                key = combine(seen.tmp_key[i], m)
                self.tmp_slot[m, i] = self.table.find(key) if scale else ABSENT
            prior_variance = 0.0
            for i in range(n):
                value, slot = self.tmp_value[m, i], self.tmp_slot[m, i]
                prior_variance += value * value
                if slot != ABSENT:
                    weights = self.table.values[slot]
                    coded = value if seen.tmp_kind[i] < tokens.SLOPE else 0.0
                    for at in range(width):
                        self.tmp_coded[at] += coded * weights[2 * at]
                        mean[at] += value * weights[2 * at]
                        variance[at] -= value * value * weights[2 * at + 1]
            for c in range(len(self.tmp_p)):
                at = place(c)
                if at < width:
                    variance[at] = max(variance[at] + prior_variance, 0.0)
                    shrink = 1.0 / math.sqrt(1.0 + _CAUTION * variance[at])
                    self.tmp_score[m, c] = shrink * mean[at]
                    self.tmp_coded_score[m, c] = shrink * self.tmp_coded[at]
                    self.tmp_shrink[m, at] = shrink

    @not_inlined
    def learn(self, seen: Tokens, priors: Priors, y: int, w: float) -> None:
        n, width = seen.tmp_count[0], len(self.tmp_gradient)
        p, gradient, hessian = self.tmp_p, self.tmp_gradient, self.tmp_hessian
        for column in range(len(self.impact)):
            self.impact[column] *= 1.0 - 1.0 / _IMPACT_MEMORY
        for m in range(MODELS if len(p) > 1 else 0):
            for c in range(len(p)):
                p[c] = priors.tmp_log_share[c] + self.intercept[m, c] + self.tmp_score[m, c]
            softmax(p)
            for c in range(len(p)):
                at, miss, curvature = place(c), (c == y) - p[c], p[c] * (1.0 - p[c])
                if at < width:
                    precision = self.intercept_precision[m, c]
                    kept = 1.0 - min(_INTERCEPT_DRIFT[m] * curvature * w, 0.5)
                    precision = kept * precision + w * 0.5 * (curvature + miss * miss)
                    self.intercept_precision[m, c] = precision
                    self.intercept[m, c] += w * miss / (precision + 2.0)
                    shrink = self.tmp_shrink[m, at]
                    curvature *= shrink * shrink
                    # A heavy example must not overshoot.
                    reach = 0.25 * shrink * shrink * self.tmp_variance[m, at]
                    step = w / (1.0 + max(w - 1.0, 0.0) * reach)
                    gradient[at], hessian[at] = step * shrink * miss, step * curvature
            slope = added = 0.0
            for i in range(n):
                value = self.tmp_value[m, i]
                if value == 0.0:
                    continue
                weights = self.table.values[self.table.claim(combine(seen.tmp_key[i], m), 1.0)]
                for at in range(width):
                    variance = 1.0 - weights[2 * at + 1]
                    slope += value * weights[2 * at] * gradient[at]
                    weights[2 * at] += variance * value * gradient[at]
                    learned = min(variance * value * value * hessian[at], 0.5) * variance
                    forgotten = _DRIFT[m] * hessian[at] * weights[2 * at + 1]
                    weights[2 * at + 1] += learned - forgotten
                added += value * weights[2 * place(y) if width > 1 else 0]
                if i + 1 == n or self.tmp_group[i + 1] != self.tmp_group[i]:
                    self.adjust_gain(m, self.tmp_group[i], slope)
                    self.impact[seen.tmp_column[i] + 1] += added * added / _IMPACT_MEMORY
                    self.impact[seen.tmp_other[i] + 1] += added * added / _IMPACT_MEMORY
                    slope = added = 0.0

    def adjust_gain(self, m: int, group: Any, slope: float) -> None:
        """A step as in RMSProp, along the slope of the log-likelihood in the gain's logarithm."""
        squares = _GAIN_KEEP * self.gain_squares[m, group] + slope * slope
        gain = self.gain[m, group] * (1.0 + _GAIN_RATE * slope / math.sqrt(squares + 0.01))
        self.gain_squares[m, group] = squares
        self.gain[m, group] = min(max(gain, _LEAST_GAIN), _MOST_GAIN)
