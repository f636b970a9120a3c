"""Beygelzimer, Kale and Luo's online boost-by-majority."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from streamboost.boosters.ensemble import BoostingRule, weighted_sum
from streamboost.boosters.sampling import Sampler, SamplingBooster
from streamboost.core.jit import Floats, compiled
from streamboost.core.vectors import fill
from streamboost.learners.base import Bank

_MAX_EXPONENT = 50.0


@compiled
class MajorityRule(NamedTuple):
    sampler: Sampler
    gamma: float
    tmp_ones: Floats  # (members,)
    tmp_scores: Floats  # (classes,): the votes of the members so far

    def combine(self, votes: Floats, out: Floats) -> None:
        weighted_sum(votes, self.tmp_ones, out)

    def difficulty(self, m: int, y: int) -> float:
        """The chance that member `m`'s vote decides between `y` and another class, over the most
        that it can be. Later members are taken to be right with the edge `gamma` and else to vote
        at random, and their sum to be normal: its exact law costs a table for each class count."""
        scores, gamma, later = self.tmp_scores, self.gamma, len(self.tmp_ones) - m - 1
        if len(scores) == 1:
            return 1.0
        variance = (later + 1) * (1.0 - gamma) * (2.0 / len(scores) + gamma)
        nearest, total = max(gamma * later - m, 0.0), 0.0
        for k in range(len(scores)):
            if k != y:
                lead = scores[y] - scores[k] + gamma * later
                exponent = (lead * lead - nearest * nearest) / (2.0 * variance)
                total += math.exp(-min(exponent, _MAX_EXPONENT))
        return total

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        fill(self.tmp_scores, 0.0)
        for m in range(votes.shape[1]):
            threshold = self.sampler.threshold()
            if threshold < 1.0 and threshold < self.difficulty(m, y):
                bank.teach(m, x, y, w * self.sampler.weight)
            for k in range(len(votes)):
                self.tmp_scores[k] += votes[k, m]


@dataclass(eq=False)
class OnlineBBM(SamplingBooster):
    """Online boost-by-majority: each member learns the examples that its vote might decide.

    All members have an equal vote. An example is passed over once the members before have settled
    it, rightly or wrongly.

    Parameters
    ----------
    model
        The weak learner: one of `streamboost.learners`, or, on a slower path, any River classifier.
    n_models
        The number of members.
    seed
        Makes a run repeatable.
    sample_rate
        The chance that a member learns one of the hardest examples. The paper has 1.
    sample_weight
        What an example's weight is multiplied by when a member learns it. The paper has 1.
    gamma
        The advantage over chance that members are assumed to have.
    drift
        When the error rises and stays up, train a new ensemble and switch to it if it does better.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OnlineBBM(learners.GaussianNB(), n_models=20, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 90.23%

    References
    ----------
    Beygelzimer, Kale and Luo, Optimal and Adaptive Algorithms for Online Boosting, 2015.
    Jung, Goetz and Tewari, Online Multiclass Boosting, 2017.
    """

    gamma: Annotated[float, Meta(gt=0, lt=0.5)] = 0.03

    def _rule(self, k: int) -> BoostingRule:
        return MajorityRule(self._sampler(), self.gamma, np.ones(self.n_models), np.zeros(k))
