"""What a weak learner offers a booster, and how it runs on its own."""

import abc
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from streamboost.core.classifier import Classifier
from streamboost.core.formats import Format
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.core.loop import has_capacity
from streamboost.core.scaler import GUARDED_SCALERS
from streamboost.core.state import State


class Bank(Protocol):
    """All the members of an ensemble, as one state.

    `votes` has shape (classes, members), so that loops over members vectorise. A member's column
    holds its probabilities. Like a state, a bank may have `has_capacity` and `check`.
    """

    def poll(self, x: Floats, votes: Floats) -> None:
        """Begin an event: do the work that members share, and write every member's vote."""

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        """Let member `m` learn the event, once at most. Returns whether its vote may now differ."""

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        """Write member `m`'s vote on the event again."""

    def finish(self, x: Floats, y: int, w: float) -> None:
        """End an event that was learned: update what members share."""


@kernel
def cast_vote(probabilities: Floats, m: int, votes: Floats) -> None:
    for k in range(len(probabilities)):
        votes[k, m] = probabilities[k]


@compiled
class Alone(NamedTuple):
    """A bank of one member as a classifier's state."""

    bank: Bank
    tmp_votes: Floats

    def has_capacity(self) -> bool:
        return has_capacity(self.bank)

    def forward(self, x: Floats) -> None:
        self.bank.poll(x, self.tmp_votes)

    def predict(self, x: Floats, out: Floats) -> None:
        for k in range(len(out)):
            out[k] = self.tmp_votes[k, 0]

    def learn(self, x: Floats, y: int, w: float) -> None:
        self.bank.teach(0, x, y, w)
        self.bank.finish(x, y, w)


class Shape(NamedTuple):
    """What a bank is built for. `size_factor` is as in `Classifier._fresh`."""

    members: int
    features: int
    classes: int
    size_factor: int
    seed: int


@dataclass(eq=False)
class Learner(Classifier):
    """A classifier that boosters can run in compiled code.

    Under a booster it is only a description: the booster's seed and limits apply.
    """

    _format = Format(GUARDED_SCALERS)
    _spare_features = True

    @abc.abstractmethod
    def _bank(self, shape: Shape) -> Bank:
        """A blank bank whose members differ from each other, if this learner can."""

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        return Alone(self._bank(Shape(1, d, k, size_factor, self._entropy)), np.zeros((k, 1)))


def blank_bank(learner: Learner, shape: Shape) -> Bank:
    """The members of a booster over `learner`, before they have learned anything."""
    return learner._bank(shape)
