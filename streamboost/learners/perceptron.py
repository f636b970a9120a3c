"""The multi-class perceptron."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core import rng
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.params import NonNegative, Positive
from streamboost.core.scaler import Scaler
from streamboost.core.vectors import rival
from streamboost.learners.base import Bank, Learner, Shape

_SPREAD = 1.0


@kernel
def _closeness(gap: float) -> float:
    """Falls from 1 much like exp(-gap), but vectorises."""
    root = 1.0 / (1.0 + 0.5 * gap)
    return root * root


@compiled
class PerceptronBank(NamedTuple):
    scaler: Scaler
    weights: Floats  # (classes, 1 + features, members); the bias comes first
    rate: float
    margin: float
    tmp_scores: Floats  # (classes, members)
    tmp_top: Floats  # (members,)
    tmp_total: Floats  # (members,)
    tmp_norm: Floats  # (1,): the squared length of the input, with its constant 1

    def poll(self, x: Floats, votes: Floats) -> None:
        self.scaler.standardize(x)
        z, scores = self.scaler.tmp_z, self.tmp_scores
        self.tmp_norm[0] = 1.0
        for j in range(len(z)):
            self.tmp_norm[0] += z[j] * z[j]
        for k in range(len(scores)):
            for m in range(scores.shape[1]):
                scores[k, m] = self.weights[k, 0, m]
            for j in range(len(z)):
                value = z[j]
                for m in range(scores.shape[1]):
                    scores[k, m] += self.weights[k, j + 1, m] * value
        self.squash(0, scores.shape[1], votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        self.squash(m, m + 1, votes)

    def squash(self, first: int, end: int, votes: Floats) -> None:
        """Turn the scores of a range of members into probabilities."""
        scores, top, total = self.tmp_scores, self.tmp_top, self.tmp_total
        members = range(np.uint64(first), np.uint64(end))  # unsigned: no wrap-around to check
        for m in members:
            top[m], total[m] = scores[0, m], 0.0
        for k in range(1, len(scores)):
            for m in members:
                top[m] = max(top[m], scores[k, m])
        for k in range(len(scores)):
            for m in members:
                votes[k, m] = _closeness(top[m] - scores[k, m])
                total[m] += votes[k, m]
        for k in range(len(scores)):
            for m in members:
                votes[k, m] /= total[m]

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        scores, z = self.tmp_scores, self.scaler.tmp_z
        other = rival(scores[:, m], y)
        shortfall = self.margin - (scores[y, m] - scores[other, m])
        if other == y or shortfall < 0.0:
            return False
        # A weight stands for repeats of the example, and those stop once it is right.
        repeats = w
        if w > 1.0:
            repeats = min(w, math.floor(shortfall / (2.0 * self.rate * self.tmp_norm[0])) + 1.0)
        step = self.rate * repeats
        self.weights[y, 0, m] += step
        self.weights[other, 0, m] -= step
        for j in range(len(z)):
            self.weights[y, j + 1, m] += step * z[j]
            self.weights[other, j + 1, m] -= step * z[j]
        scores[y, m] += step * self.tmp_norm[0]
        scores[other, m] -= step * self.tmp_norm[0]
        return True

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.scaler.update(x, w)


@dataclass(eq=False)
class Perceptron(Learner):
    """Rosenblatt's perceptron with a margin, on standardised features.

    When the true class does not lead the best other one by `margin`, its weights move toward the
    example and the other's move away. Under a booster, all members but the first start from random
    weights: from zero they would stay copies of each other.

    Parameters
    ----------
    learning_rate
        The size of a step.
    margin
        The lead at which an example no longer teaches. 0 is the classic rule.

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.Perceptron()
    >>> for amount, label in [(12, "fine"), (900, "fraud"), (20, "fine"), (700, "fraud")]:
    ...     model.learn_one({"amount": amount}, label)
    >>> model.predict_one({"amount": 800})
    'fraud'
    """

    learning_rate: Positive = 0.1
    margin: NonNegative = 1.0

    def _bank(self, shape: Shape) -> Bank:
        m, d, k = shape.members, shape.features, shape.classes
        weights = (2.0 * rng.table(shape.seed, k, 1 + d, m) - 1.0) * _SPREAD * self.learning_rate
        weights[:, :, 0] = 0.0
        scratch = np.zeros((k, m)), np.zeros(m), np.zeros(m), np.zeros(1)
        return PerceptronBank(Scaler.blank(d), weights, self.learning_rate, self.margin, *scratch)
