"""Chooses the splits of a new tree, on a sample of the window."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import Singles, add, clear, dot, padded, singles
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.window import Window
from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled

_RIDGE = 1.0
# A node tries this many features more than the square root of their number.
_EXTRA_FEATURES = 4
# Then, unless it is small, this many more thresholds on the best of them.
_REFINEMENTS = 4
_LEAST_TO_REFINE = 16
_LEAST_TO_SPLIT = 4
# The least gain of a split, as a multiple of what noise alone gives on average.
_LEAST_GAIN = 0.5
# The part of the features that is drawn by recent gain, and how that gain fades with each tree.
_BY_GAIN = 0.8
_GAIN_KEEP = 0.98
_BELOW, _ABOVE, _MISSING = 0, 1, 2


def _tries(d: int) -> int:
    return _EXTRA_FEATURES + math.isqrt(d)


@compiled
class Splitter(NamedTuple):
    """Thresholds lie midway between two random examples, so features need no scaling or bins."""

    k: int
    tries: int
    rng: rng.Rng
    gain: Floats  # (features,) fading sum over recent splits
    tmp_odds: Floats  # (features,) cumulative chance of being tried
    tmp_order: NDArray[np.uint32]  # the sample, with each node's part in one piece
    tmp_span: Ints  # (nodes, 3) the start and stop of that piece, and the node's depth
    tmp_feature: NDArray[np.uint32]  # (tries,)
    tmp_threshold: Floats  # (tries,)
    tmp_sums: Singles  # (tries, 3, padded k + 1) gradients below, above and missing

    @classmethod
    def blank(cls, forest: Forest, rows: int, seed: int) -> "Splitter":
        tries = _tries(forest.d)
        most = max(tries, _REFINEMENTS)
        return cls(
            forest.k,
            tries,
            rng.seeded(seed),
            gain=np.zeros(forest.d),
            tmp_odds=np.zeros(forest.d),
            tmp_order=np.zeros(rows, np.uint32),
            tmp_span=np.zeros((forest.left.shape[1], 3), np.int64),
            tmp_feature=np.zeros(most, np.uint32),
            tmp_threshold=np.zeros(most),
            tmp_sums=singles(most, 3, padded(forest.k + 1)),
        )

    def narrow(self, d: int) -> "Splitter":
        return self._replace(tries=_tries(d), gain=self.gain[:d], tmp_odds=self.tmp_odds[:d])

    def grow(self, forest: Forest, t: int, window: Window, residuals: Residuals) -> tuple[int, int]:
        """Write the splits of tree `t`, level by level. Returns its number of nodes and depth."""
        n = residuals.sample(window, self.rng)
        squares = curvature = 0.0
        for i in range(n):
            self.tmp_order[i] = i
            gradient = residuals.tmp_sampled[i]
            curvature += gradient[self.k]
            squares += dot(gradient, gradient, self.k)
        least_gain = _LEAST_GAIN * squares / (curvature + 1e-9)
        self.weigh_features()

        span = self.tmp_span
        span[0, 0], span[0, 1], span[0, 2] = 0, n, 0
        node, count = 0, 1
        while node < count:
            start, stop, depth = span[node, 0], span[node, 1], span[node, 2]
            forest.set_split(t, node, 0, math.inf, False, node)
            room = forest.d > 0 and depth < forest.depth and count + 2 < len(span)
            if room and stop - start >= _LEAST_TO_SPLIT:
                part = self.tmp_order[start:stop]
                gain, feature, threshold, missing_right = self.search(window, residuals, part)
                if gain > least_gain:
                    self.gain[feature] += gain
                    forest.set_split(t, node, feature, threshold, missing_right, count)
                    middle = 0
                    for i in range(len(part)):
                        moved = part[i]
                        part[i], part[middle] = part[middle], moved
                        value = window.x[feature, residuals.tmp_row[moved]]
                        middle += forest.child(t, node, value) == count
                    span[count, 0], span[count + 1, 1] = start, stop
                    span[count, 1] = span[count + 1, 0] = start + middle
                    span[count, 2] = span[count + 1, 2] = depth + 1
                    count += 2
            node += 1
        return count, span[count - 1, 2]

    def weigh_features(self) -> None:
        total = 1e-30
        for j in range(len(self.gain)):
            total += self.gain[j]
        odds = 0.0
        for j in range(len(self.gain)):
            odds += _BY_GAIN * self.gain[j] / total + (1.0 - _BY_GAIN) / len(self.gain)
            self.tmp_odds[j] = odds
            self.gain[j] *= _GAIN_KEEP

    def draw_feature(self) -> int:
        low, high = 0, len(self.tmp_odds) - 1
        drawn = rng.uniform(self.rng) * self.tmp_odds[high]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.tmp_odds[middle] <= drawn else (low, middle)
        return low

    def draw_threshold(
        self, column: Floats, residuals: Residuals, part: NDArray[np.uint32]
    ) -> float:
        """Infinity, which parts the missing from the present, if both examples lack the feature."""
        a = column[residuals.tmp_row[part[rng.below(self.rng, len(part))]]]
        b = column[residuals.tmp_row[part[rng.below(self.rng, len(part))]]]
        if math.isnan(a):
            return math.inf if math.isnan(b) else b
        return a if math.isnan(b) else 0.5 * (a + b)

    def search(
        self, window: Window, residuals: Residuals, part: NDArray[np.uint32]
    ) -> tuple[float, int, float, bool]:
        """The best split tried: its gain, feature, threshold and whether missing goes right."""
        feature: Any = 0
        best, threshold, missing_right = -math.inf, math.inf, False
        for refining in range(2 if len(part) >= _LEAST_TO_REFINE else 1):
            tries = _REFINEMENTS if refining else self.tries
            for q in range(tries):
                j = feature if refining else self.draw_feature()
                self.tmp_feature[q] = j
                self.tmp_threshold[q] = self.draw_threshold(window.x[j], residuals, part)
                for side in range(3):
                    clear(self.tmp_sums[q, side])
            for i in range(len(part)):
                row, gradient = residuals.tmp_row[part[i]], residuals.tmp_sampled[part[i]]
                for q in range(tries):
                    value = window.x[self.tmp_feature[q], row]
                    side = _ABOVE * (value > self.tmp_threshold[q]) + _MISSING * math.isnan(value)
                    add(self.tmp_sums[q, np.uint32(side)], gradient, 1.0)
            for q in range(tries):
                gain, right = self.rate(self.tmp_sums[q])
                if gain > best:
                    best, missing_right = gain, right
                    feature, threshold = np.int64(self.tmp_feature[q]), self.tmp_threshold[q]
        return best, feature, threshold, missing_right

    def rate(self, sums: Singles) -> tuple[float, bool]:
        """The second-order gain of a split, with missing values on their better side.

        If none was seen, they go with the heavier side.
        """
        k = self.k
        below = above = missing = below_missing = above_missing = below_above = 0.0
        for c in range(k):
            b, a, m = sums[_BELOW, c], sums[_ABOVE, c], sums[_MISSING, c]
            below += b * b
            above += a * a
            missing += m * m
            below_missing += 2.0 * b * m
            above_missing += 2.0 * a * m
            below_above += 2.0 * b * a
        h_below, h_above = sums[_BELOW, k] + _RIDGE, sums[_ABOVE, k] + _RIDGE
        h_missing = sums[_MISSING, k]
        whole = below + above + missing + below_missing + above_missing + below_above
        unsplit = whole / (h_below + h_above + h_missing - _RIDGE)
        left = (below + below_missing + missing) / (h_below + h_missing) + above / h_above
        right = below / h_below + (above + above_missing + missing) / (h_above + h_missing)
        return max(left, right) - unsplit, right > left if h_missing > 0.0 else h_above > h_below
