"""The state of a booster: a bank of members, and a rule that weights examples and votes."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.loop import has_capacity
from streamboost.core.state import stored_as
from streamboost.core.vectors import normalize, softmax
from streamboost.learners.base import Bank

_MIN_SHARPNESS, _MAX_SHARPNESS = 0.1, 200.0


class BoostingRule(Protocol):
    """A boosting algorithm. `votes` holds every member's vote on the event, as in `Bank`."""

    def combine(self, votes: Floats, out: Floats) -> None:
        """Write a non-negative score for each class."""

    def boost(self, bank: Bank, x: Floats, y: int, w: float, votes: Floats) -> None:
        """Teach the members, each with the weight that it should feel."""


@kernel
def weighted_sum(votes: Floats, weights: Floats, out: Floats) -> None:
    for k in range(len(out)):
        total = 0.0
        for m in range(len(weights)):
            total += weights[m] * votes[k, m]
        out[k] = total


@compiled
@stored_as(log_sharpness="sharpness", sum_squared_gradients="sharpness")
class Ensemble(NamedTuple):
    """Shares of a vote are poor probabilities, so they pass through a softmax whose sharpness is
    learned by descent on the log loss. That never changes which class wins."""

    rule: BoostingRule
    bank: Bank
    log_sharpness: Floats  # (1,)
    sum_squared_gradients: Floats  # (1,): sets the step
    tmp_votes: Floats  # (classes, members)
    tmp_shares: Floats  # (classes,)
    tmp_p: Floats  # (classes,)

    @classmethod
    def blank(cls, rule: BoostingRule, bank: Bank, members: int, k: int) -> "Ensemble":
        scratch = np.zeros((k, members)), np.zeros(k), np.zeros(k)
        return cls(rule, bank, np.ones(1), np.ones(1), *scratch)

    def has_capacity(self) -> bool:
        return has_capacity(self.bank)

    def forward(self, x: Floats) -> None:
        self.bank.poll(x, self.tmp_votes)
        self.rule.combine(self.tmp_votes, self.tmp_shares)
        normalize(self.tmp_shares)
        sharpness = math.exp(self.log_sharpness[0])
        for k in range(len(self.tmp_p)):
            self.tmp_p[k] = sharpness * self.tmp_shares[k]
        softmax(self.tmp_p)

    def predict(self, x: Floats, out: Floats) -> None:
        for k in range(len(out)):
            out[k] = self.tmp_p[k]

    def learn(self, x: Floats, y: int, w: float) -> None:
        self.calibrate(y, w)
        self.rule.boost(self.bank, x, y, w, self.tmp_votes)
        self.bank.finish(x, y, w)

    def calibrate(self, y: int, w: float) -> None:
        gradient = -self.tmp_shares[y]
        for k in range(len(self.tmp_p)):
            gradient += self.tmp_p[k] * self.tmp_shares[k]
        gradient *= w * math.exp(self.log_sharpness[0])
        # The sum forgets, so that the step never dies out.
        squares = 0.9999 * self.sum_squared_gradients[0] + gradient * gradient + 1e-4
        self.sum_squared_gradients[0] = squares
        moved = self.log_sharpness[0] - 0.5 * gradient / math.sqrt(squares)
        self.log_sharpness[0] = min(max(moved, math.log(_MIN_SHARPNESS)), math.log(_MAX_SHARPNESS))
