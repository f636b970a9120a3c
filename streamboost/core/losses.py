"""What the trees, the regressions and the mixer minimise: the log loss, or the squared error.

A model has `k` scores. A loss turns them into a prediction `p`, and has the derivatives of the
log-likelihood by the scores. The Hessian is `u u' - diag(d)`: see `hessian_factors`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.state import require_within
from streamboost.core.vectors import softmax

Row = NDArray[Any]  # of either kind of float

# No probability falls below exp(-20), so gradients stay clear of slow subnormal numbers.
_LOWEST_GAP = np.float32(-20.0)
# One surprise must not decide between predictors.
_MIN_PROBABILITY, _LARGEST_SURPRISE = 1e-4, 9.0
# Ridges, step sizes and memories are set for the log loss, whose Hessian is about this on average.
_USUAL_HESSIAN = 0.125
# A step of fixed size overshoots if it is multiplied by a greater weight.
_HEAVIEST_STEP = 1.5
# MacKay's approximation of a logistic function's mean under a Gaussian: π / 8.
_CAUTION = 0.39
_NOISE_MEMORY, _LEAST_NOISE = 1000.0, 1e-4


@compiled
class LogLoss(NamedTuple):
    """Of a softmax over `k` classes. A label is a class's index, and `p` the probabilities."""

    k: int

    @property
    def label_type(self) -> type:
        return np.int64

    def check_labels(self, y: Row) -> None:
        require_within("y", y, 0, max(self.k, 1))

    def fresh(self) -> "LogLoss":
        """A loss of this kind for another learner."""
        return self

    def is_relative(self) -> bool:
        """Whether only the differences between scores count."""
        return True

    def output(self, y: int) -> int:
        """The score that a label is about."""
        return y

    def margin(self, scores: Row) -> float:
        """The scores as one number, which for two classes says all."""
        return scores[1] - scores[0] if len(scores) > 1 else 0.0

    def activate(self, scores: Floats) -> None:
        """Turn scores into `p`, in place."""
        softmax(scores)

    def activate_row(self, scores: Row, out: Row) -> None:
        """The same for a padded row of float32. `out` may be `scores`."""
        top = scores[0]
        for c in range(self.k):
            top = max(top, scores[c])
        total = np.float32(0.0)
        for c in range(self.k):
            out[c] = math.exp(max(scores[c] - top, _LOWEST_GAP))
            total += out[c]
        for c in range(self.k):
            out[c] /= total

    def derivatives(self, p: Row, y: int, c: int) -> tuple[float, float]:
        """The first by score `c`, and minus the second."""
        return (c == y) - p[c], p[c] * (1.0 - p[c])

    def step(self, p: Row, y: int, c: int, w: float) -> float:
        """The weighted gradient, on the scale that learners with fixed step sizes expect."""
        return w * ((c == y) - p[c])

    def write_derivatives(self, scores: Row, y: int, w: Any, gradient: Row, hessian: Row) -> Any:
        """Those of a row of float32, weighted and on that scale. Returns the Hessian's trace."""
        self.activate_row(scores, gradient)
        trace = np.float32(0.0)
        for c in range(self.k):
            p = gradient[c]
            gradient[c] = -w * p
            hessian[c] = w * (p - p * p)
            trace += hessian[c]
        gradient[y] += w
        return trace

    def hessian_factors(self, p: Row, c: int) -> tuple[Any, Any]:
        """`d[c]` and `u[c]`."""
        return p[c], p[c]

    def slope(self, own: Any, mean: float, p: Row, y: int) -> float:
        """The derivative along a direction, given its entry at `output(y)` and its dot with `u`."""
        return own - mean

    def miss(self, p: Row, y: int) -> float:
        """How wrong `p` was, from 0 to 1."""
        return 1.0 - p[y]

    def surprise(self, p: Row, y: int) -> float:
        """The loss itself, within a bound."""
        return -math.log(p[y] + _MIN_PROBABILITY)

    def shrinkage(self, variance: float) -> float:
        """The factor on a score that is this uncertain."""
        return 1.0 / math.sqrt(1.0 + _CAUTION * variance)

    def damped(self, w: float, variance: float, shrinkage: float) -> float:
        """The weight of a Bayesian update of such a score, so that it does not overshoot."""
        return w / (1.0 + max(w - 1.0, 0.0) * (0.25 * shrinkage * shrinkage * variance))

    def pace(self) -> float:
        """The factor from a Hessian to how far its example ages what has been learned."""
        return 1.0

    def observe(self, p: Row, y: int) -> None:
        """Call it once for each example, before asking for its derivatives."""


