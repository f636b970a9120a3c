"""Bins that hold equal shares of each feature's recent values, found without keeping any value."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.scaler import Scaler
from streamboost.core.vectors import fill
from streamboost.learners.frozen_stumps import count_reached

_WARM_UP = 16.0  # values for which the cuts just follow the mean and deviation
_MEMORY = 2048.0  # values that the cuts stand for at most
_GROWTH = 1.25  # the cuts move whenever the count has grown by this factor


@compiled
class Quantiles(NamedTuple):
    """Counts values between the cuts, and now and then moves the cuts to even the counts out."""

    cuts: Floats  # (features, bins - 1)
    counts: Floats  # (features, bins)
    total: Floats  # (features,)
    settled: Floats  # (features,): the total when the cuts last moved
    tmp_bin: Ints  # (features,): of the last example, -1 where missing
    tmp_bounds: Floats  # (bins + 1,)

    @classmethod
    def blank(cls, d: int, bins: int) -> "Quantiles":
        learned = np.zeros((d, bins - 1)), np.zeros((d, bins)), np.zeros(d), np.zeros(d)
        return cls(*learned, np.zeros(d, np.int64), np.zeros(bins + 1))

    def observe(self, x: Floats, scaler: Scaler) -> None:
        """Count an example, and write its bins to `tmp_bin`."""
        for j in range(len(x)):
            if math.isnan(x[j]):
                self.tmp_bin[j] = -1
                continue
            if self.is_astray(j, scaler):
                self.total[j] = 0.0
            if self.total[j] < _WARM_UP:
                self.spread(j, scaler.mean[j] if scaler.weight[j] else x[j], scaler.deviation[j])
            elif self.total[j] >= _GROWTH * self.settled[j]:
                self.level(j, scaler.deviation[j])
            self.tmp_bin[j] = count_reached(self.cuts[j], 0, self.cuts.shape[1], x[j])
            self.counts[j, self.tmp_bin[j]] += 1.0
            self.total[j] += 1.0

    def is_astray(self, j: int, scaler: Scaler) -> bool:
        """Whether the cuts date from before the scaler restarted, and would take long to return."""
        low, high = self.cuts[j, 0], self.cuts[j, -1]
        return scaler.clip_outlier(j, low) != low or scaler.clip_outlier(j, high) != high

    def spread(self, j: int, mean: float, deviation: float) -> None:
        bins = self.counts.shape[1]
        for b in range(bins - 1):
            self.cuts[j, b] = mean + 4.0 * deviation * ((b + 1) / bins - 0.5)
        self.even_out(j)

    def level(self, j: int, deviation: float) -> None:
        """Cut at the quantiles, taking values to be spread evenly within each old bin."""
        cuts, counts, bounds = self.cuts[j], self.counts[j], self.tmp_bounds
        bins = len(counts)
        for b in range(bins - 1):
            bounds[b + 1] = cuts[b]
        bounds[0], bounds[bins] = bounds[1] - deviation, bounds[bins - 1] + deviation
        old, passed = 0, 0.0
        for b in range(bins - 1):
            wanted = self.total[j] * (b + 1) / bins
            while old < bins - 1 and passed + counts[old] < wanted:
                passed += counts[old]
                old += 1
            share = (wanted - passed) / counts[old]
            cuts[b] = min(bounds[old] + share * (bounds[old + 1] - bounds[old]), bounds[old + 1])
        self.even_out(j)

    def even_out(self, j: int) -> None:
        self.total[j] = self.settled[j] = min(self.total[j], _MEMORY)
        fill(self.counts[j], self.total[j] / self.counts.shape[1])
