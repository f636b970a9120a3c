"""Gives a new tree its values, from the whole window and not only the sample that shaped it."""

from typing import NamedTuple

import numpy as np

from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import Singles, add, clear, dot, packed
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core.jit import Floats, compiled, not_inlined

# The ridge is this plus the noise: the squared gradient for each unit of curvature.
_RIDGE = 0.5
# Confident wrong scores have almost no curvature, so an unbounded ridge would stop their learning.
_MAX_NOISE = 4.0
_MAX_DELTA_STEP = 8.0


@compiled
class LeafFitter(NamedTuple):
    """Newton steps, each shrunk towards its parent's: the more, the less its split has gained."""

    k: int
    learning_rate: float
    split_shrinkage: float  # a split whose gain is this many times the noise has half of its effect
    tmp_gradient: Singles  # these four are the sums, for each node, of those of `Residuals`
    tmp_sum_hessians: Singles
    tmp_hessian: Singles
    tmp_sum_squares: Singles
    tmp_weight: Floats  # (nodes,)
    tmp_step: Floats  # (nodes, k)

    @classmethod
    def blank(
        cls, forest: Forest, learning_rate: float, split_shrinkage: float = 2.0
    ) -> "LeafFitter":
        nodes, k = forest.left.shape[1], forest.k
        sums = *packed(k, nodes), *packed(k, nodes)
        return cls(k, learning_rate, split_shrinkage, *sums, np.zeros(nodes), np.zeros((nodes, k)))

    def sum_by_node(
        self, forest: Forest, t: int, count: int, window: TrainingWindow, residuals: Residuals
    ) -> None:
        gradient, hessian, weight = self.tmp_gradient, self.tmp_hessian, self.tmp_weight
        for node in range(count):
            clear(gradient[node])
            clear(hessian[node])
            weight[node] = 0.0
        for row in range(window.size()):
            leaf = window.leaf[t, row]
            add(gradient[leaf], residuals.tmp_gradient[row], 1.0)
            add(hessian[leaf], residuals.tmp_hessian[row], 1.0)
            weight[leaf] += window.weight[row]
        for node in range(count - 1, -1, -1):
            left = np.int64(forest.left[t, node])
            for child in range(left, left + 2 if left != node else left):
                add(gradient[node], gradient[child], 1.0)
                add(hessian[node], hessian[child], 1.0)
                weight[node] += weight[child]

    def node_score(self, node: int | np.int64, ridge: float) -> float:
        sums = self.tmp_gradient[node]
        return dot(sums, sums, self.k) / (self.tmp_sum_hessians[node] + 2.0 * ridge)

    @not_inlined
    def fit(
        self, forest: Forest, t: int, count: int, window: TrainingWindow, residuals: Residuals
    ) -> None:
        """Set the values of the first `count` nodes of tree `t`, and clear the rest."""
        self.sum_by_node(forest, t, count, window, residuals)
        k, gradient, hessian, step = self.k, self.tmp_gradient, self.tmp_hessian, self.tmp_step
        noise = self.tmp_sum_squares[0] / (self.tmp_sum_hessians[0] + 1e-9)
        ridge = _RIDGE + min(noise, _MAX_NOISE)
        for c in range(k):
            step[0, c] = gradient[0, c] / (hessian[0, c] + ridge)
        for node in range(count):
            left = np.int64(forest.left[t, node])
            if left == node:
                continue
            gain = (
                self.node_score(left, ridge)
                + self.node_score(left + 1, ridge)
                - self.node_score(node, ridge)
            )
            trust = max(gain, 1e-9) / (max(gain, 1e-9) + self.split_shrinkage * (ridge - _RIDGE))
            for child in range(left, left + 2):
                for c in range(k):
                    own = (gradient[child, c] + ridge * step[node, c]) / (hessian[child, c] + ridge)
                    step[child, c] = step[node, c] + trust * (own - step[node, c])
        for node in range(len(step)):
            grown = node < count
            forest.share[t, node] = self.tmp_weight[node] / self.tmp_weight[0] if grown else 0.0
            for c in range(k):
                bounded = min(max(step[node, c], -_MAX_DELTA_STEP), _MAX_DELTA_STEP)
                forest.value[t, node, c] = self.learning_rate * bounded if grown else 0.0
