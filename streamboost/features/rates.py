"""A category as three numbers, from the labels of the earlier events that had it."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.features.evidence import class_value
from streamboost.features.priors import Priors
from streamboost.features.table import ABSENT, Table

_MEMORY, _RECENT_MEMORY = 100_000.0, 1000.0
# Added to a count and to what was expected, to steady their ratio.
_SMOOTHING = 1.0
# The columns of a category, in order: its classes' rates over a long time and lately, and the
# logarithm of its share of the events.
COLUMNS = ("rate", "recent rate", "share")
_FIRST_SLOTS = 256
_NOVELTY_MEMORY = 200
_BYTES, _BYTES_A_CLASS = 3_000_000, 300_000
# A slot has the time of its last event, and then a long and a recent count for each class.
_STAMP, _LONG, _RECENT = 0, 1, 2
# Times are kept modulo this, at which float32 stops counting.
_CLOCK = 2**24


@compiled
class Rates(NamedTuple):
    table: Table
    novelty: Floats  # (columns,) the share of recent values that were new
    tmp_count: Floats  # (2, classes) long and recent

    @classmethod
    def blank(cls, d: int, k: int, size_factor: int) -> "Rates":
        table = Table.blank(1 + 2 * k, _FIRST_SLOTS * size_factor, _BYTES + _BYTES_A_CLASS * k)
        return cls(table, np.ones(d), np.zeros((2, k)))

    def fade(self, slot: int, now: int) -> None:
        """Write the counts of a slot, as of now, to `tmp_count`."""
        values = self.table.values[slot]
        age = (now - int(values[_STAMP])) % _CLOCK
        long, recent = math.exp(-age / _MEMORY), math.exp(-min(age / _RECENT_MEMORY, 30.0))
        for c in range(self.tmp_count.shape[1]):
            self.tmp_count[0, c] = long * values[_LONG + 2 * c]
            self.tmp_count[1, c] = recent * values[_RECENT + 2 * c]

    def encode(self, key: Any, priors: Priors) -> tuple[float, float, float]:
        """The category's `COLUMNS`.

        With two classes a rate is the logarithm of how far the category moves the odds. With
        more, it is the number of the class that gains most, plus its gain in probability.
        """
        slot, k = self.table.find(key), len(priors.weight)
        if slot == ABSENT or k < 2:
            for c in range(k):
                self.tmp_count[0, c] = self.tmp_count[1, c] = 0.0
            return 0.0, 0.0, math.nan
        self.fade(slot, priors.events[0])
        counts, share = self.tmp_count, priors.tmp_share
        long = recent = events = rate = 0.0
        for c in range(k):
            long += counts[0, c]
            recent += counts[1, c]
            events += priors.weight[c]
        previous = 0.0
        for which in range(2):
            previous, total = rate, recent if which else long
            if k == 2:
                # Counts seen over counts expected, which for a rare class needs many events.
                zero = (counts[which, 0] + _SMOOTHING) / (total * share[0] + _SMOOTHING)
                one = (counts[which, 1] + _SMOOTHING) / (total * share[1] + _SMOOTHING)
                rate = math.log(one / zero)
            else:
                best = -1.0
                for c in range(k):
                    gain = (counts[which, c] - total * share[c]) / (total + 2.0 * _SMOOTHING)
                    if gain > best:
                        best, rate = gain, c + gain
        return previous, rate, math.log((long + 1e-3) / (events + 1.0))

    def lean(self, priors: Priors, variance: float) -> tuple[float, float]:
        """Of the category last encoded: how far its labels lean one way, and how sure that is.

        The first is about the shift of the log-odds, long and recent together. The second is about
        the number of rare labels to be expected among its examples.
        """
        lean = information = 0.0
        for which in (1, 0):
            total = excess = 0.0
            for c in range(len(priors.weight)):
                total += self.tmp_count[which, c]
            for c in range(len(priors.weight)):
                excess += class_value(c) * (self.tmp_count[which, c] - total * priors.tmp_share[c])
            information = total * variance
            lean += excess / (information + _SMOOTHING)
        return lean, information

    def learn(self, key: Any, column: Any, now: int, y: int, w: float) -> None:
        new = self.table.find(key) == ABSENT
        self.novelty[column] += (new - self.novelty[column]) / min(now + 1, _NOVELTY_MEMORY)
        slot = self.table.claim(key, 1.0)
        self.fade(slot, now)
        values = self.table.values[slot]
        values[_STAMP] = now % _CLOCK
        for c in range(self.tmp_count.shape[1]):
            values[_LONG + 2 * c] = self.tmp_count[0, c] + (w if c == y else 0.0)
            values[_RECENT + 2 * c] = self.tmp_count[1, c] + (w if c == y else 0.0)
