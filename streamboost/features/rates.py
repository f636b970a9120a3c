"""A category as three numbers, from the labels of the earlier events that had it."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.features.priors import Priors
from streamboost.features.table import ABSENT, Table
from streamboost.features.targets import Target

_MEMORY, _RECENT_MEMORY = 100_000.0, 1000.0
# Added to the information in a category's labels, to steady its lean.
_SMOOTHING = 1.0
# The columns of a category, in order: the target's `rate` over a long time and lately, and the
# logarithm of its share of the events.
COLUMNS = ("rate", "recent rate", "share")
_FIRST_SLOTS = 256
_NOVELTY_MEMORY = 200
_BYTES, _BYTES_A_CLASS = 3_000_000, 300_000
# A slot has the time of its last event, and then a long and a recent sum of each statistic.
_STAMP, _LONG, _RECENT = 0, 1, 2
# Times are kept modulo this, at which float32 stops counting.
_CLOCK = 2**24


@compiled
class Rates(NamedTuple):
    table: Table
    novelty: Floats  # (columns,) the share of recent values that were new
    tmp_sums: Floats  # (2, statistics) long and recent

    @classmethod
    def blank(cls, d: int, statistics: int, size_factor: int) -> "Rates":
        most_bytes = _BYTES + _BYTES_A_CLASS * statistics
        table = Table.blank(1 + 2 * statistics, _FIRST_SLOTS * size_factor, most_bytes)
        return cls(table, np.ones(d), np.zeros((2, statistics)))

    def fade(self, slot: int, now: int) -> None:
        """Write the sums of a slot, as of now, to `tmp_sums`."""
        values = self.table.values[slot]
        age = (now - int(values[_STAMP])) % _CLOCK
        long, recent = math.exp(-age / _MEMORY), math.exp(-min(age / _RECENT_MEMORY, 30.0))
        for s in range(self.tmp_sums.shape[1]):
            self.tmp_sums[0, s] = long * values[_LONG + 2 * s]
            self.tmp_sums[1, s] = recent * values[_RECENT + 2 * s]

    def encode(self, key: Any, priors: Priors) -> tuple[float, float, float]:
        """The category's `COLUMNS`."""
        slot, sums, target = self.table.find(key), self.tmp_sums, priors.target
        if slot == ABSENT or target.statistics < 2:
            for s in range(target.statistics):
                sums[0, s] = sums[1, s] = 0.0
            return 0.0, 0.0, math.nan
        self.fade(slot, priors.events[0])
        long, recent = priors.total(sums[0]), priors.total(sums[1])
        return (
            target.rate(sums[0], long, priors.tmp_expected),
            target.rate(sums[1], recent, priors.tmp_expected),
            math.log((long + 1e-3) / (priors.total(priors.sums) + 1.0)),
        )

    def lean(self, priors: Priors, variance: float) -> tuple[float, float]:
        """Of the category last encoded: how far its labels lean one way, and how sure that is.

        The first is about the shift of the log-odds, long and recent together. The second is about
        the number of rare labels to be expected among its examples.
        """
        lean = information = 0.0
        for which in (1, 0):
            total = priors.total(self.tmp_sums[which])
            excess = priors.target.excess(self.tmp_sums[which], total, priors.tmp_expected)
            information = total * variance
            lean += excess / (information + _SMOOTHING)
        return lean, information

    def learn(self, target: Target, key: Any, column: Any, now: int, y: Any, w: float) -> None:
        new = self.table.find(key) == ABSENT
        self.novelty[column] += (new - self.novelty[column]) / min(now + 1, _NOVELTY_MEMORY)
        slot = self.table.claim(key, 1.0)
        self.fade(slot, now)
        values = self.table.values[slot]
        values[_STAMP] = now % _CLOCK
        for s in range(self.tmp_sums.shape[1]):
            added = w * target.statistic(y, s)
            values[_LONG + 2 * s] = self.tmp_sums[0, s] + added
            values[_RECENT + 2 * s] = self.tmp_sums[1, s] + added
