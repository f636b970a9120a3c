"""Oza and Russell's online AdaBoost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.boosters.base import Booster
from streamboost.boosters.ensemble import Rule
from streamboost.core import rng
from streamboost.core.jit import Floats, compiled
from streamboost.core.labels import MAX_WEIGHT, MIN_WEIGHT
from streamboost.core.vectors import argmax, fill
from streamboost.learners.base import Bank


@compiled
class OzaRule(NamedTuple):
    correct: Floats  # (members,): the weight that each got right
    wrong: Floats  # (members,)
    rng: rng.Rng

    def combine(self, votes: Floats, out: Floats) -> None:
        fill(out, 0.0)
        others = len(out) - 1
        for m in range(votes.shape[1]):
            odds = others * (self.correct[m] + 1.0) / (self.wrong[m] + 1.0)
            if odds > 1.0:
                out[argmax(votes[:, m])] += math.log(odds)

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        classes = max(len(votes), 2)
        for m in range(votes.shape[1]):
            repeats = rng.poisson(self.rng, w)
            if repeats > 0.0 and bank.teach(m, x, y, repeats):
                bank.vote(m, x, votes)
            if argmax(votes[:, m]) == y:
                self.correct[m] += w
                share = 1.0 / (classes * self.correct[m])
            else:
                self.wrong[m] += w
                share = (classes - 1.0) / (classes * self.wrong[m])
            w = min(max(w * share * (self.correct[m] + self.wrong[m]), MIN_WEIGHT), MAX_WEIGHT)


@dataclass(eq=False)
class OzaBoost(Booster):
    """Online AdaBoost."""

    def _rule(self, k: int) -> Rule:
        return OzaRule(np.zeros(self.n_models), np.zeros(self.n_models), rng.seeded(self._entropy))
