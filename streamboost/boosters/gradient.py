"""Leistner et al.'s online GradientBoost."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from streamboost.boosters.base import Booster
from streamboost.boosters.ensemble import BoostingRule
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.labels import MIN_WEIGHT
from streamboost.core.params import Count, Positive
from streamboost.core.vectors import argmax, fill, rival
from streamboost.learners.base import Bank

Loss = Literal["exponential", "logit", "hinge", "zero_one", "savage"]
_EXPONENTIAL, _LOGIT, _HINGE, _ZERO_ONE, _SAVAGE = range(5)
_MARGIN_LIMIT = 50.0


@kernel
def descent(loss: int, margin: float) -> float:
    """Minus the derivative of a loss, scaled so that it is 1 at the margin 0."""
    if loss == _HINGE:  # max(0, 1 - m)
        return 1.0 if margin < 1.0 else 0.0
    e = math.exp(min(max(margin, -_MARGIN_LIMIT), _MARGIN_LIMIT))
    if loss == _EXPONENTIAL:  # exp(-m)
        return 1.0 / e
    if loss == _LOGIT:  # log(1 + exp(-m))
        return 2.0 / (1.0 + e)
    e *= e
    if loss == _ZERO_ONE:  # its smooth stand-in, 1 - tanh(m)
        return 4.0 * e / (1.0 + e) ** 2
    return 8.0 * e / (1.0 + e) ** 3  # Savage: 1 / (1 + exp(2m))²


@compiled
class GradientRule(NamedTuple):
    errors: Floats  # (selectors, candidates): the weight that each got wrong
    loss: int
    rate: float
    tmp_scores: Floats  # (classes,)

    def selected(self, selector: int) -> int:
        """The member that speaks for a selector."""
        errors, best = self.errors[selector], 0
        for c in range(1, len(errors)):
            if errors[c] < errors[best]:
                best = c
        return selector * len(errors) + best

    def add_vote(self, selector: int, votes: Floats, scores: Floats) -> None:
        m = self.selected(selector)
        for k in range(len(scores)):
            scores[k] += self.rate * votes[k, m]

    def combine(self, votes: Floats, out: Floats) -> None:
        fill(out, 0.0)
        for selector in range(len(self.errors)):
            self.add_vote(selector, votes, out)

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        scores, candidates = self.tmp_scores, self.errors.shape[1]
        fill(scores, 0.0)
        for selector in range(len(self.errors)):
            weight = w * descent(self.loss, scores[y] - scores[rival(scores, y)])
            # Before the errors change: the label must not choose the vote that is judged by it.
            self.add_vote(selector, votes, scores)
            if weight < MIN_WEIGHT:
                continue
            for c in range(candidates):
                m = selector * candidates + c
                if argmax(votes[:, m]) != y:
                    self.errors[selector, c] += weight
                bank.teach(m, x, y, weight)


@dataclass(eq=False)
class OGBoost(Booster):
    """Online GradientBoost: a chain of selectors, each speaking through its best candidate.

    A selector's candidates learn an example with the weight -ℓ′(margin), where the margin is that
    of the selectors before it.

    Parameters
    ----------
    model
        The weak learner: one of `streamboost.learners`, or, on a slower path, any River classifier.
    n_models
        The number of selectors.
    seed
        Makes a run repeatable.
    n_candidates
        Learners in each selector. More than one helps only if the learner is randomised.
    loss
        "exponential", "logit", "hinge", "zero_one" (through 1 - tanh) or "savage". The last two
        are bounded, and give up on examples that look mislabelled.
    learning_rate
        Shrinks each selector's vote.
    drift
        When the error rises and stays up, train a new ensemble and switch to it if it does better.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OGBoost(learners.RandomStump(), n_candidates=5, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89.59%

    References
    ----------
    Leistner, Saffari, Roth and Bischof, On Robustness of On-line Boosting, 2009.
    """

    n_candidates: Count = 1
    loss: Loss = "logit"
    learning_rate: Positive = 0.1

    @property
    def _bank_size(self) -> int:
        return self.n_models * self.n_candidates

    def _rule(self, k: int) -> BoostingRule:
        errors = np.zeros((self.n_models, self.n_candidates))
        return GradientRule(
            errors, get_args(Loss).index(self.loss), self.learning_rate, np.zeros(k)
        )
