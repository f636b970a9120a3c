"""Turns the scores of the trees and of the linear model into a calibrated prediction."""

from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import (
    LANES,
    Singles,
    add,
    clear,
    fade_add,
    singles,
)
from streamboost.boosters._trees.linear import Linear
from streamboost.core.jit import Floats, compiled
from streamboost.core.losses import slope_and_curvature
from streamboost.core.state import stored_as
from streamboost.core.vectors import normalize, softmax

_INITIAL_WEIGHTS = (0.7, 0.3)
_WEIGHT_MEMORY = 500.0
_WEIGHT_PRIOR = 10.0
# The two scores are often nearly the same; this keeps their Newton step well conditioned.
_DAMPING = 1.05

# One step size for each lane, from none to very fast, and what an update keeps of the old value.
_LEAF_RATES = (0.0, 0.4, 2.0, 8.0)
_LEAF_KEEP = (0.98,) * LANES
_INTERCEPT_RATES = (0.0, 0.0, 0.05, 0.7)
_INTERCEPT_FADE = 0.05

_LOSS_MEMORY = 300.0
_SHARPNESS = 0.3


@compiled
@stored_as(tree_squares="moments", linear_squares="moments", products="moments")
class Blend(NamedTuple):
    """A weighted sum of the two scores, plus corrections that learn from every event.

    A tree is grown only now and then. Between trees, corrections on the leaves and the
    intercept follow the stream. They come in `LANES` copies that learn at different rates,
    whose predictions are mixed by recent loss. Class c of a lane is at `c * LANES + lane`.
    """

    k: int
    weights: Floats  # (2,) of the trees and of the linear model
    tree_squares: Floats  # (1,) fading sum of the squared gradients of the trees' weight
    linear_squares: Floats  # (1,)
    products: Floats  # (1,) of the two gradients
    leaves: Singles  # (trees, nodes, classes * LANES)
    intercept: Singles  # (classes * LANES,)
    loss: Floats  # (LANES,) fading sum
    tmp_correction: Singles  # (classes * LANES,)
    tmp_leaf_step: Singles
    tmp_p: Singles  # (LANES, classes)
    tmp_mix: Floats  # (LANES,) sums to 1

    @classmethod
    def blank(cls, forest: Forest) -> "Blend":
        width = LANES * max(forest.k, 1)
        return cls(
            forest.k,
            weights=np.array(_INITIAL_WEIGHTS),
            tree_squares=np.zeros(1),
            linear_squares=np.zeros(1),
            products=np.zeros(1),
            leaves=singles(*forest.left.shape, width),
            intercept=singles(width),
            loss=np.zeros(LANES),
            tmp_correction=singles(width),
            tmp_leaf_step=singles(width),
            tmp_p=singles(LANES, forest.k),
            tmp_mix=np.zeros(LANES),
        )

    def forward(self, forest: Forest, linear: Linear) -> None:
        correction = self.tmp_correction
        clear(correction)
        add(correction, self.intercept, 1.0)
        for t in range(len(self.leaves)):
            add(correction, self.leaves[t, forest.tmp_leaf[t]], 1.0)
        for c in range(self.k):
            score = self.weights[0] * forest.tmp_score[c] + self.weights[1] * linear.tmp_score[c]
            for lane in range(LANES):
                self.tmp_p[lane, c] = score + correction[c * LANES + lane]
        for lane in range(LANES):
            forest.loss.activate_row(self.tmp_p[lane], self.tmp_p[lane])

    def weigh_lanes(self) -> None:
        for lane in range(LANES):
            self.tmp_mix[lane] = -_SHARPNESS * self.loss[lane]
        softmax(self.tmp_mix)

    def predict(self, out: Floats) -> None:
        self.weigh_lanes()
        for c in range(self.k):
            out[c] = 0.0
            for lane in range(LANES):
                out[c] += self.tmp_mix[lane] * self.tmp_p[lane, c]
        normalize(out)

    def learn(self, forest: Forest, linear: Linear, y: Any, w: float) -> None:
        self.update_weights(forest, linear, y, w)
        for lane in range(LANES):
            surprise = forest.loss.surprise(self.tmp_p[lane], y)
            self.loss[lane] += w * surprise - self.loss[lane] / _LOSS_MEMORY
            for c in range(self.k):
                at = c * LANES + lane
                gradient = forest.loss.step(self.tmp_p[lane], y, c, w)
                self.tmp_leaf_step[at] = _LEAF_RATES[lane] * gradient
                pull = gradient - _INTERCEPT_FADE * self.intercept[at]
                self.intercept[at] += _INTERCEPT_RATES[lane] * pull
        trees = len(self.leaves)
        for t in range(trees):
            fade_add(self.leaves[t, forest.tmp_leaf[t]], _LEAF_KEEP, self.tmp_leaf_step, 1 / trees)

    def update_weights(self, forest: Forest, linear: Linear, y: Any, w: float) -> None:
        """An online Newton step on the two weights, by the lane that has no corrections."""
        first = w * slope_and_curvature(forest.loss, forest.tmp_score, self.tmp_p[0], y)[0]
        second = w * slope_and_curvature(forest.loss, linear.tmp_score, self.tmp_p[0], y)[0]
        keep = 1.0 - 1.0 / _WEIGHT_MEMORY
        self.tree_squares[0] = keep * self.tree_squares[0] + first * first
        self.linear_squares[0] = keep * self.linear_squares[0] + second * second
        self.products[0] = keep * self.products[0] + first * second
        a = _DAMPING * self.tree_squares[0] + _WEIGHT_PRIOR
        b = _DAMPING * self.linear_squares[0] + _WEIGHT_PRIOR
        determinant = a * b - self.products[0] * self.products[0]
        self.weights[0] = max(
            self.weights[0] + (b * first - self.products[0] * second) / determinant, 0.0
        )
        self.weights[1] = max(
            self.weights[1] + (a * second - self.products[0] * first) / determinant, 0.0
        )

    def forget(self, t: int) -> None:
        for node in range(self.leaves.shape[1]):
            clear(self.leaves[t, node])
