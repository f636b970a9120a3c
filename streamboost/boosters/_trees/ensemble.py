"""The state of `BoostedTrees`: what happens with each event, and when a tree is replaced."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.alarm import CusumDetector
from streamboost.boosters._trees.blend import Blend
from streamboost.boosters._trees.boosting import boosting_round
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.leaves import LeafFitter
from streamboost.boosters._trees.linear import Linear
from streamboost.boosters._trees.random_cuts import RandomCuts
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.splitter import Splitter
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.state import require_finite, require_within
from streamboost.core.vectors import relative_weight

# A tree is grown when the events since the start, or the last drift, have risen by one part in
# `_GROWTH`, and at least every `_LONGEST_WAIT` events. The shortest wait rises with the model's age
# from `_SHORTEST_WAIT` to `_SHORTEST_LATER` events, which bounds the cost of a drift.
_GROWTH = 20
_SHORTEST_WAIT = 2
_SHORTEST_LATER = 32
_LONGEST_WAIT = 128


@compiled
class TreeEnsemble(NamedTuple):
    forest: Forest
    window: TrainingWindow
    residuals: Residuals
    splitter: Splitter
    fitter: LeafFitter
    linear: Linear
    blend: Blend
    alarm: CusumDetector
    mean_weight: Floats  # (1,)
    events: Ints  # (1,)
    since_tree: Ints  # (1,) events

    @classmethod
    def blank(
        cls, forest: Forest, capacity: Any, size_factor: int, learning_rate: float, seed: int
    ) -> "TreeEnsemble":
        window = TrainingWindow.blank(forest, forest.d, capacity, size_factor)
        residuals = Residuals.blank(forest.k, len(window.y))
        return cls(
            forest,
            window,
            residuals,
            Splitter.blank(forest, residuals, RandomCuts.blank(forest), seed),
            LeafFitter.blank(forest, learning_rate),
            Linear.blank(forest.d, forest.k),
            Blend.blank(forest),
            CusumDetector.blank(),
            mean_weight=np.zeros(1),
            events=np.zeros(1, np.int64),
            since_tree=np.zeros(1, np.int64),
        )

    def check(self) -> None:
        self.forest.loss.check_labels(self.window.y)
        require_within("events", self.events, 0, 2**62)
        require_within("since_tree", self.since_tree, 0, 2**62)
        require_finite(self, exempt=("forest.threshold", "window.x"))

    def add_category(self, column: int) -> None:
        self.window.x[column, : self.window.size()] = 0.0

    def has_capacity(self) -> bool:
        return self.window.has_capacity()

    @not_inlined
    def forward(self, x: Floats) -> None:
        self.forest.forward(x)
        self.linear.forward(x)
        self.blend.forward(self.forest, self.linear)

    def predict(self, x: Floats, out: Floats) -> None:
        self.blend.predict(out)

    @not_inlined
    def learn(self, x: Floats, y: Any, w: float) -> None:
        self.window.append(self.forest, x, y, w)
        self.events[0] += 1
        relative = relative_weight(self.mean_weight, self.events[0], w)
        self.forest.evaluate(self.forest.tmp_score, y, relative)
        self.blend.learn(self.forest, self.linear, y, relative)
        self.linear.learn(self.forest.loss, x, y, relative)

        self.since_tree[0] += 1
        miss = self.forest.loss.miss(self.blend.tmp_p[0], y)
        since_drift = self.alarm.update(miss * miss)
        if since_drift:
            self.window.keep_latest(since_drift)
        shortest = min(_SHORTEST_WAIT + self.events[0] // (2 * _GROWTH), _SHORTEST_LATER)
        wait = min(max(self.window.seen[0] // _GROWTH, shortest), _LONGEST_WAIT)
        if self.since_tree[0] >= wait:
            self.replace_tree()

    @not_inlined
    def replace_tree(self) -> None:
        window = self.window
        self.blend.forget(boosting_round(self, window, self.mean_weight[0]))
        window.fade(math.exp(-self.since_tree[0] / window.capacity))
        self.since_tree[0] = 0

    def shrink_scores(self, factor: float) -> None:
        self.window.scale(factor)
