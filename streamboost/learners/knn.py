"""Nearest neighbours in a sliding window."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.params import Count
from streamboost.core.scaler import Z_LIMIT, Scaler
from streamboost.core.state import require_within
from streamboost.core.vectors import fill, normalize
from streamboost.learners.base import Bank, Learner, Shape, cast_vote

# A member that gave a near example no weight looks further, but at most this many times as far.
_REACH = 8
# What a feature adds to a squared distance if the stored example lacks it: the mean for two
# independent standardised values.
_UNKNOWN = 2.0


@compiled
class NeighborBank(NamedTuple):
    """One window and one search for all members, who differ in the weights that they gave."""

    scaler: Scaler
    window: Floats  # (features, size)
    labels: Ints  # (size,)
    weights: Floats  # (size, members)
    seen: Ints  # (1,)
    n_neighbors: int
    tmp_distances: Floats  # (size,)
    tmp_nearest: Ints  # (reach,): positions in the window, nearest first
    tmp_taught: Floats  # (members,): the event's weights, until it enters the window
    tmp_p: Floats  # (classes,)

    def poll(self, x: Floats, votes: Floats) -> None:
        stored = min(self.seen[0], len(self.labels))
        self.measure(x, stored)
        self.rank(stored)
        fill(self.tmp_taught, 0.0)
        for m in range(votes.shape[1]):
            self.vote(m, x, votes)

    def measure(self, x: Floats, stored: int) -> None:
        fill(self.tmp_distances, 0.0)
        for j in range(len(x)):
            if math.isnan(x[j]) or self.scaler.deviation[j] == 0.0:
                continue
            value, scale = x[j], 1.0 / self.scaler.deviation[j]
            for i in range(stored):
                square = ((value - self.window[j, i]) * scale) ** 2
                self.tmp_distances[i] += _UNKNOWN if math.isnan(square) else min(square, Z_LIMIT**2)

    def rank(self, stored: int) -> None:
        """Insertion into a short sorted list. Of equally near examples the newer comes first."""
        distances, nearest = self.tmp_distances, self.tmp_nearest
        i = self.seen[0] % len(distances)
        for age in range(stored):
            i = (i if i else len(distances)) - 1
            place = min(age, len(nearest))
            while place > 0 and distances[i] < distances[nearest[place - 1]]:
                if place < len(nearest):
                    nearest[place] = nearest[place - 1]
                place -= 1
            if place < len(nearest):
                nearest[place] = i

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        fill(self.tmp_p, 0.0)
        found = 0
        for rank in range(min(self.seen[0], len(self.tmp_nearest))):
            i = self.tmp_nearest[rank]
            self.tmp_p[self.labels[i]] += self.weights[i, m]
            found += self.weights[i, m] > 0.0
            if found == self.n_neighbors:
                break
        normalize(self.tmp_p)
        cast_vote(self.tmp_p, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        # The vote stands: an example that was its own nearest neighbour would always look easy.
        self.tmp_taught[m] = w
        return False

    def finish(self, x: Floats, y: int, w: float) -> None:
        i = self.seen[0] % len(self.labels)
        self.labels[i] = y
        for j in range(len(x)):
            self.window[j, i] = x[j]
        for m in range(len(self.tmp_taught)):
            self.weights[i, m] = self.tmp_taught[m]
        self.seen[0] += 1
        self.scaler.update(x, w)

    def check(self) -> None:
        require_within("seen", self.seen, 0, 2**62)
        require_within("labels", self.labels, 0, max(len(self.tmp_p), 1))


@dataclass(eq=False)
class KNN(Learner):
    """The weighted vote of the nearest recent examples, by distance on standardised features.

    The model stores its window of examples, and so does a saved copy.

    Parameters
    ----------
    n_neighbors
        How many examples vote.
    window_size
        How many of the latest examples are kept.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import learners
    >>> model = learners.KNN()
    >>> evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy())
    Accuracy: 89.22%
    """

    n_neighbors: Count = 5
    window_size: Count = 1000

    def _bank(self, shape: Shape) -> Bank:
        m, d, size = shape.members, shape.features, self.window_size
        reach = min(self.n_neighbors * (_REACH if m > 1 else 1), size)
        return NeighborBank(
            scaler=Scaler.blank(d),
            window=np.full((d, size), np.nan),
            labels=np.zeros(size, np.int64),
            weights=np.zeros((size, m)),
            seen=np.zeros(1, np.int64),
            n_neighbors=self.n_neighbors,
            tmp_distances=np.zeros(size),
            tmp_nearest=np.zeros(reach, np.int64),
            tmp_taught=np.zeros(m),
            tmp_p=np.zeros(shape.classes),
        )
