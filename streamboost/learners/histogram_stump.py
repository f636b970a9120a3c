"""The online counterpart of an exact decision stump."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.rng import Rng
from streamboost.core.scaler import Scaler
from streamboost.core.state import require_within
from streamboost.core.values import VALUE_LIMIT
from streamboost.core.vectors import fill
from streamboost.learners.base import Shape
from streamboost.learners.frozen_stumps import FrozenStumps, stump_side
from streamboost.learners.quantiles import Quantiles
from streamboost.learners.voting import Members, Trainer, VotingLearner, sign, total_weight

_MAX_EDGE = 0.99


@compiled
class HistogramTrainer(NamedTuple):
    """A bin stands for a range of ranks, so its sums stay valid while its cuts are refined."""

    quantiles: Quantiles
    sums: Floats  # (members, features, bins, classes) of signed weights
    weight: Floats  # (members,)
    chosen: Ints  # (members,): a feature, or -1
    first_bin: Ints  # (members,): the lowest bin on the upper side
    votes: Floats  # (members, classes)
    tmp_edges: Floats  # (classes,)

    def check(self) -> None:
        require_within("chosen", self.chosen, -1, self.sums.shape[1])
        require_within("first_bin", self.first_bin, 0, self.sums.shape[2])

    def prepare(self, x: Floats, scaler: Scaler) -> None:
        self.quantiles.observe(x, scaler)

    def update(self, m: int, x: Floats, scaler: Scaler, signed: Floats) -> None:
        self.weight[m] += total_weight(signed)
        for j in range(len(x)):
            if self.quantiles.tmp_bin[j] >= 0:
                sums = self.sums[m, j, self.quantiles.tmp_bin[j]]
                for k in range(len(signed)):
                    sums[k] += signed[k]

    def split_at(self, m: int, j: int, first_bin: int) -> None:
        """Write each class's edge to `tmp_edges`."""
        fill(self.tmp_edges, 0.0)
        for b in range(self.sums.shape[2]):
            self.shift(self.sums[m, j, b], 1.0 if b >= first_bin else -1.0)

    def shift(self, sums: Floats, factor: float) -> None:
        for k in range(len(sums)):
            self.tmp_edges[k] += factor * sums[k]

    def choose(self, m: int) -> float:
        best, low, high = 0.0, 0, 0
        for j in range(self.sums.shape[1]):
            self.split_at(m, j, 0)
            for b in range(self.sums.shape[2]):
                edge = total_weight(self.tmp_edges)
                if edge > best:
                    best, low, high = edge, b, b
                    self.chosen[m] = j
                elif edge == best and self.chosen[m] == j and high == b - 1 and low > 0:
                    high = b
                self.shift(self.sums[m, j, b], -2.0)
        if best > 0.0:
            self.first_bin[m] = (low + high + 1) // 2  # the middle of a run of empty bins
            self.split_at(m, self.chosen[m], self.first_bin[m])
            largest = 0.0
            for k in range(len(self.tmp_edges)):
                largest = max(largest, abs(self.tmp_edges[k]))
            confidence = math.atanh(min(best / self.weight[m], _MAX_EDGE))
            for k in range(len(self.tmp_edges)):
                self.votes[m, k] = confidence * self.tmp_edges[k] / max(largest, 1e-300)
        return best

    def cut(self, m: int) -> float:
        if self.first_bin[m] == 0:  # tells a value that is there from a missing one
            return -VALUE_LIMIT
        return self.quantiles.cuts[self.chosen[m], self.first_bin[m] - 1]

    def judge(self, m: int, x: Floats, scaler: Scaler, out: Floats) -> None:
        side = stump_side(x[self.chosen[m]], self.cut(m)) if self.chosen[m] >= 0 else 0.0
        for k in range(len(out)):
            out[k] = self.votes[m, k] * side

    def freeze(self, m: int, scaler: Scaler, members: FrozenStumps, votes: Floats) -> None:
        if self.chosen[m] >= 0:
            members.propose(self.chosen[m], self.cut(m))
            for k in range(len(votes)):
                votes[k] = sign(self.votes[m, k])

    def restart(self, m: int, random: Rng) -> None:
        self.weight[m] = 0.0
        for j in range(self.sums.shape[1]):
            for b in range(self.sums.shape[2]):
                fill(self.sums[m, j, b], 0.0)


@dataclass(eq=False)
class HistogramStump(VotingLearner):
    """A decision stump that sums class weights in quantile bins and splits at the best cut.

    It needs no range in advance: the bins follow each feature's recent values.

    Parameters
    ----------
    n_bins
        Bins for each feature.

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.HistogramStump()
    >>> for amount, label in [(12, "fine"), (900, "fraud"), (20, "fine"), (700, "fraud")] * 5:
    ...     model.learn_one({"amount": amount}, label)
    >>> model.predict_one({"amount": 800})
    'fraud'
    """

    n_bins: Annotated[int, Meta(ge=2, le=4096)] = 64

    def _trainer(self, shape: Shape) -> Trainer:
        m, d, k = shape.members, shape.features, shape.classes
        return HistogramTrainer(  # type: ignore[return-value]
            quantiles=Quantiles.blank(d, self.n_bins),
            sums=np.zeros((m, d, self.n_bins, k)),
            weight=np.zeros(m),
            chosen=np.full(m, -1),
            first_bin=np.zeros(m, np.int64),
            votes=np.zeros((m, k)),
            tmp_edges=np.zeros(k),
        )

    def _members(self, shape: Shape) -> Members:
        return FrozenStumps.blank(shape)
