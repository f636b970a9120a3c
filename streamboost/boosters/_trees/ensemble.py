"""The state of `BoostedTrees`: what happens with each event, and when a tree is replaced."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._trees.alarm import Alarm
from streamboost.boosters._trees.blend import Blend
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.leaves import LeafFitter
from streamboost.boosters._trees.linear import Linear
from streamboost.boosters._trees.random_cuts import RandomCuts
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.splitter import Splitter
from streamboost.boosters._trees.window import Window
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.state import require_finite, require_within
from streamboost.core.vectors import relative_weight

# A tree is grown when the events since the start, or the last drift, have risen by one part in
# `_GROWTH`, but at most every `_SHORTEST_WAIT` and at least every `_LONGEST_WAIT` events.
_GROWTH = 20
_SHORTEST_WAIT = 2
_SHORTEST_LATER = 32
_LONGEST_WAIT = 128


@compiled
class TreeEnsemble(NamedTuple):
    forest: Forest
    window: Window
    residuals: Residuals
    splitter: Splitter
    fitter: LeafFitter
    linear: Linear
    blend: Blend
    alarm: Alarm
    mean_weight: Floats  # (1,)
    events: Ints  # (1,)
    since_tree: Ints  # (1,) events

    @classmethod
    def blank(
        cls, forest: Forest, capacity: int, room: int, rate: float, seed: int
    ) -> "TreeEnsemble":
        window = Window.blank(forest, forest.d, capacity, room)
        residuals = Residuals.blank(forest.k, len(window.y))
        return cls(
            forest,
            window,
            residuals,
            Splitter.blank(forest, residuals, RandomCuts.blank(forest), seed),
            LeafFitter.blank(forest, rate),
            Linear.blank(forest.d, forest.k),
            Blend.blank(forest),
            Alarm.blank(),
            mean_weight=np.zeros(1),
            events=np.zeros(1, np.int64),
            since_tree=np.zeros(1, np.int64),
        )

    def check(self) -> None:
        require_within("events", self.events, 0, 2**62)
        require_within("since_tree", self.since_tree, 0, 2**62)
        require_finite(self, exempt=("forest.threshold", "window.x"))

    def add_category(self, column: int) -> None:
        self.window.x[column, : self.window.size()] = 0.0

    def has_capacity(self) -> bool:
        return self.window.has_capacity()

    def forward(self, x: Floats) -> None:
        self.forest.forward(x)
        self.linear.forward(x)
        self.blend.forward(self.forest, self.linear)

    def predict(self, x: Floats, out: Floats) -> None:
        self.blend.predict(out)

    def learn(self, x: Floats, y: int, w: float) -> None:
        self.window.append(self.forest, x, y, w)
        self.events[0] += 1
        relative = relative_weight(self.mean_weight, self.events[0], w)
        self.forest.judge(self.forest.tmp_score, y, relative)
        self.blend.learn(self.forest, self.linear, y, relative)
        self.linear.learn(x, y, relative)

        self.since_tree[0] += 1
        miss = 1.0 - self.blend.tmp_p[0, y]
        lasted = self.alarm.update(miss * miss)
        if lasted:
            self.window.keep_latest(lasted)
        shortest = min(_SHORTEST_WAIT + self.events[0] // (2 * _GROWTH), _SHORTEST_LATER)
        wait = min(max(self.window.seen[0] // _GROWTH, shortest), _LONGEST_WAIT)
        if self.since_tree[0] >= wait:
            self.replace_tree()

    @not_inlined
    def replace_tree(self) -> None:
        """One round of gradient boosting on the window, in place of the least useful tree."""
        forest, window = self.forest, self.window
        t = forest.vacate()
        window.add_tree(forest, t, -1.0)
        window.scale(forest.shrink())
        self.residuals.measure(window, self.mean_weight[0])
        sampled = self.residuals.sample(window, self.splitter.rng)
        count, depth = self.splitter.grow(forest, t, window, self.residuals, sampled)
        window.route(forest, t, depth, window)
        self.fitter.fit(forest, t, count, window, self.residuals)
        window.add_tree(forest, t, 1.0)
        self.blend.forget(t)
        window.fade(math.exp(-self.since_tree[0] / window.capacity))
        self.since_tree[0] = 0
