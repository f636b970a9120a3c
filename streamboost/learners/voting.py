"""FilterBoost's kind of weak learner, h(x) = v·φ(x): one scalar φ, and a vote for each class."""

import abc
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.rng import Rng
from streamboost.core.scaler import Scaler
from streamboost.core.vectors import fill, softmax
from streamboost.learners.base import Bank, Learner, Shape, cast_vote

# Under the other boosters a member chooses anew after each of its first examples, and from then
# on once in this many.
_CHOOSE_EVERY = 16


class Members(Protocol):
    """FilterBoost's frozen learners, and one more φ on trial: the candidate."""

    def add_scores(self, x: Floats, scaler: Scaler, scores: Floats) -> None:
        """Add the members' weighted votes."""

    def side(self, x: Floats, scaler: Scaler) -> float:
        """The candidate's φ: 1, -1, or 0 where it abstains."""

    def admit(self, votes: Floats, scaler: Scaler) -> None:
        """Make the candidate a member, at the cost of the least useful one if they are full."""


class Trainer(Protocol):
    """Some learners in training. `scaler` has always standardised the present example."""

    def prepare(self, x: Floats, scaler: Scaler) -> None:
        """Do the work that all learners share, once for an example that will be learned."""

    def update(self, m: int, x: Floats, scaler: Scaler, signed: Floats) -> None:
        """Teach learner `m`. `signed` is w·y: each class's weight, negative for wrong classes."""

    def choose(self, m: int) -> float:
        """Settle on the best φ so far, and return its edge before dividing by the total weight."""

    def judge(self, m: int, x: Floats, scaler: Scaler, out: Floats) -> None:
        """Write v·φ(x) for the last choice."""

    def freeze(self, m: int, scaler: Scaler, members: Members, votes: Floats) -> None:
        """Make the last choice the candidate of `members`, and write the signs of its votes."""

    def restart(self, m: int, random: Rng) -> None:
        """Forget everything, for a new round."""


@kernel
def sign(value: float) -> float:
    return (1.0 if value > 0.0 else 0.0) - (1.0 if value < 0.0 else 0.0)


@kernel
def total_weight(signed: Floats) -> float:
    total = 0.0
    for k in range(len(signed)):
        total += abs(signed[k])
    return total


@compiled
class VotingBank(NamedTuple):
    """A `Trainer` as the `Bank` of the other boosters, which give an example a single weight.

    Half of it goes to the true class and the other classes share the rest, as in AdaBoost.MH.
    """

    scaler: Scaler
    trainer: Trainer
    examples: Ints  # (members,)
    tmp_prepared: Ints  # (1,)
    tmp_classes: Floats  # (classes,)

    def poll(self, x: Floats, votes: Floats) -> None:
        self.scaler.standardize(x)
        self.tmp_prepared[0] = False
        for m in range(votes.shape[1]):
            self.vote(m, x, votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        self.trainer.judge(m, x, self.scaler, self.tmp_classes)
        softmax(self.tmp_classes)
        cast_vote(self.tmp_classes, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        if not self.tmp_prepared[0]:
            self.trainer.prepare(x, self.scaler)
            self.tmp_prepared[0] = True
        signed = self.tmp_classes
        fill(signed, -0.5 * w / max(len(signed) - 1, 1))
        signed[y] = 0.5 * w
        self.trainer.update(m, x, self.scaler, signed)
        self.examples[m] += 1
        if self.examples[m] < 4 * _CHOOSE_EVERY or self.examples[m] % _CHOOSE_EVERY == 0:
            self.trainer.choose(m)
        return True

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.scaler.update(x, w)


@dataclass(eq=False)
class VotingLearner(Learner):
    """A weak learner for `FilterBoost`, which also runs alone and under the other boosters."""

    @abc.abstractmethod
    def _trainer(self, shape: Shape) -> Trainer:
        """Blank learners in training."""

    @abc.abstractmethod
    def _members(self, shape: Shape) -> Members:
        """No frozen learners yet, and arrays for `shape.members` of them."""

    def _bank(self, shape: Shape) -> Bank:
        return VotingBank(
            Scaler.blank(shape.features),
            self._trainer(shape),
            np.zeros(shape.members, np.int64),
            np.zeros(1, np.int64),
            np.zeros(shape.classes),
        )


def blank_trainer(learner: VotingLearner, shape: Shape) -> Trainer:
    return learner._trainer(shape)


def blank_members(learner: VotingLearner, shape: Shape) -> Members:
    return learner._members(shape)
