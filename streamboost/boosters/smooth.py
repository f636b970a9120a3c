"""Chen, Lin and Lu's online SmoothBoost, with its three ways of weighting members."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from streamboost.boosters.base import Booster
from streamboost.boosters.ensemble import BoostingRule, weighted_sum
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.labels import MIN_WEIGHT
from streamboost.core.params import Fraction
from streamboost.core.vectors import argmax, fill, normalize, rival
from streamboost.learners.base import Bank

# An expert's weight stays above this, so that it can come back after a drift.
MIN_EXPERT_WEIGHT = 1e-12


@compiled
class SmoothRule(NamedTuple):
    """The weights of examples, which all three share, and the uniform vote."""

    gamma: float
    theta: float

    def combine(self, votes: Floats, out: Floats) -> None:
        for k in range(len(out)):
            total = 0.0
            for m in range(votes.shape[1]):
                total += votes[k, m]
            out[k] = total

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        decay = 0.5 * math.log1p(-self.gamma)
        z = 0.0
        for m in range(votes.shape[1]):
            weight = w * math.exp(decay * z) if z > 0.0 else w
            if weight >= MIN_WEIGHT:
                bank.teach(m, x, y, weight)
            z += votes[y, m] - votes[rival(votes[:, m], y), m] - self.theta


@kernel
def project_onto_simplex(values: Floats) -> None:
    """The nearest point with no negative value and a sum of 1, by Michelot's method (1986)."""
    shift, kept = -math.inf, len(values) + 1
    while True:
        total, count = 0.0, 0
        for m in range(len(values)):
            if values[m] > shift:
                total += values[m]
                count += 1
        if not 0 < count < kept:
            break
        shift, kept = (total - 1.0) / count, count
    for m in range(len(values)):
        values[m] = max(values[m] - shift, 0.0)


@compiled
class ConvexRule(NamedTuple):
    smooth: SmoothRule
    alpha: Floats  # (members,)
    steps: Floats  # (1,)
    tmp_scores: Floats  # (classes,)

    def combine(self, votes: Floats, out: Floats) -> None:
        weighted_sum(votes, self.alpha, out)

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        scores = self.tmp_scores
        self.combine(votes, scores)
        other = rival(scores, y)
        self.steps[0] += w
        if scores[y] - scores[other] < self.smooth.theta:
            step = min(w / math.sqrt(self.steps[0]), 1.0)
            for m in range(len(self.alpha)):
                self.alpha[m] += step * (votes[y, m] - votes[other, m])
            project_onto_simplex(self.alpha)
        self.smooth.boost(bank, x, y, w, votes)


@compiled
class ExpertRule(NamedTuple):
    smooth: SmoothRule
    beta: float
    weights: Floats  # (members,): expert i is the vote of the members up to i
    tmp_scores: Floats  # (classes,)

    def next_expert(self, m: int, votes: Floats) -> int:
        """The choice of expert `m`. Experts must be asked in order."""
        for k in range(len(votes)):
            self.tmp_scores[k] = votes[k, m] + (self.tmp_scores[k] if m else 0.0)
        return argmax(self.tmp_scores)

    def combine(self, votes: Floats, out: Floats) -> None:
        fill(out, 0.0)
        for m in range(len(self.weights)):
            out[self.next_expert(m, votes)] += self.weights[m]

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        penalty = max(self.beta**w, MIN_EXPERT_WEIGHT)
        for m in range(len(self.weights)):
            self.weights[m] = max(self.weights[m], MIN_EXPERT_WEIGHT)
            if self.next_expert(m, votes) != y:
                self.weights[m] *= penalty
        normalize(self.weights)
        self.smooth.boost(bank, x, y, w, votes)


@dataclass(eq=False)
class OSBoost(Booster):
    """Online SmoothBoost with a uniform vote.

    An example's weight falls smoothly as the members before have earned more margin on it, and
    never exceeds the weight that it came with, which makes the booster tolerant of label noise.

    Parameters
    ----------
    model
        The weak learner: one of `streamboost.learners`, or, on a slower path, any River classifier.
    n_models
        The number of members.
    seed
        Makes a run repeatable.
    gamma
        The advantage over chance that members are assumed to have.
    drift
        When the error rises and stays up, train a new ensemble and switch to it if it does better.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OSBoost(learners.GaussianNB(), n_models=10, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89.11%

    References
    ----------
    Chen, Lin and Lu, An Online Boosting Algorithm with Theoretical Justifications, 2012.
    """

    gamma: Annotated[float, Meta(gt=0, lt=0.5)] = 0.1

    def _smooth(self) -> SmoothRule:
        return SmoothRule(self.gamma, self.gamma / (2.0 + self.gamma))

    def _rule(self, k: int) -> BoostingRule:
        return self._smooth()


@dataclass(eq=False)
class OSBoostOCP(OSBoost):
    """`OSBoost` whose members' voting weights are learned by online convex programming.

    The weights take a step of 1/√t on the hinge loss of the ensemble's margin, and are projected
    back onto the simplex. The parameters are those of `OSBoost`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OSBoostOCP(learners.Perceptron(), n_models=10, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 87.83%
    """

    def _rule(self, k: int) -> BoostingRule:
        alpha = np.full(self.n_models, 1.0 / self.n_models)
        return ConvexRule(self._smooth(), alpha, np.zeros(1), np.zeros(k))


@dataclass(eq=False)
class OSBoostEXP(OSBoost):
    """`OSBoost` that learns how many of its members to use.

    Expert i votes with the first i members, and the weighted majority of the experts decides.

    Parameters
    ----------
    beta
        What an expert's weight is multiplied by when it is wrong. The others are as in `OSBoost`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OSBoostEXP(learners.Perceptron(), n_models=10, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 87.59%
    """

    beta: Fraction = 0.5

    def _rule(self, k: int) -> BoostingRule:
        weights = np.full(self.n_models, 1.0 / self.n_models)
        return ExpertRule(self._smooth(), self.beta, weights, np.zeros(k))
