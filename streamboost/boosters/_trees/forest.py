"""The trees: their splits, their values, and how useful each has lately been."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.lanes import (
    Singles,
    add,
    clear,
    padded,
    singles,
)
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss, slope_and_curvature
from streamboost.core.state import require_within, stored_as

Bytes = NDArray[np.uint8]

# The newest trees, one in this many, have had too few events to be evaluated.
_PROBATION = 8
# Curvature that the evidence for shrinking the scores must outweigh.
_SHRINK_PRIOR = 20.0
_MIN_SHRINK = 0.5


@compiled
@stored_as(
    serial="born",
    sum_loss_saved="credit",
    sum_weights="trials",
    sum_gradients="fit",
    sum_hessians="fit",
    events="fit",
)
class Forest(NamedTuple):
    """Node arrays have shape (trees, nodes), and node 0 is the root.

    A node's children are `left` and `left + 1`. A leaf is its own left child and sends everything
    there, so that all trees can be walked in step for `depth` levels, without a branch.
    """

    d: int
    k: int
    loss: Loss
    depth: int
    evaluation_memory: float  # a tree is evaluated on about this many recent events
    fade: float  # of the scores with each event, so that noise fitted long ago does not pile up
    feature: NDArray[np.uint32]
    threshold: Floats
    missing_right: Bytes
    left: Bytes
    value: Singles  # (trees, nodes, padded classes); inner nodes have one too
    share: Singles  # of the window's weight that reached the node when it was grown
    serial: Ints  # (trees,) 1 for the first tree grown, 2 for the next; 0 for an empty slot
    sum_loss_saved: Floats  # (trees,) fading sum of the loss it saved on new events
    sum_weights: Floats  # (trees,) of those events' weights
    sum_gradients: Floats  # (1,) along the scores themselves, since the last tree
    sum_hessians: Floats  # (1,)
    events: Floats  # (1,) since the last tree
    tmp_leaf: Bytes  # (trees,)
    tmp_score: Singles
    tmp_p: Singles

    @classmethod
    def blank(
        cls,
        d: int,
        loss: Loss,
        trees: int,
        leaves: int,
        depth: int,
        evaluation_memory: float = 1000.0,
        fade: float = 1e-4,
    ) -> "Forest":
        shape, k = (trees, 2 * leaves), loss.k
        return cls(
            d,
            k,
            loss.fresh(),
            depth,
            evaluation_memory,
            fade,
            feature=np.zeros(shape, np.uint32),
            threshold=np.full(shape, np.inf),
            missing_right=np.zeros(shape, np.uint8),
            left=np.zeros(shape, np.uint8),
            value=singles(*shape, padded(k)),
            share=singles(*shape),
            serial=np.zeros(trees, np.int64),
            sum_loss_saved=np.zeros(trees),
            sum_weights=np.zeros(trees),
            sum_gradients=np.zeros(1),
            sum_hessians=np.zeros(1),
            events=np.zeros(1),
            tmp_leaf=np.zeros(trees, np.uint8),
            tmp_score=singles(padded(k)),
            tmp_p=singles(padded(k)),
        )

    def narrow(self, d: int) -> "Forest":
        return self._replace(d=d)

    def check(self) -> None:
        require_within("feature", self.feature, 0, max(self.d, 1))
        require_within("left", self.left, 0, self.left.shape[1] - 1)
        require_within("missing_right", self.missing_right, 0, 2)

    def child(self, t: Any, node: Any, value: Any) -> Any:
        """Where `node` of tree `t` sends this value of its feature."""
        right = (value > self.threshold[t, node]) | (np.isnan(value) & self.missing_right[t, node])
        return self.left[t, node] + right

    @not_inlined
    def forward(self, x: Floats) -> None:
        """Find the leaf of each tree, and add up their values."""
        leaf = self.tmp_leaf
        for t in range(len(leaf)):
            leaf[t] = 0
        for _ in range(self.depth if self.d else 0):
            for t in range(len(leaf)):
                leaf[t] = self.child(t, leaf[t], x[self.feature[t, leaf[t]]])
        clear(self.tmp_score)
        for t in range(len(leaf)):
            add(self.tmp_score, self.value[t, leaf[t]], 1.0)

    @not_inlined
    def evaluate(self, score: Singles, y: Any, w: float) -> None:
        """Score each tree, and the scale of their sum, on an event that none was grown from.

        `score` is that sum, with whatever the trees were grown on top of.
        """
        loss, p = self.loss, self.tmp_p
        loss.activate_row(score, p)
        loss.observe(p, y)
        keep = 1.0 - 1.0 / self.evaluation_memory
        for t in range(len(self.serial)):
            slope, curvature = slope_and_curvature(loss, self.value[t, self.tmp_leaf[t]], p, y)
            # To second order, the loss that would be added by taking the tree away.
            self.sum_loss_saved[t] = keep * self.sum_loss_saved[t] + w * (slope + 0.5 * curvature)
            self.sum_weights[t] = keep * self.sum_weights[t] + w
        slope, curvature = slope_and_curvature(loss, self.tmp_score, p, y)
        self.sum_gradients[0] += w * slope
        self.sum_hessians[0] += w * curvature
        self.events[0] += 1.0

    @not_inlined
    def shrink(self) -> float:
        """Scale all values down if they were overconfident on new events. Returns the factor.

        This one Newton step undoes both overfitting and what a drift has made wrong.
        """
        step = self.sum_gradients[0] / (self.sum_hessians[0] + _SHRINK_PRIOR)
        factor = min(max((1.0 + step) * (1.0 - self.fade * self.events[0]), _MIN_SHRINK), 1.0)
        self.sum_gradients[0] = self.sum_hessians[0] = self.events[0] = 0.0
        for t in range(len(self.serial)):
            for node in range(self.value.shape[1]):
                add(self.value[t, node], self.value[t, node], factor - 1.0)
        return factor

    @not_inlined
    def choose_slot(self) -> int:
        """Claim a slot for the next tree: an empty one, or that of the least useful tree."""
        trees = len(self.serial)
        newest = 0
        for t in range(trees):
            newest = max(newest, self.serial[t])
        worst, lowest = 0, math.inf
        for t in range(trees):
            usefulness = (
                self.sum_loss_saved[t] / self.sum_weights[t] if self.serial[t] else -math.inf
            )
            if usefulness < lowest and (
                self.serial[t] == 0 or newest - self.serial[t] >= trees // _PROBATION
            ):
                worst, lowest = t, usefulness
        self.serial[worst] = newest + 1
        self.sum_loss_saved[worst] = self.sum_weights[worst] = 0.0
        return worst

    def set_split(
        self, t: int, node: int, feature: int, threshold: float, missing_right: bool, left: int
    ) -> None:
        self.feature[t, node] = feature
        self.threshold[t, node] = threshold
        self.missing_right[t, node] = missing_right
        self.left[t, node] = left
