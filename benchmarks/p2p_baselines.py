"""The P2P paper's baselines: batch AdaBoost.MH and the original FilterBoost, with exact stumps.

Each generator yields the examples used so far and the test error after every round.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.gossip.simulation.records import Records

_MAX_EDGE = 0.99


class Stump(NamedTuple):
    feature: int
    threshold: float  # -inf makes it the constant learner
    votes: Floats

    def __call__(self, X: Floats) -> Floats:
        return np.where(X[:, self.feature] >= self.threshold, 1.0, -1.0)[:, None] * self.votes


class StumpSearch:
    """Finds the stump with the largest edge on some rows, for any weights."""

    def __init__(self, X: Floats) -> None:
        self._orders = np.argsort(X, axis=0).T
        self._sorted = np.sort(X, axis=0).T
        self._starts = [np.flatnonzero(np.diff(row, prepend=-np.inf)) for row in self._sorted]

    def best(self, signed: Floats) -> Stump:
        """`signed` is w·y, of shape (rows, classes)."""
        total = signed.sum(axis=0)
        edge, stump = np.abs(total).sum(), Stump(0, -math.inf, np.sign(total))
        for j, (order, starts) in enumerate(zip(self._orders, self._starts, strict=True)):
            edges = total - 2 * np.add.reduceat(signed[order], starts).cumsum(axis=0)[:-1]
            sums = np.abs(edges).sum(axis=1)
            if len(sums) and sums.max() > edge:
                i = sums.argmax()
                threshold = self._sorted[j, starts[i : i + 2]].mean()
                edge, stump = sums[i], Stump(j, threshold, np.sign(edges[i]))
        return stump


class _Ensemble:
    """The scores of every training and test row."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.labels = np.where(np.arange(records.classes) == records.y[:, None], 1.0, -1.0)
        self.scores = np.zeros_like(self.labels)
        self.test_scores = np.zeros((len(records.test_y), records.classes))

    def add(self, stump: Stump, X: Floats, signed: Floats) -> float:
        """Add a stump with the say that its edge on `X` earns, and return the test error."""
        edge = (signed * stump(X)).sum() / np.abs(signed).sum()
        alpha = math.atanh(np.clip(edge, -_MAX_EDGE, _MAX_EDGE))
        self.scores += alpha * stump(self.records.X)
        self.test_scores += alpha * stump(self.records.test_X)
        return float(np.mean(self.test_scores.argmax(axis=1) != self.records.test_y))


def adaboost_mh(records: Records) -> Iterator[tuple[int, float]]:
    """Schapire and Singer's AdaBoost.MH. A round counts as one pass over the training set."""
    ensemble, search = _Ensemble(records), StumpSearch(records.X)
    first = np.where(ensemble.labels > 0, 1.0, -1.0 / (records.classes - 1))
    for t in itertools.count(1):
        losses = -ensemble.labels * ensemble.scores
        signed = first * np.exp(losses - losses.max())
        yield t * len(records.y), ensemble.add(search.best(signed), records.X, signed)


def original_filterboost(records: Records, c: float, seed: int) -> Iterator[tuple[int, float]]:
    """Bradley and Schapire's FilterBoost, which holds a round's sample to fit an exact stump."""
    ensemble, generator = _Ensemble(records), np.random.default_rng(seed)

    def filtered(rows: Ints) -> tuple[Floats, Floats]:
        labels = ensemble.labels[rows]
        return records.X[rows], labels * np.exp(-np.logaddexp(0, labels * ensemble.scores[rows]))

    examples = 0
    for t in itertools.count(1):
        rows = generator.integers(len(records.y), size=(2, math.ceil(c * math.log(t + 1))))
        examples += rows.size
        X, signed = filtered(rows[0])
        yield examples, ensemble.add(StumpSearch(X).best(signed), *filtered(rows[1]))
