"""Oza and Russell's online AdaBoost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.boosters.base import Booster
from streamboost.boosters.ensemble import BoostingRule
from streamboost.core import rng
from streamboost.core.jit import Floats, compiled
from streamboost.core.labels import MAX_WEIGHT, MIN_WEIGHT
from streamboost.core.vectors import argmax, fill
from streamboost.learners.base import Bank

# Each member starts as if it had seen this much weight and done no better than chance. Late members
# see little, and would otherwise get a loud vote, or starve those after them, for one lucky guess.
_PRIOR = 6.0


@compiled
class OzaRule(NamedTuple):
    correct: Floats  # (members,): the weight that each got right
    wrong: Floats  # (members,)
    rng: rng.Rng

    def record(self, m: int, classes: int) -> tuple[float, float]:
        """Member `m`'s weight right and wrong, with the prior."""
        chance = _PRIOR / classes
        return self.correct[m] + chance, self.wrong[m] + (_PRIOR - chance)

    def combine(self, votes: Floats, out: Floats) -> None:
        fill(out, 0.0)
        classes = max(len(out), 2)
        for m in range(votes.shape[1]):
            correct, wrong = self.record(m, classes)
            odds = (classes - 1) * correct / wrong
            if odds > 1.0:
                out[argmax(votes[:, m])] += math.log(odds)

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        classes = max(len(votes), 2)
        for m in range(votes.shape[1]):
            repeats = rng.poisson(self.rng, w)
            if repeats > 0.0 and bank.teach(m, x, y, repeats):
                bank.vote(m, x, votes)
            right = argmax(votes[:, m]) == y
            (self.correct if right else self.wrong)[m] += w
            correct, wrong = self.record(m, classes)
            w *= (correct + wrong) / classes * (1.0 / correct if right else (classes - 1) / wrong)
            w = min(max(w, MIN_WEIGHT), MAX_WEIGHT)


@dataclass(eq=False)
class OzaBoost(Booster):
    """Online AdaBoost, for more than two classes by the rules of SAMME.

    Each member learns an example a Poisson-distributed number of times. The mean rises after a
    member that gets the example wrong, and falls after one that gets it right. A member's vote
    grows with its weighted accuracy, and is nothing at or below chance.

    Parameters
    ----------
    model
        The weak learner: one of `streamboost.learners`, or, on a slower path, any River classifier.
    n_models
        The number of members.
    seed
        Makes a run repeatable.
    drift
        When the error rises and stays up, train a new ensemble and switch to it if it does better.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OzaBoost(learners.Perceptron(), n_models=10, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 86.07%

    References
    ----------
    Oza and Russell, Online Bagging and Boosting, 2001.
    """

    def _rule(self, k: int) -> BoostingRule:
        return OzaRule(np.zeros(self.n_models), np.zeros(self.n_models), rng.seeded(self._entropy))
