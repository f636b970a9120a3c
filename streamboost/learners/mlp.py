"""A neural network with one hidden layer."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core import rng
from streamboost.core.jit import Floats, compiled
from streamboost.core.params import Count, Positive, Seed
from streamboost.core.scaler import Scaler
from streamboost.core.vectors import softmax
from streamboost.learners.base import Bank, Learner, Shape, cast_vote

_SPREAD = 0.5
# Boosters hand out weights without bound, and a step that large would wreck the network.
_MAX_STEP = 0.5


@compiled
class NetworkBank(NamedTuple):
    scaler: Scaler
    inner: Floats  # (members, 1 + features, units); biases come first
    outer: Floats  # (members, classes, 1 + units)
    rate: float
    tmp_hidden: Floats  # (members, units)
    tmp_p: Floats  # (members, classes)
    tmp_error: Floats  # (units,)

    def poll(self, x: Floats, votes: Floats) -> None:
        self.scaler.standardize(x)
        for m in range(votes.shape[1]):
            self.vote(m, x, votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        inner, outer, z = self.inner[m], self.outer[m], self.scaler.tmp_z
        hidden, p = self.tmp_hidden[m], self.tmp_p[m]
        for h in range(len(hidden)):
            hidden[h] = inner[0, h]
        for j in range(len(z)):
            value = z[j]
            for h in range(len(hidden)):
                hidden[h] += inner[j + 1, h] * value
        for h in range(len(hidden)):
            hidden[h] /= math.sqrt(1.0 + hidden[h] * hidden[h])  # like tanh, and far cheaper
        for k in range(len(p)):
            score = outer[k, 0]
            for h in range(len(hidden)):
                score += outer[k, h + 1] * hidden[h]
            p[k] = score
        softmax(p)
        cast_vote(p, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        inner, outer, z = self.inner[m], self.outer[m], self.scaler.tmp_z
        hidden, error = self.tmp_hidden[m], self.tmp_error
        step = min(self.rate * w, max(self.rate, _MAX_STEP))
        for h in range(len(hidden)):
            error[h] = 0.0
        for k in range(len(outer)):
            residual = step * ((k == y) - self.tmp_p[m, k])
            outer[k, 0] += residual
            for h in range(len(hidden)):
                error[h] += residual * outer[k, h + 1]
                outer[k, h + 1] += residual * hidden[h]
        for h in range(len(hidden)):
            slack = max(1.0 - hidden[h] * hidden[h], 0.0)
            error[h] *= slack * math.sqrt(slack)
            inner[0, h] += error[h]
        for j in range(len(z)):
            value = z[j]
            for h in range(len(hidden)):
                inner[j + 1, h] += error[h] * value
        return True

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.scaler.update(x, w)


@dataclass(eq=False)
class MLP(Learner):
    """A multi-layer perceptron on standardised features, trained by descent on the log loss.

    Parameters
    ----------
    n_hidden
        Units in the hidden layer.
    learning_rate
        The step for an example of weight 1. Heavier ones take steps of at most 0.5.
    seed
        Decides the first weights.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import learners
    >>> model = learners.MLP(seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89.35%
    """

    n_hidden: Count = 16
    learning_rate: Positive = 0.05
    seed: Seed = None

    def _bank(self, shape: Shape) -> Bank:
        m, d, k, units = shape.members, shape.features, shape.classes, self.n_hidden
        inner = (2.0 * rng.table(shape.seed, m, 1 + d, units) - 1.0) * _SPREAD
        outer = np.zeros((m, k, 1 + units))
        scratch = np.zeros((m, units)), np.zeros((m, k)), np.zeros(units)
        return NetworkBank(Scaler.blank(d), inner, outer, self.learning_rate, *scratch)
