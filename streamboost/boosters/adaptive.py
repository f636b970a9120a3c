"""Beygelzimer, Kale and Luo's AdaBoost.OL, with the loss of Jung et al.'s AdaBoost.OLM."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.boosters.ensemble import BoostingRule
from streamboost.boosters.sampling import Sampler, SamplingBooster
from streamboost.boosters.smooth import MIN_EXPERT_WEIGHT
from streamboost.core.jit import Floats, compiled
from streamboost.core.params import Fraction, Positive
from streamboost.core.vectors import argmax, fill, normalize
from streamboost.learners.base import Bank

_FIRST_ALPHA, _MAX_ALPHA = 0.2, 2.0
_MAX_MARGIN = 50.0


@compiled
class AdaptiveRule(NamedTuple):
    """The loss of scores s is the sum of log(1 + exp(s[k] - s[y])) over the wrong classes k."""

    sampler: Sampler
    rate: float
    beta: float
    alpha: Floats  # (members,): what each one's vote is multiplied by
    experts: Floats  # (members,): the weight of the vote of the members up to each
    steps: Floats  # (1,)
    tmp_scores: Floats  # (classes,)

    def add_vote(self, m: int, votes: Floats) -> int:
        """Add member `m` to the scores, and return the class that now leads."""
        for k in range(len(votes)):
            self.tmp_scores[k] += self.alpha[m] * votes[k, m]
        return argmax(self.tmp_scores)

    def combine(self, votes: Floats, out: Floats) -> None:
        fill(out, 0.0)
        fill(self.tmp_scores, 0.0)
        for m in range(len(self.experts)):
            out[self.add_vote(m, votes)] += self.experts[m]

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        scores, rivals = self.tmp_scores, max(len(votes) - 1, 1)
        self.steps[0] += w
        step = self.rate * min(w / math.sqrt(self.steps[0]), 1.0) / rivals
        penalty = max(self.beta**w, MIN_EXPERT_WEIGHT)
        fill(scores, 0.0)
        difficulty = 0.5 * rivals  # minus the slope of the loss in the true class's score
        for m in range(len(self.experts)):
            if self.sampler.threshold() < min(difficulty, 1.0):
                bank.teach(m, x, y, w * self.sampler.weight)
            factor = 1.0 if self.add_vote(m, votes) == y else penalty
            self.experts[m] = factor * max(self.experts[m], MIN_EXPERT_WEIGHT)
            if len(scores) == 1:
                continue
            difficulty = descent = 0.0
            for k in range(len(scores)):
                if k != y:
                    slope = 1.0 / (1.0 + math.exp(min(scores[y] - scores[k], _MAX_MARGIN)))
                    difficulty += slope
                    descent += slope * (votes[y, m] - votes[k, m])
            self.alpha[m] = min(max(self.alpha[m] + step * descent, -_MAX_ALPHA), _MAX_ALPHA)
        normalize(self.experts)


@dataclass(eq=False)
class AdaBoostOL(SamplingBooster):
    """Online boosting on the logistic loss, which assumes nothing about how good its members are.

    A member learns an example with a chance that follows the slope of the loss of the members
    before it, and its say descends that loss. Expert i votes with the first i members, and the
    weighted majority of the experts decides.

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
    learning_rate
        The step of each member's say is this over √t. The paper has 4.
    beta
        What an expert's weight is multiplied by when it is wrong. The paper has 1/e.
    drift
        When the error rises and stays up, train a new ensemble and switch to it if it does better.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.AdaBoostOL(learners.GaussianNB(), n_models=20, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89.51%

    References
    ----------
    Beygelzimer, Kale and Luo, Optimal and Adaptive Algorithms for Online Boosting, 2015.
    Jung, Goetz and Tewari, Online Multiclass Boosting, 2017.
    """

    sample_weight: Positive = 8.0
    learning_rate: Positive = 0.08
    beta: Fraction = 0.9

    def _rule(self, k: int) -> BoostingRule:
        n = self.n_models
        learned = np.full(n, _FIRST_ALPHA), np.full(n, 1.0 / n), np.zeros(1)
        return AdaptiveRule(self._sampler(), self.learning_rate, self.beta, *learned, np.zeros(k))
