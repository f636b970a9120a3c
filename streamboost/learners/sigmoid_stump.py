"""The sigmoidal decision stump of Hegedűs et al., trained by stochastic gradient descent."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.params import Positive
from streamboost.core.scaler import Z_LIMIT, Scaler
from streamboost.core.state import require_within
from streamboost.core.vectors import argmax, fill
from streamboost.learners.base import Shape
from streamboost.learners.frozen_stumps import FrozenStumps
from streamboost.learners.voting import Members, Trainer, VotingLearner, sign, total_weight

# The paper starts every sigmoid at slope 1 and offset 0. A round is too short to get far from
# there, and so soft a curve says little about the stump that it becomes. These start steep, with
# the middle anywhere within _SPREAD deviations of the mean, and move faster than the votes do.
_SLOPE = 6.0
_SPREAD = 1.4
_CURVE_BOOST = 4.0
_MAX_VOTE = 3.0


@kernel
def _exp(x: float) -> float:
    """exp(x) to six digits for |x| ≤ 4. Unlike the library's it vectorises."""
    x *= 0.125
    p = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    p *= p
    p *= p
    return p * p


@kernel
def _curve(u: float) -> float:
    """2 / (1 + exp(-u)) - 1."""
    root = _exp(min(max(0.5 * u, -4.0), 4.0))
    return (root * root - 1.0) / (root * root + 1.0)


@kernel
def _first_offset(uniform: float) -> float:
    return (2.0 * uniform - 1.0) * _SPREAD * _SLOPE


@compiled
class SigmoidTrainer(NamedTuple):
    """Each learner trains a sigmoid on every feature, and chooses the one with the best edge."""

    rate: float
    slopes: Floats  # (members, features)
    offsets: Floats  # (members, features)
    votes: Floats  # (members, classes, features)
    edges: Floats  # (members, features), each example counted before it was learned
    examples: Floats  # (members,)
    weight: Floats  # (members,)
    chosen: Ints  # (members,): a feature, or -1
    tmp_phi: Floats  # (features,)
    tmp_pull: Floats  # (features,)

    def check(self) -> None:
        require_within("chosen", self.chosen, -1, len(self.tmp_phi))

    def narrow(self, d: int) -> "SigmoidTrainer":
        return self._replace(tmp_phi=self.tmp_phi[:d])

    def prepare(self, x: Floats, scaler: Scaler) -> None:
        pass

    def update(self, m: int, x: Floats, scaler: Scaler, signed: Floats) -> None:
        self.examples[m] += 1.0
        self.weight[m] += total_weight(signed)
        # A step of rate / √n, on weights that are divided by their mean.
        step = self.rate * math.sqrt(self.examples[m]) / self.weight[m]
        z, phi, pull = scaler.tmp_z, self.tmp_phi, self.tmp_pull
        slopes, offsets, edges = self.slopes[m], self.offsets[m], self.edges[m]
        for j in range(len(x)):
            curve = _curve(slopes[j] * z[j] + offsets[j])
            phi[j] = 0.0 if math.isnan(x[j]) else curve
            pull[j] = 0.0
        for k in range(len(signed)):
            votes, wy, against = self.votes[m, k], signed[k], -sign(signed[k])
            for j in range(len(x)):
                vote, side = votes[j], phi[j]
                descent = step * wy * _exp(against * vote * side)
                edges[j] += wy * sign(vote * side)
                pull[j] += descent * vote
                votes[j] = min(max(vote + descent * side, -_MAX_VOTE), _MAX_VOTE)
        for j in range(len(x)):
            move = _CURVE_BOOST * pull[j] * 0.5 * (1.0 - phi[j] * phi[j])
            move = 0.0 if math.isnan(x[j]) else move
            slopes[j] += move * z[j]
            offsets[j] += move

    def choose(self, m: int) -> float:
        if len(self.tmp_phi) == 0:
            return 0.0
        self.chosen[m] = argmax(self.edges[m][: len(self.tmp_phi)])
        return self.edges[m, self.chosen[m]]

    def judge(self, m: int, x: Floats, scaler: Scaler, out: Floats) -> None:
        j = self.chosen[m]
        if j < 0 or math.isnan(x[j]):
            fill(out, 0.0)
            return
        phi = _curve(self.slopes[m, j] * scaler.tmp_z[j] + self.offsets[m, j])
        for k in range(len(out)):
            out[k] = self.votes[m, k, j] * phi

    def freeze(self, m: int, scaler: Scaler, members: FrozenStumps, votes: Floats) -> None:
        j = self.chosen[m]
        if j < 0:
            return
        slope = self.slopes[m, j] if self.slopes[m, j] else 1e-300
        middle = min(max(-self.offsets[m, j] / slope, -Z_LIMIT), Z_LIMIT)
        members.propose(j, scaler.mean[j] + middle * scaler.deviation[j])
        for k in range(len(votes)):
            votes[k] = sign(self.votes[m, k, j]) * sign(slope)

    def restart(self, m: int, random: rng.Rng) -> None:
        self.examples[m] = self.weight[m] = 0.0
        for j in range(len(self.tmp_phi)):
            self.slopes[m, j] = _SLOPE
            self.offsets[m, j] = _first_offset(rng.uniform(random))
        fill(self.edges[m], 0.0)
        for k in range(self.votes.shape[1]):
            fill(self.votes[m, k], 0.0)


@dataclass(eq=False)
class SigmoidStump(VotingLearner):
    """A decision stump softened into a sigmoid, so that gradient descent can place its threshold.

    One sigmoid for each feature descends the weighted exponential loss, and the one that has been
    right most often answers. This is `FilterBoost`'s default learner.

    Parameters
    ----------
    learning_rate
        The n-th step has the size `learning_rate` / √n.

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.SigmoidStump()
    >>> for amount, label in [(12, "fine"), (900, "fraud"), (20, "fine"), (700, "fraud")] * 5:
    ...     model.learn_one({"amount": amount}, label)
    >>> model.predict_one({"amount": 800})
    'fraud'

    References
    ----------
    Hegedűs, Busa-Fekete, Ormándi, Jelasity and Kégl, Peer-to-Peer Multi-Class Boosting, 2012.
    """

    learning_rate: Positive = 1.0

    def _trainer(self, shape: Shape) -> Trainer:
        m, d, k = shape.members, shape.features, shape.classes
        return SigmoidTrainer(  # type: ignore[return-value]
            rate=self.learning_rate,
            slopes=np.full((m, d), _SLOPE),
            offsets=_first_offset(rng.table(shape.seed, m, d)),  # type: ignore[arg-type]
            votes=np.zeros((m, k, d)),
            edges=np.zeros((m, d)),
            examples=np.zeros(m),
            weight=np.zeros(m),
            chosen=np.full(m, -1),
            tmp_phi=np.zeros(d),
            tmp_pull=np.zeros(d),
        )

    def _members(self, shape: Shape) -> Members:
        return FrozenStumps.blank(shape)
