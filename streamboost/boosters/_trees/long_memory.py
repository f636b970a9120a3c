"""Boosted trees on a long, weighted sample of the stream, which keeps its rare classes."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.bins import Bins
from streamboost.boosters._trees.boosting import boosting_round
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.histograms import Histograms
from streamboost.boosters._trees.lanes import Singles, add, clear, padded, singles
from streamboost.boosters._trees.leaves import LeafFitter
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.splitter import Splitter
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.state import require_finite, require_within, stored_as

_TREES, _LEAVES, _DEPTH, _LEARNING_RATE = 96, 32, 6, 0.2
_SAMPLE_SIZE = 4096
# A node tries this many features more than twice the square root of their number.
_EXTRA_FEATURES = 8
# See `Splitter`, `LeafFitter` and `Forest`.
_MIN_GAIN_TO_SPLIT, _SPLIT_SHRINKAGE = 2.0, 5.0
_EVALUATION_MEMORY, _FADE = 10_000.0, 2e-6
# An example's weight fades by a factor of e in this many events.
_HORIZON = 200_000.0
# A tree is grown when the events have risen by one part in `_GROWTH`, within these waits.
_GROWTH, _SHORTEST_WAIT, _LONGEST_WAIT = 35.0, 8.0, 1024.0
# The n-th example of a class adds this many trees times its error over n, so that a rare or new
# class gets trees soon.
_SURPRISE_SPEEDUP = 8.0
# The part of the rows that survives a round of thinning, at most.
_KEPT = 0.75


@compiled
@stored_as(threshold="level")
class LongMemory(NamedTuple):
    """The trees add to an offset, which is given with each example and kept with it.

    When the window is full, a cursor goes round it and thins it by priority sampling. A row that
    is lighter than its class's `threshold` stays only by chance, and then weighs that much, so sums
    over the window stay unbiased. Classes share the rows by the square root of their weight.
    Amounts are all of one class.
    """

    forest: Forest
    window: TrainingWindow
    bins: Bins
    residuals: Residuals
    splitter: Splitter
    fitter: LeafFitter
    offset: Singles  # (rows, padded classes), part of the window's scores
    rows: Floats  # (classes,) in the window
    threshold: Floats  # (classes,) of priority sampling
    cursor: Ints  # (1,)
    events: Floats  # (1,)
    since_tree: Floats  # (1,) events
    progress: Floats  # (1,) a tree is grown when this reaches 1
    tmp_score: Singles  # of the last forward pass, with its offset
    tmp_class_weight: Floats  # (classes,)

    @classmethod
    def blank(cls, d: int, loss: Loss, capacity: Any, size_factor: int, seed: int) -> "LongMemory":
        k = loss.k
        forest = Forest.blank(d, loss, _TREES, _LEAVES, _DEPTH, _EVALUATION_MEMORY, _FADE)
        window = TrainingWindow.blank(forest, 0, capacity, size_factor)
        rows = len(window.y)
        residuals = Residuals.blank(k, rows, _SAMPLE_SIZE)
        cuts = Histograms.blank(d, k, _EXTRA_FEATURES + 2 * math.isqrt(d))
        return cls(
            forest,
            window,
            Bins.blank(d, rows),
            residuals,
            Splitter.blank(forest, residuals, cuts, seed, _MIN_GAIN_TO_SPLIT),
            LeafFitter.blank(forest, _LEARNING_RATE, _SPLIT_SHRINKAGE),
            offset=singles(rows, padded(k)),
            rows=np.zeros(k),
            threshold=np.zeros(k),
            cursor=np.zeros(1, np.int64),
            events=np.zeros(1),
            since_tree=np.zeros(1),
            progress=np.zeros(1),
            tmp_score=singles(padded(k)),
            tmp_class_weight=np.zeros(k),
        )

    def take_over(self, old: "LongMemory") -> None:
        """Give a new class, in the older rows, the log-odds of one example against all so far."""
        new = np.s_[: old.window.size(), old.forest.k : self.forest.k]
        self.offset[new] = self.window.score[new] = -math.log(1.0 + old.events[0])

    def check(self) -> None:
        self.forest.loss.check_labels(self.window.y)
        require_finite(self, exempt=("forest.threshold", "bins.low", "bins.high"))
        require_within("cursor", self.cursor, 0, len(self.window.y))
        require_within("progress", self.progress, 0, 2**10)
        require_within("seen", self.window.seen, 0, self.window.capacity + 1)

    def forward(self, x: Floats, offset: Singles) -> None:
        self.forest.forward(x)
        clear(self.tmp_score)
        add(self.tmp_score, self.forest.tmp_score, 1.0)
        add(self.tmp_score, offset, 1.0)

    @not_inlined
    def learn(self, x: Floats, offset: Singles, y: Any, w: float) -> None:
        """Evaluate the trees on the example, and keep it. `w` is relative to the mean weight."""
        window, loss = self.window, self.forest.loss
        self.forest.evaluate(self.tmp_score, y, w)
        row = window.size()
        if row < window.capacity:
            window.seen[0] += 1
        else:
            row = self.evict_row()
        self.rows[loss.output(y)] += 1.0
        window.put(row, self.forest, y, w)
        for c in range(len(self.rows)):
            self.offset[row, c] = offset[c]
            window.score[row, c] += offset[c]
            self.tmp_class_weight[c] = 1.0 / max(self.rows[c], 1.0)
        self.bins.put(row, x, window, loss, self.tmp_class_weight)

        self.events[0] += 1.0
        self.since_tree[0] += 1.0
        wait = min(max(self.events[0] / _GROWTH, _SHORTEST_WAIT), _LONGEST_WAIT)
        self.progress[0] += 1.0 / wait
        if wait > _SHORTEST_WAIT:
            rivals = max(len(self.rows) - 1, 1)
            surprise = loss.miss(self.forest.tmp_p, y)
            rarity = self.tmp_class_weight[loss.output(y)]
            self.progress[0] += _SURPRISE_SPEEDUP * surprise * rarity / rivals
        while self.progress[0] >= 1.0:
            self.replace_tree()

    def evict_row(self) -> int:
        """Free a row of the full window."""
        window = self.window
        row = self.cursor[0]
        for _ in range(window.capacity):
            row = (row + 1) % window.capacity
            threshold = self.threshold[self.forest.loss.output(window.y[row])]
            if window.weight[row] <= threshold * rng.uniform(self.splitter.rng):
                break
            window.weight[row] = max(window.weight[row], threshold)
        self.cursor[0] = row
        self.rows[self.forest.loss.output(window.y[row])] -= 1.0
        return row

    @not_inlined
    def replace_tree(self) -> None:
        boosting_round(self, self.bins, 1.0)
        self.window.fade(math.exp(-self.since_tree[0] / _HORIZON))
        self.update_thresholds()
        self.since_tree[0] = 0.0
        self.progress[0] -= 1.0

    def shrink_scores(self, factor: float) -> None:
        """Scale the trees' part of each score, and leave its offset as it is."""
        window = self.window
        for row in range(window.size()):
            add(window.score[row], window.score[row], factor - 1.0)
            add(window.score[row], self.offset[row], 1.0 - factor)

    def update_thresholds(self) -> None:
        """Set each class's threshold for priority sampling from its total weight."""
        window, threshold = self.window, self.threshold
        for c in range(len(threshold)):
            threshold[c] = 0.0
        for row in range(window.size()):
            threshold[self.forest.loss.output(window.y[row])] += window.weight[row]
        total = 0.0
        for c in range(len(threshold)):
            threshold[c] = math.sqrt(threshold[c])
            total += threshold[c]
        for c in range(len(threshold)):
            threshold[c] *= total / (_KEPT * window.capacity)
