"""Widrow and Hoff's Adaline as the scalar φ of a weak learner with a vote for each class."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.params import Positive
from streamboost.core.scaler import Scaler
from streamboost.core.state import require_within
from streamboost.core.vectors import fill
from streamboost.learners.base import Shape
from streamboost.learners.voting import Members, Trainer, VotingLearner, sign, total_weight

# With all weights and votes at zero, the gradient of both would be zero too.
_SPREAD = 0.1
# φ aims at ±1. Alone, a learner that reaches that is right about 98 times in 100.
_CONFIDENCE = 2.0


@kernel
def _linear(plane: Floats, z: Floats) -> float:
    total = plane[0]
    for j in range(len(z)):
        total += plane[j + 1] * z[j]
    return total


@kernel
def _first_weight(uniform: float) -> float:
    return (2.0 * uniform - 1.0) * _SPREAD


@compiled
class FrozenPlanes(NamedTuple):
    """A bounded sum of signs of linear functions, over the standardised features."""

    size: Ints  # (1,)
    planes: Floats  # (1 + features, capacity); the bias comes first
    votes: Floats  # (capacity, classes)
    candidate: Floats  # (1 + features,)
    tmp_sums: Floats  # (capacity,)

    def check(self) -> None:
        require_within("size", self.size, 0, len(self.votes) + 1)

    def narrow(self, d: int) -> "FrozenPlanes":
        return self._replace(candidate=self.candidate[: 1 + d])

    def side(self, x: Floats, scaler: Scaler) -> float:
        return sign(_linear(self.candidate, scaler.tmp_z))

    def add_scores(self, x: Floats, scaler: Scaler, scores: Floats) -> None:
        sums, count = self.tmp_sums, self.size[0]
        for i in range(count):
            sums[i] = self.planes[0, i]
        for j in range(len(x)):
            weights, z = self.planes[j + 1], scaler.tmp_z[j]
            for i in range(count):
                sums[i] += weights[i] * z
        for i in range(count):
            side, votes = sign(sums[i]), self.votes[i]
            for k in range(len(scores)):
                scores[k] += side * votes[k]

    def admit(self, votes: Floats, scaler: Scaler) -> None:
        place = self.size[0]
        if place < len(self.votes):
            self.size[0] += 1
        else:
            place, least = 0, math.inf
            for i in range(len(self.votes)):
                say = total_weight(self.votes[i])
                if say < least:
                    place, least = i, say
        for j in range(len(self.candidate)):
            self.planes[j, place] = self.candidate[j]
        for k in range(len(votes)):
            self.votes[place, k] = votes[k]


@compiled
class AdalineTrainer(NamedTuple):
    """Descends Σ w (y - v·φ)² in φ. A class's vote is the correlation of its label with φ."""

    rate: float
    features: int
    planes: Floats  # (members, 1 + features)
    agreement: Floats  # (members, classes): the sum of w·y·φ
    edges: Floats  # (members,), each example counted before it was learned
    examples: Floats  # (members,)
    weight: Floats  # (members,)

    def narrow(self, d: int) -> "AdalineTrainer":
        return self._replace(features=d)

    def prepare(self, x: Floats, scaler: Scaler) -> None:
        pass

    def vote_scale(self, m: int) -> float:
        """What makes the largest vote ±1, which leaves the scale to φ."""
        largest = 1e-100
        for k in range(self.agreement.shape[1]):
            largest = max(largest, abs(self.agreement[m, k]))
        return 1.0 / largest

    def update(self, m: int, x: Floats, scaler: Scaler, signed: Floats) -> None:
        self.examples[m] += 1.0
        self.weight[m] += total_weight(signed)
        z, plane, scale = scaler.tmp_z, self.planes[m], self.vote_scale(m)
        phi = _linear(plane, z)
        pull = stiffness = 0.0
        for k in range(len(signed)):
            vote = scale * self.agreement[m, k]
            self.edges[m] += signed[k] * sign(vote * phi)
            pull += signed[k] * vote
            stiffness += abs(signed[k]) * vote * vote
            self.agreement[m, k] += signed[k] * min(max(phi, -1.0), 1.0)
        length = 1.0
        for j in range(len(z)):
            length += z[j] * z[j]
        # A step of rate / √n on weights divided by their mean, taken implicitly: whatever the
        # weight, φ does not overshoot this example's target.
        step = self.rate * math.sqrt(self.examples[m]) / self.weight[m]
        move = step * (pull - stiffness * phi) / (1.0 + step * stiffness * length)
        plane[0] += move
        for j in range(len(z)):
            plane[j + 1] += move * z[j]

    def choose(self, m: int) -> float:
        return self.edges[m]

    def judge(self, m: int, x: Floats, scaler: Scaler, out: Floats) -> None:
        factor = _CONFIDENCE * _linear(self.planes[m], scaler.tmp_z) * self.vote_scale(m)
        for k in range(len(out)):
            out[k] = factor * self.agreement[m, k]

    def freeze(self, m: int, scaler: Scaler, members: FrozenPlanes, votes: Floats) -> None:
        for j in range(len(members.candidate)):
            members.candidate[j] = self.planes[m, j]
        for k in range(len(votes)):
            votes[k] = sign(self.agreement[m, k])

    def restart(self, m: int, random: rng.Rng) -> None:
        self.edges[m] = self.examples[m] = self.weight[m] = 0.0
        fill(self.agreement[m], 0.0)
        for j in range(1 + self.features):
            self.planes[m, j] = _first_weight(rng.uniform(random))


@dataclass(eq=False)
class Adaline(VotingLearner):
    """One linear function of the standardised features, fitted by least mean squares.

    Each class votes for one side of it. Alone it therefore tells two groups of classes apart, and
    it takes a booster to separate more.

    Parameters
    ----------
    learning_rate
        The n-th step has the size `learning_rate` / √n.

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.Adaline()
    >>> for amount, label in [(12, "fine"), (900, "fraud"), (20, "fine"), (700, "fraud")] * 5:
    ...     model.learn_one({"amount": amount}, label)
    >>> model.predict_one({"amount": 800})
    'fraud'

    References
    ----------
    Widrow and Hoff, Adaptive Switching Circuits, 1960.
    """

    learning_rate: Positive = 0.3

    def _trainer(self, shape: Shape) -> Trainer:
        m = shape.members
        planes = _first_weight(rng.table(shape.seed, m, 1 + shape.features))  # type: ignore[arg-type]
        sums = np.zeros((m, shape.classes)), np.zeros(m), np.zeros(m), np.zeros(m)
        return AdalineTrainer(self.learning_rate, shape.features, planes, *sums)  # type: ignore[arg-type,return-value]

    def _members(self, shape: Shape) -> Members:
        size, width = shape.members, 1 + shape.features
        members = np.zeros((width, size)), np.zeros((size, shape.classes))
        return FrozenPlanes(np.zeros(1, np.int64), *members, np.zeros(width), np.zeros(size))
