"""Gaussian naive Bayes, as a learner and as the leaves of Hoeffding trees."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, compiled
from streamboost.core.params import Positive
from streamboost.core.scaler import Z_LIMIT, Scaler, add_to_moments
from streamboost.core.vectors import exponentiate, fill, normalize
from streamboost.learners.base import Bank, Learner, Shape, cast_vote

# The last axis of `Gaussians.cells`. The last two follow from the others, and are kept so that
# predicting needs neither a division nor a logarithm.
WEIGHT, MEAN, SQUARES, CURVATURE, LOG_HEIGHT = range(5)
_MIN_VARIANCE = 1e-200
_CLASS_PRIOR = 1e-3
# Added to every variance of a feature that has only been 0 or 1, as categories are. Otherwise a
# class would gain without bound from each rare category that it happens never to have shown.
_BINARY_VARIANCE = 0.1
# A class this many times as wide as a feature that has restarted had its share of wild values.
_SPOILT = 10.0


@compiled
class Gaussians(NamedTuple):
    """Naive Bayes models in numbered slots, with one normal distribution a class and feature.

    Each variance is shrunk toward the feature's variance over all events, as if `smoothing`
    examples had shown that. A class that has not shown a feature uses the overall distribution.
    """

    scaler: Scaler
    continuous: Flags  # (features,): whether it has been anything but 0 or 1
    counts: Floats  # (slots, classes)
    cells: Floats  # (slots, classes, features, 5)
    smoothing: float
    tmp_x: Floats  # (features,): the event, NaN where a feature tells nothing
    tmp_wild: Flags  # (features,): whether the value is beyond any tail that the feature has
    tmp_variance: Floats  # (features,): overall, with the event
    tmp_padding: Floats  # (features,): _BINARY_VARIANCE or 0
    tmp_overall: Floats  # (features,): the event's log density under the overall distribution
    tmp_p: Floats  # (classes,)

    @classmethod
    def blank(cls, slots: int, d: int, k: int, smoothing: float) -> "Gaussians":
        shared = Scaler.blank(d), np.zeros(d, bool)
        own = np.zeros((slots, k)), np.zeros((slots, k, d, 5))
        x, variance, padding, overall = (np.zeros(d) for _ in range(4))
        wild = np.zeros(d, bool)
        return cls(*shared, *own, smoothing, x, wild, variance, padding, overall, np.zeros(k))

    def narrow(self, d: int) -> "Gaussians":
        return self._replace(tmp_x=self.tmp_x[:d])

    @staticmethod
    def slot_bytes(d: int, k: int) -> int:
        return 8 * k * (1 + 5 * d)

    def prepare(self, x: Floats) -> None:
        scaler = self.scaler
        for j in range(len(x)):
            self.tmp_x[j] = x[j]
            if math.isnan(x[j]):
                continue
            clipped = scaler.clip_outlier(j, x[j])
            self.tmp_wild[j] = (clipped != x[j] and scaler.is_light(j)) or scaler.is_wild(j, x[j])
            self.tmp_x[j] = x[j] if self.tmp_wild[j] else clipped
            gap = clipped - scaler.mean[j] if scaler.weight[j] > 0.0 else 0.0
            variance = scaler.deviation[j] ** 2 + gap * gap / (1.0 + scaler.weight[j])
            self.tmp_variance[j] = variance
            binary = not self.continuous[j] and (x[j] == 0.0 or x[j] == 1.0)
            self.tmp_padding[j] = _BINARY_VARIANCE if binary else 0.0
            variance += self.tmp_padding[j]
            self.tmp_overall[j] = 0.0
            if variance > _MIN_VARIANCE:
                self.tmp_overall[j] = -0.5 * (gap * gap / variance + math.log(variance))

    def posterior(self, slot: int) -> None:
        """Write the slot's probabilities for the event to `tmp_p`."""
        x, p = self.tmp_x, self.tmp_p
        for k in range(len(p)):
            cells = self.cells[slot, k]
            score = 0.0
            for j in range(len(x)):
                if math.isnan(x[j]):
                    continue
                if cells[j, CURVATURE] > 0.0:
                    gap = x[j] - cells[j, MEAN]
                    score += cells[j, LOG_HEIGHT] - cells[j, CURVATURE] * gap * gap
                else:
                    score += self.tmp_overall[j]
            p[k] = score
        exponentiate(p)
        for k in range(len(p)):
            p[k] *= self.counts[slot, k] + _CLASS_PRIOR
        normalize(p)

    def add(self, slot: int, y: int, w: float) -> None:
        """Count the event in the slot."""
        self.counts[slot, y] += w
        x, cells = self.tmp_x, self.cells[slot, y]
        for j in range(len(x)):
            if math.isnan(x[j]):
                continue
            gap, weight = x[j] - cells[j, MEAN], w
            if self.tmp_wild[j]:
                gap, weight = self.tamed_gap(cells[j], j), w / (1.0 + self.scaler.strays(j))
            cells[j, WEIGHT], cells[j, MEAN], cells[j, SQUARES] = add_to_moments(
                cells[j, WEIGHT], cells[j, MEAN], cells[j, SQUARES], gap, weight
            )
            total = cells[j, WEIGHT] + self.smoothing
            spread = cells[j, SQUARES] + self.smoothing * self.tmp_variance[j]
            spread += total * self.tmp_padding[j]
            if spread > _MIN_VARIANCE:
                precision = total / spread
                cells[j, CURVATURE] = 0.5 * precision
                cells[j, LOG_HEIGHT] = 0.5 * math.log(precision)

    def tamed_gap(self, cell: Floats, j: int) -> float:
        """A wild value's distance from the cell's mean, as if it were only a few deviations off.

        A class that often has such values then grows the widest, and so gets them. Each one in a
        burst weighs less than the one before.
        """
        centre, deviation = self.scaler.mean[j], self.scaler.deviation[j]
        if cell[WEIGHT] > 0.0:
            centre, deviation = cell[MEAN], max(deviation, math.sqrt(cell[SQUARES] / cell[WEIGHT]))
        reach = Z_LIMIT * deviation
        return min(max(self.tmp_x[j], centre - reach), centre + reach) - cell[MEAN]

    def finish(self, x: Floats, w: float) -> None:
        self.scaler.update(x, w)
        for j in range(len(x)):
            if not math.isnan(x[j]) and self.tmp_padding[j] == 0.0:
                self.continuous[j] = True
            if self.scaler.tmp_restarted[j]:
                self.forget(j)

    def forget(self, j: int) -> None:
        """Learn a feature anew. A cell that is not spoilt answers until its next example comes."""
        widest = (_SPOILT * self.scaler.deviation[j]) ** 2
        for slot in range(self.cells.shape[0]):
            for k in range(self.cells.shape[1]):
                cell = self.cells[slot, k, j]
                if cell[SQUARES] > widest * cell[WEIGHT]:
                    fill(cell, 0.0)
                cell[WEIGHT] = cell[SQUARES] = 0.0


@compiled
class GaussianBank(NamedTuple):
    models: Gaussians  # one slot a member

    def poll(self, x: Floats, votes: Floats) -> None:
        self.models.prepare(x)
        for m in range(votes.shape[1]):
            self.vote(m, x, votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        self.models.posterior(m)
        cast_vote(self.models.tmp_p, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        self.models.add(m, y, w)
        return True

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.models.finish(x, w)


@dataclass(eq=False)
class GaussianNB(Learner):
    """Naive Bayes with one normal distribution for each class and feature.

    Parameters
    ----------
    smoothing
        Each variance is shrunk toward the feature's overall variance, with the weight of this many
        examples. It keeps a feature that is constant in one class from deciding alone.

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.GaussianNB()
    >>> for height, label in [(20, "cat"), (60, "dog"), (25, "cat"), (55, "dog")]:
    ...     model.learn_one({"height": height}, label)
    >>> model.predict_one({"height": 58})
    'dog'
    """

    smoothing: Positive = 1.0

    def _bank(self, shape: Shape) -> Bank:
        return GaussianBank(
            Gaussians.blank(shape.members, shape.features, shape.classes, self.smoothing)
        )
