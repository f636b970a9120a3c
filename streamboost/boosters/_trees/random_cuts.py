"""Finds a node's split among random thresholds, so that features need no scaling or bins."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import Singles, add, clear, packed
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.splitter import RIDGE, Split, draw_feature
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core import rng
from streamboost.core.jit import Floats, compiled

# A node tries this many features more than the square root of their number.
_EXTRA_FEATURES = 4
# Then, unless it is small, this many more thresholds on the best of them.
_REFINEMENTS = 4
_MIN_SAMPLES_REFINE = 16
_BELOW, _ABOVE, _MISSING = 0, 1, 2


def _candidates(d: int) -> int:
    return _EXTRA_FEATURES + math.isqrt(d)


@compiled
class RandomCuts(NamedTuple):
    """Thresholds lie midway between two random examples."""

    k: int
    candidates: int
    tmp_feature: NDArray[np.uint32]  # (tries,)
    tmp_threshold: Floats  # (tries,)
    tmp_sum_gradients: Singles  # (tries, 3, ...) below, above and missing
    tmp_sum_hessians: Singles  # (tries, 3)

    @classmethod
    def blank(cls, forest: Forest) -> "RandomCuts":
        candidates = _candidates(forest.d)
        most = max(candidates, _REFINEMENTS)
        tried = np.zeros(most, np.uint32), np.zeros(most)
        return cls(forest.k, candidates, *tried, *packed(forest.k, most, 3))

    def narrow(self, d: int) -> "RandomCuts":
        return self._replace(candidates=_candidates(d))

    def draw_threshold(
        self, column: Floats, residuals: Residuals, samples: NDArray[np.uint32], random: rng.Rng
    ) -> float:
        """Infinity, which parts the missing from the present, if both examples lack the feature."""
        a = column[residuals.tmp_row[samples[rng.below(random, len(samples))]]]
        b = column[residuals.tmp_row[samples[rng.below(random, len(samples))]]]
        if math.isnan(a):
            return math.inf if math.isnan(b) else b
        return a if math.isnan(b) else 0.5 * (a + b)

    def search(
        self,
        window: TrainingWindow,
        residuals: Residuals,
        samples: NDArray[np.uint32],
        cumulative: Floats,
        random: rng.Rng,
    ) -> Split:
        feature: Any = 0
        best, threshold, missing_right = -math.inf, math.inf, False
        for refining in range(2 if len(samples) >= _MIN_SAMPLES_REFINE else 1):
            candidates = _REFINEMENTS if refining else self.candidates
            for q in range(candidates):
                j = feature if refining else draw_feature(cumulative, random)
                self.tmp_feature[q] = j
                self.tmp_threshold[q] = self.draw_threshold(window.x[j], residuals, samples, random)
                for side in range(3):
                    clear(self.tmp_sum_gradients[q, side])
            for i in range(len(samples)):
                row, gradient = (
                    residuals.tmp_row[samples[i]],
                    residuals.tmp_sampled_gradient[samples[i]],
                )
                for q in range(candidates):
                    value = window.x[self.tmp_feature[q], row]
                    side = _ABOVE * (value > self.tmp_threshold[q]) + _MISSING * math.isnan(value)
                    add(self.tmp_sum_gradients[q, np.uint32(side)], gradient, 1.0)
            for q in range(candidates):
                gain, right = self.split_gain(self.tmp_sum_gradients[q], self.tmp_sum_hessians[q])
                if gain > best:
                    best, missing_right = gain, right
                    feature, threshold = np.int64(self.tmp_feature[q]), self.tmp_threshold[q]
        return best, feature, threshold, missing_right

    def split_gain(self, sums: Singles, hessians: Singles) -> tuple[float, bool]:
        """The second-order gain of a split, with missing values on their better side.

        If none was seen, they go with the heavier side.
        """
        below = above = missing = below_missing = above_missing = below_above = 0.0
        for c in range(self.k):
            b, a, m = sums[_BELOW, c], sums[_ABOVE, c], sums[_MISSING, c]
            below += b * b
            above += a * a
            missing += m * m
            below_missing += 2.0 * b * m
            above_missing += 2.0 * a * m
            below_above += 2.0 * b * a
        h_below, h_above = hessians[_BELOW] + RIDGE, hessians[_ABOVE] + RIDGE
        h_missing = hessians[_MISSING]
        whole = below + above + missing + below_missing + above_missing + below_above
        unsplit = whole / (h_below + h_above + h_missing - RIDGE)
        left = (below + below_missing + missing) / (h_below + h_missing) + above / h_above
        right = below / h_below + (above + above_missing + missing) / (h_above + h_missing)
        return max(left, right) - unsplit, right > left if h_missing > 0.0 else h_above > h_below
