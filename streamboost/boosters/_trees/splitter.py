"""Chooses the splits of a new tree, on a sample of the window."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import dot
from streamboost.boosters._trees.residuals import Residuals
from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled, kernel, not_inlined

# The gain, the feature, the threshold, and whether missing values go right.
Split = tuple[float, int, float, bool]

RIDGE = 1.0
_MIN_SAMPLES_SPLIT = 4
# The share of candidate features that is drawn by recent gain, and what a tree keeps of that gain.
_BY_GAIN = 0.8
_GAIN_KEEP = 0.98


@kernel
def draw_feature(cumulative: Floats, random: rng.Rng) -> int:
    """By binary search in the features' cumulative probabilities."""
    low, high = 0, len(cumulative) - 1
    drawn = rng.uniform(random) * cumulative[high]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] <= drawn else (low, middle)
    return low


@compiled
class Splitter(NamedTuple):
    """`cuts.search` finds the best `Split` of a node: see `RandomCuts` and `Histograms`."""

    cuts: Any
    min_gain_to_split: float  # of a split, as a multiple of what noise alone gives on average
    rng: rng.Rng
    gain: Floats  # (features,) fading sum over recent splits
    tmp_cumulative: Floats  # (features,) cumulative probability of being a split's candidate
    tmp_order: NDArray[np.uint32]  # the sample, with each node's part in one piece
    tmp_start: Ints  # (nodes,) of that piece
    tmp_stop: Ints
    tmp_depth: Ints

    @classmethod
    def blank(
        cls,
        forest: Forest,
        residuals: Residuals,
        cuts: Any,
        seed: int,
        min_gain_to_split: float = 0.5,
    ) -> "Splitter":
        by_feature = np.zeros(forest.d), np.zeros(forest.d)
        by_node = np.zeros((3, forest.left.shape[1]), np.int64)
        order = np.zeros_like(residuals.tmp_row)
        return cls(cuts, min_gain_to_split, rng.seeded(seed), *by_feature, order, *by_node)

    def narrow(self, d: int) -> "Splitter":
        return self._replace(gain=self.gain[:d], tmp_cumulative=self.tmp_cumulative[:d])

    @not_inlined
    def grow(
        self, forest: Forest, t: int, columns: Any, residuals: Residuals, n: int
    ) -> tuple[int, int]:
        """Write the splits of tree `t` from `n` sampled rows, level by level.

        `columns` has their features. Returns the tree's number of nodes and its depth.
        """
        squares = curvature = 0.0
        for i in range(n):
            self.tmp_order[i] = i
            gradient = residuals.tmp_sampled_gradient[i]
            curvature += residuals.tmp_sampled_sum_hessians[i]
            squares += dot(gradient, gradient, forest.k)
        min_gain_to_split = self.min_gain_to_split * squares / (curvature + 1e-9)
        self.weigh_features()

        starts, stops, depths = self.tmp_start, self.tmp_stop, self.tmp_depth
        starts[0], stops[0], depths[0] = 0, n, 0
        node, count = 0, 1
        while node < count:
            start, stop, depth = starts[node], stops[node], depths[node]
            forest.set_split(t, node, 0, math.inf, False, node)
            may_split = forest.d > 0 and depth < forest.depth and count + 2 < len(depths)
            if may_split and stop - start >= _MIN_SAMPLES_SPLIT:
                samples = self.tmp_order[start:stop]
                gain, feature, threshold, missing_right = self.cuts.search(
                    columns, residuals, samples, self.tmp_cumulative, self.rng
                )
                if gain > min_gain_to_split:
                    self.gain[feature] += gain
                    forest.set_split(t, node, feature, threshold, missing_right, count)
                    middle = 0
                    for i in range(len(samples)):
                        moved = samples[i]
                        samples[i], samples[middle] = samples[middle], moved
                        value = columns.value(feature, residuals.tmp_row[moved])
                        middle += forest.child(t, node, value) == count
                    starts[count], stops[count + 1] = start, stop
                    stops[count] = starts[count + 1] = start + middle
                    depths[count] = depths[count + 1] = depth + 1
                    count += 2
            node += 1
        return count, depths[count - 1]

    def weigh_features(self) -> None:
        total = 1e-30
        for j in range(len(self.gain)):
            total += self.gain[j]
        cumulative = 0.0
        for j in range(len(self.gain)):
            cumulative += _BY_GAIN * self.gain[j] / total + (1.0 - _BY_GAIN) / len(self.gain)
            self.tmp_cumulative[j] = cumulative
            self.gain[j] *= _GAIN_KEEP
