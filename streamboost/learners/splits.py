"""Finds and makes the split of a tree's leaf, from the normal distributions that it keeps."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled, kernel
from streamboost.learners.gaussian import MEAN, SQUARES, WEIGHT, Gaussians

# Thresholds are tried at these quantiles of a feature in the leaf, as if it were normal.
_QUANTILES = tuple(NormalDist().inv_cdf((i + 0.5) / 9) for i in range(9))
_MIN_BRANCH = 0.01
# A new leaf starts from its parent's statistics, or naive Bayes would be poor after every split.
# They count as few examples, so that the leaf soon speaks for itself: at most this many for the
# shares of the classes, and this many for each normal distribution.
_INHERITED_COUNTS, _INHERITED_CELL = 10.0, 2.0


@kernel
def _share_below(cell: Floats, threshold: float) -> float:
    if cell[SQUARES] <= 0.0:
        return 1.0 if cell[MEAN] <= threshold else 0.0
    z = (cell[MEAN] - threshold) * math.sqrt(0.5 * cell[WEIGHT] / cell[SQUARES])
    return 0.5 * math.erfc(z)


@kernel
def _information(counts: Floats) -> tuple[float, float]:
    """The total, and the total times the entropy in bits."""
    total, bits = 0.0, 0.0
    for k in range(len(counts)):
        if counts[k] > 0.0:
            total += counts[k]
            bits -= counts[k] * math.log2(counts[k])
    return total, (bits + total * math.log2(total) if total > 0.0 else 0.0)


@compiled
class LeafSplitter(NamedTuple):
    tmp_left: Floats  # (classes,)
    tmp_right: Floats  # (classes,)

    @classmethod
    def blank(cls, k: int) -> "LeafSplitter":
        return cls(np.zeros(k), np.zeros(k))

    def best(self, models: Gaussians, slot: int) -> tuple[int, float, float, float]:
        """The best feature, its threshold, its information gain, and the next feature's gain."""
        feature, threshold, top, second = 0, 0.0, 0.0, 0.0
        for j in range(len(models.tmp_x)):
            gain, cut = self.best_cut(models.cells[slot], j)
            if gain > top:
                feature, threshold, top, second = j, cut, gain, top
            else:
                second = max(second, gain)
        return feature, threshold, top, second

    def best_cut(self, cells: Floats, j: int) -> tuple[float, float]:
        left, right = self.tmp_left, self.tmp_right
        mean, squares = 0.0, 0.0
        for k in range(len(left)):
            left[k] = cells[k, j, WEIGHT]
            mean += left[k] * cells[k, j, MEAN]
        total, before = _information(left)
        if before <= 0.0:
            return 0.0, 0.0
        mean /= total
        for k in range(len(left)):
            squares += cells[k, j, SQUARES] + left[k] * (cells[k, j, MEAN] - mean) ** 2
        best_gain, best_cut = 0.0, 0.0
        for quantile in _QUANTILES:
            cut = mean + quantile * math.sqrt(squares / total)
            for k in range(len(left)):
                left[k] = cells[k, j, WEIGHT] * _share_below(cells[k, j], cut)
                right[k] = cells[k, j, WEIGHT] - left[k]
            left_total, left_bits = _information(left)
            right_total, right_bits = _information(right)
            gain = (before - left_bits - right_bits) / total
            if gain > best_gain and min(left_total, right_total) >= _MIN_BRANCH * total:
                best_gain, best_cut = gain, cut
        return best_gain, best_cut

    def divide(self, models: Gaussians, left: int, right: int, feature: int, cut: float) -> int:
        """Share the slot `left` out between itself and `right`. Returns 1 if that is heavier."""
        counts, cells = models.counts, models.cells
        left_total = right_total = 0.0
        for k in range(counts.shape[1]):
            below = _share_below(cells[left, k, feature], cut)
            counts[right, k] = counts[left, k] * (1.0 - below)
            counts[left, k] *= below
            left_total, right_total = left_total + counts[left, k], right_total + counts[right, k]
        self.inherit(models, left, right, right_total)
        self.inherit(models, left, left, left_total)
        return int(right_total > left_total)

    def inherit(self, models: Gaussians, parent: int, child: int, total: float) -> None:
        counts, cells = models.counts[child], models.cells
        for k in range(len(counts)):
            for j in range(len(models.tmp_x)):
                weight = cells[parent, k, j, WEIGHT]
                kept = min(weight, counts[k], _INHERITED_CELL)
                for field in range(cells.shape[3]):
                    cells[child, k, j, field] = cells[parent, k, j, field]
                cells[child, k, j, WEIGHT] = kept
                cells[child, k, j, SQUARES] *= kept / weight if weight > 0.0 else 0.0
            counts[k] *= _INHERITED_COUNTS / max(total, _INHERITED_COUNTS)
