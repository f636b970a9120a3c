"""How long labels take, estimated from the stream, and the ages at which events are learned.

If one class is known sooner than another, learning each label as it comes teaches a wrong mix of
classes, and waiting for all makes the model as old as the longest delay. So delays are *matched*.
A *pass* goes over the waiting events at each of a ladder of ages. By any age, only so large a share
of each class has been learned as is known of the slowest. Silence is a class that is known at once.
"""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.labels import NO_LABEL

# From a second to six years. Each is 1.41 times the one before, so a label waits a fifth longer.
AGES = 2.0 ** (np.arange(56) / 2)
_N_AGES = len(AGES) + 1  # the last one is the wait itself
# An age that no event has reached yet is expected to bring this share of the labels of the last.
_TAIL_DECAY = 0.8
# Counts halve with so many labels, but no faster than once in a wait.
_HALF_LIFE_LABELS = 500.0
# For amounts they halve with so many, however quickly those come. The ranges move, above all at the
# start, when only small amounts have reported.
_HALF_LIFE_AMOUNTS = 1000.0
_FIRST_LABELS = 3.0  # with fewer, silence is learned only when it is final
_COMPARED_LABELS = 20.0  # of a class, before another is held back for it
_STANDARD_ERRORS = 3.0  # by which a class must be the slower
_TOLERATED_SHARE = 0.8  # a class that is ahead by less than this ratio is not held back
# A pass unpacks nearly all the rows, however few it learns. So it is left out unless it has this
# share of the events, or so many ages have gone by.
_LEAST_SHARE, _MOST_AGES_SKIPPED = 0.1, 4
# If this share of labels is corrected, each is held until that share of corrections would be in.
_OFTEN_CORRECTED, _CORRECTIONS_AWAITED = 0.05, 0.9