@compiled
class SquaredError(NamedTuple):
    """Of a Gaussian whose variance follows the errors. The one score is its mean, and is `p`.

    Labels should be about standardised. For the methods, see `LogLoss`.
    """

    k: int
    noise: Floats  # (1,) the variance
    examples: Floats  # (1,) that it is the mean of

    @classmethod
    def blank(cls) -> "SquaredError":
        return cls(1, np.ones(1), np.ones(1))

    @property
    def label_type(self) -> type:
        return np.float64

    def check(self) -> None:
        require_within("noise", np.r_[self.noise, self.examples], _LEAST_NOISE, np.inf)

    def check_labels(self, y: Row) -> None:
        require_within("y", abs(y), 0, np.inf)

    def fresh(self) -> "SquaredError":
        return self.blank()

    def is_relative(self) -> bool:
        return False

    def output(self, y: float) -> int:
        return 0

    def margin(self, scores: Row) -> float:
        return scores[0]

    def activate(self, scores: Floats) -> None:
        pass

    def activate_row(self, scores: Row, out: Row) -> None:
        out[0] = scores[0]

    def derivatives(self, p: Row, y: float, c: int) -> tuple[float, float]:
        return (y - p[0]) / self.noise[0], 1.0 / self.noise[0]

    def step(self, p: Row, y: float, c: int, w: float) -> float:
        return min(w, _HEAVIEST_STEP) * _USUAL_HESSIAN * (y - p[0])

    def write_derivatives(self, scores: Row, y: float, w: Any, gradient: Row, hessian: Row) -> Any:
        hessian[0] = w * _USUAL_HESSIAN
        gradient[0] = hessian[0] * (y - scores[0])
        return hessian[0]

    def hessian_factors(self, p: Row, c: int) -> tuple[Any, Any]:
        return 1.0 / self.noise[0], 0.0

    def slope(self, own: Any, mean: float, p: Row, y: float) -> float:
        return own * (y - p[0]) / self.noise[0]

    def miss(self, p: Row, y: float) -> float:
        error = abs(y - p[0])
        return error / (error + math.sqrt(self.noise[0]))

    def surprise(self, p: Row, y: float) -> float:
        return min(0.5 * (y - p[0]) ** 2 / self.noise[0], _LARGEST_SURPRISE)

    def shrinkage(self, variance: float) -> float:
        return 1.0

    def damped(self, w: float, variance: float, shrinkage: float) -> float:
        return w / (1.0 + w * variance / self.noise[0])  # as in Kalman's gain

    def pace(self) -> float:
        return _USUAL_HESSIAN * self.noise[0]

    def observe(self, p: Row, y: float) -> None:
        # A young learner improves quickly, so its latest errors count double.
        self.examples[0] = min(self.examples[0] + 0.5, _NOISE_MEMORY)
        noise = self.noise[0] + ((y - p[0]) ** 2 - self.noise[0]) / self.examples[0]
        self.noise[0] = max(noise, _LEAST_NOISE)


# Either of the two. Numba compiles each learner for the one that it is given.
Loss = Any


@kernel
def slope_and_curvature(loss: Loss, direction: Row, p: Row, y: Any) -> tuple[float, float]:
    """The first derivative of the log-likelihood along `direction`, and minus the second."""
    mean = square = 0.0
    for c in range(loss.k):
        diagonal, coupling = loss.hessian_factors(p, c)
        mean += coupling * direction[c]
        square += diagonal * direction[c] * direction[c]
    return loss.slope(direction[loss.output(y)], mean, p, y), max(square - mean * mean, 0.0)
