"""Finds a node's split among all the thresholds between a feature's bins."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.bins import CODES, MISSING, Bins
from streamboost.boosters._trees.lanes import Singles, add, clear, packed
from streamboost.boosters._trees.residuals import Residuals
from streamboost.boosters._trees.splitter import Split, draw_feature
from streamboost.core import rng
from streamboost.core.jit import Flags, Floats, compiled

_RIDGE = 0.5
# Rows of the histogram past those of the bins.
_BELOW, _WHOLE = CODES, CODES + 1


@compiled
class Histograms(NamedTuple):
    k: int
    candidates: int  # features drawn for a node; one drawn twice is tried once
    tmp_tried: Flags  # (features,)
    tmp_sum_gradients: Singles  # (CODES + 2, ...)
    tmp_sum_hessians: Singles

    @classmethod
    def blank(cls, d: int, k: int, candidates: int) -> "Histograms":
        return cls(k, candidates, np.zeros(d, bool), *packed(k, CODES + 2))

    def search(
        self,
        bins: Bins,
        residuals: Residuals,
        samples: NDArray[np.uint32],
        cumulative: Floats,
        random: rng.Rng,
    ) -> Split:
        gradients, hessians = self.tmp_sum_gradients, self.tmp_sum_hessians
        best, feature, threshold, missing_right = -math.inf, 0, math.inf, False
        for j in range(len(cumulative)):
            self.tmp_tried[j] = False
        clear(gradients[_WHOLE])
        for i in range(len(samples)):
            add(gradients[_WHOLE], residuals.tmp_sampled_gradient[samples[i]], 1.0)
        for _ in range(self.candidates):
            j = draw_feature(cumulative, random)
            if self.tmp_tried[j]:
                continue
            self.tmp_tried[j] = True
            codes, count = bins.code[j], bins.top[j]
            for code in range(count + 1):
                add(gradients[code], gradients[code], -1.0)
            for i in range(len(samples)):
                into = gradients[codes[residuals.tmp_row[samples[i]]]]
                add(into, residuals.tmp_sampled_gradient[samples[i]], 1.0)
            some_missing = hessians[MISSING] > 0.0
            for missing_left in range(1 + some_missing):
                clear(gradients[_BELOW])
                add(gradients[_BELOW], gradients[MISSING], missing_left)
                last = MISSING if missing_left else -1
                for code in range(1, count + 1):
                    if hessians[code] > 0.0:
                        split_score = self.split_score() if last >= 0 else -math.inf
                        if split_score > best:
                            best, feature = split_score, j
                            middle = 0.5 * (bins.high[j, last] + bins.low[j, code])
                            threshold = -math.inf if last == MISSING else middle
                            heavier_right = 2.0 * hessians[_BELOW] < hessians[_WHOLE]
                            missing_right = missing_left == 0 if some_missing else heavier_right
                        add(gradients[_BELOW], gradients[code], 1.0)
                        last = code
        clear(gradients[_BELOW])
        return best - self.split_score(), feature, threshold, missing_right

    def split_score(self) -> float:
        """Twice the loss that Newton steps would save, on what is below and on the rest."""
        gradients, hessians = self.tmp_sum_gradients, self.tmp_sum_hessians
        below = above = np.float32(0.0)
        for c in range(self.k):
            below += gradients[_BELOW, c] ** 2
            above += (gradients[_WHOLE, c] - gradients[_BELOW, c]) ** 2
        h_below = hessians[_BELOW] + _RIDGE
        h_above = max(hessians[_WHOLE] - hessians[_BELOW], 0.0) + _RIDGE
        return (below * h_above + above * h_below) / (h_below * h_above)