@compiled
class Delays(NamedTuple):
    """With a `default`, all other classes are counted together, in the default's row."""

    default: int
    by_range: bool  # the classes are ranges of amounts
    ages: Floats  # of the passes, the last of which is the end of the wait
    labels: (
        Floats  # (classes, ages) fading counts of the labels that came by each age, and no sooner
    )
    passed: Floats  # (1 + ages,) of the events that came, and of those that reached each age
    corrections: Floats  # (ages,) by the time since the label that they corrected
    cursors: Ints  # (1 + ages,) the numbers of the events that `passed` will count next
    # What `estimate` makes of these: the share of each class that is learned by each age, or 0
    # where there is no pass; and the labels that an event draws in all.
    shares: Floats
    rates: Floats  # (classes,)
    tmp_known: Floats  # (classes, ages) the share of each class that is known by each age

    @classmethod
    def blank(cls, wait: float, default: int, has_amounts: bool) -> "Delays":
        ages = np.append(AGES[wait > AGES], wait)
        labels, shares, known = (np.zeros((default + 1, _N_AGES)) for _ in range(3))
        counts = np.zeros(1 + _N_AGES), np.zeros(_N_AGES), np.full(1 + _N_AGES, -1, np.int64)
        by_range = has_amounts and default == NO_LABEL
        return cls(default, by_range, ages, labels, *counts, shares, np.zeros(len(labels)), known)

    def reserved(self, classes: int) -> "Delays":
        """With rows for so many classes. For Python only."""
        if (missing := classes - len(self.labels)) <= 0:
            return self
        labels, shares, known = (
            np.pad(table, ((0, missing), (0, 0)))
            for table in (self.labels, self.shares, self.tmp_known)
        )
        rates = np.pad(self.rates, (0, missing))
        return self._replace(labels=labels, shares=shares, rates=rates, tmp_known=known)

    def row_of(self, label: int) -> int:
        return label if self.default == NO_LABEL else self.default

    def age_index(self, seconds: float) -> int:
        j = 0
        while j < len(self.ages) - 1 and self.ages[j] < seconds:
            j += 1
        return j

    def count_label(self, label: int, delay: float, amount: float) -> None:
        row, j = self.labels[self.row_of(label)], self.age_index(delay)
        row[j] = max(row[j] + amount, 0.0)

    def count_correction(self, delay: float) -> None:
        self.corrections[self.age_index(delay)] += 1.0

    def count_passed(self, j: int, number: int) -> None:
        """The events before `number` have reached `ages[j - 1]`, or have come if j is 0."""
        if self.cursors[j] >= 0:  # else they did before anything was counted
            self.passed[j] += max(number - self.cursors[j], 0)
        self.cursors[j] = max(self.cursors[j], number)

    def total(self, row: int) -> float:
        total = 0.0
        for j in range(len(self.ages)):
            total += self.labels[row, j]
        return total

    def commonest(self) -> int:
        """The class whose labels set no pace: silence, or else the one that has most."""
        best = max(self.default, 0)
        for row in range(len(self.labels) if self.default == NO_LABEL else 0):
            if self.total(row) > self.total(best):
                best = row
        return best

    def expected_rate(self) -> float:
        """The labels that an event draws, of classes other than the commonest."""
        rate, commonest = 0.0, self.commonest()
        for row in range(len(self.rates)):
            if row != commonest or row == self.default:
                rate += self.rates[row]
        return rate

    def hold_seconds(self) -> float:
        """For how long a label may still be taken back, if many are."""
        corrections = labels = 0.0
        for j in range(len(self.ages)):
            corrections += self.corrections[j]
        for row in range(len(self.labels)):
            labels += self.total(row)
        if corrections < max(_FIRST_LABELS, _OFTEN_CORRECTED * labels):
            return 0.0
        j, seen = 0, self.corrections[0]
        while seen < _CORRECTIONS_AWAITED * corrections:
            j += 1
            seen += self.corrections[j]
        return self.ages[j]

    def fade(self, seconds: float, labels: float) -> None:
        """So much time has passed, in which so many labels came or were expected."""
        half_lives = min(seconds / self.ages[len(self.ages) - 1], labels / _HALF_LIFE_LABELS)
        half_lives = labels / _HALF_LIFE_AMOUNTS if self.by_range else half_lives
        factor = math.pow(2.0, -max(half_lives, 0.0))
        self.passed[0] *= factor
        for j in range(_N_AGES):
            self.passed[j + 1] *= factor
            self.corrections[j] *= factor
            for row in range(len(self.labels)):
                self.labels[row, j] *= factor

    @not_inlined
    def estimate(self) -> bool:
        """Bring `shares` and `rates` up to date. Returns whether any class is held back."""
        for row in range(len(self.labels)):
            self.estimate_known(row)
        if self.default != NO_LABEL:
            self.share_out_silence()
            return True
        for row in range(len(self.labels)):
            for j in range(len(self.ages)):
                self.shares[row, j] = 1.0
        holds = False
        for row in range(len(self.labels)):
            if self.is_slow(row):
                holds = True
                self.hold_back_for(self.tmp_known[row])
        return holds

    def estimate_known(self, row: int) -> None:
        """Long delays are seen last, so each count is set against the events old enough for it."""
        known, total = self.tmp_known[row], self.total(row)
        prior_events = max(self.passed[0], 1.0) / max(total, 1.0)  # those that draw one label
        rate = cumulative = observed = 0.0
        for j in range(len(self.ages)):
            # Those between two ages are half way, or a quarter until any has reached the later.
            between = 0.5 if self.passed[j + 1] else 0.25
            events = self.passed[j + 1] + between * max(self.passed[j] - self.passed[j + 1], 0.0)
            events += prior_events
            rate = (self.labels[row, j] + prior_events * _TAIL_DECAY * rate) / events
            cumulative += rate
            observed += self.labels[row, j] / events
            known[j] = cumulative
        for j in range(len(self.ages)):
            known[j] = known[j] / cumulative if total >= _FIRST_LABELS else 0.0
        self.rates[row] = observed if total >= _FIRST_LABELS else 0.0

    def is_slow(self, row: int) -> bool:
        """Whether, at some age, clearly less of this class is known than of another."""
        labels = self.total(row)
        for j in range(len(self.ages) if labels >= _COMPARED_LABELS else 0):
            known = self.tmp_known[row, j]
            error = math.sqrt((max(known * (1.0 - known), 0.0) + 1.0 / labels) / labels)
            for other in range(len(self.labels)):
                ahead = (
                    known + _STANDARD_ERRORS * error < _TOLERATED_SHARE * self.tmp_known[other, j]
                )
                if ahead and self.total(other) >= _COMPARED_LABELS:
                    return True
        return False

    def hold_back_for(self, slow: Floats) -> None:
        for row in range(len(self.labels)):
            for j in range(len(self.ages)):
                if slow[j] == 0.0:
                    self.shares[row, j] = 0.0
                elif slow[j] < self.shares[row, j] * self.tmp_known[row, j]:
                    self.shares[row, j] = slow[j] / self.tmp_known[row, j]

    def share_out_silence(self) -> None:
        known, shares = self.tmp_known[self.default], self.shares[self.default]
        last_share, last_age = 0.0, 0
        for j in range(len(self.ages)):
            overdue = last_share > 0.5 and j - last_age >= _MOST_AGES_SKIPPED
            shares[j] = known[j] if overdue or known[j] - last_share >= _LEAST_SHARE else 0.0
            if shares[j]:
                last_share, last_age = known[j], j

    def quantile(self, row: int, level: float) -> float:
        """The age by which this share of a class's labels has come. NaN if too few have."""
        known, age, share = self.tmp_known[row], 0.0, 0.0
        for j in range(len(self.ages)):
            if known[j] >= level:
                return age + (self.ages[j] - age) * (level - share) / (known[j] - share)
            age, share = self.ages[j], known[j]
        return math.nan

    def arrays(self) -> dict[str, np.ndarray]:
        """All that is stored."""
        return {name: getattr(self, name) for name in self._fields[3:]}
