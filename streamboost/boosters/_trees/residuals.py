"""The gradients and Hessians of the window's rows, and a sample of them to choose splits on."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.lanes import Singles, add, clear, dot, packed
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core import rng
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.losses import Loss

# The share of the sample that is drawn uniformly. The rest is in proportion to the gradient.
_UNIFORM_SHARE = 0.15
# Bounds on an example's weight over the mean weight, which keep float32 sums in range.
_MIN_WEIGHT, _MAX_WEIGHT = 1e-9, 1e4


@compiled
class Residuals(NamedTuple):
    """Gradients are of the log-likelihood, times the weight. See `lanes.packed` for the pairs."""

    k: int
    sample_size: int
    tmp_gradient: Singles  # (rows, ...) one a class
    tmp_sum_hessians: Singles  # (rows,) over the classes
    tmp_hessian: Singles  # (rows, ...) one a class
    tmp_sum_squares: Singles  # (rows,) of the gradients
    tmp_row: NDArray[np.uint32]  # the window's row for each one sampled
    tmp_sampled_gradient: Singles  # over the chance of being sampled
    tmp_sampled_sum_hessians: Singles
    tmp_gradient_norm: Floats  # (rows,)

    @classmethod
    def blank(cls, k: int, rows: int, sample_size: int = 768) -> "Residuals":
        most = min(rows, sample_size + 2)
        index = np.zeros(most, np.uint32)
        return cls(
            k,
            sample_size,
            *packed(k, rows),
            *packed(k, rows),
            index,
            *packed(k, most),
            np.zeros(rows),
        )

    @not_inlined
    def compute(self, loss: Loss, window: TrainingWindow, mean_weight: float) -> None:
        k = self.k
        for row in range(window.size()):
            gradient, hessian = self.tmp_gradient[row], self.tmp_hessian[row]
            relative = min(window.weight[row] / mean_weight, _MAX_WEIGHT)
            w = np.float32(relative if relative > _MIN_WEIGHT else 0.0)
            curvature = loss.write_derivatives(
                window.score[row], window.y[row], w, gradient, hessian
            )
            square = dot(gradient, gradient, k)
            self.tmp_sum_hessians[row] = curvature
            self.tmp_sum_squares[row] = square if square > 1e-30 else 0.0
            self.tmp_gradient_norm[row] = math.sqrt(square)

    @not_inlined
    def sample(self, window: TrainingWindow, random: rng.Rng) -> int:
        """Draw rows, mostly those with large gradients, and return how many.

        Sums over the sample are unbiased. The draw is systematic: it takes one random number.
        """
        size, total = window.size(), 0.0
        for row in range(size):
            total += self.tmp_gradient_norm[row]
        by_gradient = self.sample_size * (1.0 - _UNIFORM_SHARE) / max(total, 1e-30)
        uniform = self.sample_size * _UNIFORM_SHARE / size if size > self.sample_size else 1.0
        due, n = rng.uniform(random), 0
        for row in range(size):
            chance = min(uniform + by_gradient * self.tmp_gradient_norm[row], 1.0)
            due += chance
            if due >= 1.0 and n < len(self.tmp_row):
                due -= 1.0
                self.tmp_row[n] = row
                clear(self.tmp_sampled_gradient[n])
                add(self.tmp_sampled_gradient[n], self.tmp_gradient[row], 1.0 / chance)
                n += 1
        return n
