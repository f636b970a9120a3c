"""`learn_share`: negative downsampling with importance weights."""

from dataclasses import replace

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import MAX_WEIGHT, NO_LABEL
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.steps import Steps


class Thinning:
    """Keeps a share of the class that has been the commonest so far, weighted to stand for all.

    An event's number decides, so the same ones are kept in any batches and in a replay.
    """

    version = 1

    def __init__(self, share: float) -> None:
        self._share = share
        self._counts = np.zeros(0, np.int64)  # by group

    def thinned(self, steps: Steps, labels: Ints) -> Steps:
        """`labels` are the steps' own, as `Task.groups`. Those left out get the weight 0."""
        rows = np.flatnonzero(labels != NO_LABEL)
        if not len(rows):
            return steps
        classes = max(len(self._counts), int(labels.max()) + 1)
        own = labels[rows, None] == np.arange(classes)
        after = np.pad(self._counts, (0, classes - len(self._counts))) + own.cumsum(axis=0)
        self._counts, before = after[-1].copy(), after - own
        # It must be strictly ahead, so that no class loses its first example.
        common = rows[before[own] > np.where(own, 0, before).max(axis=1)]
        weights, kept = steps.weights.copy(), _uniform(steps.offsets[common]) < self._share
        weights[common] = np.minimum(kept * weights[common] / self._share, MAX_WEIGHT)
        return replace(steps, weights=weights)

    def dump(self) -> StoredPart:
        return StoredPart(self.version, {"counts": self._counts.tolist()})

    def restore(self, stored: StoredPart) -> None:
        self._counts = np.array(stored.header["counts"], np.int64)


def _uniform(numbers: Ints) -> Floats:
    """A number from 0 to 1 for each, by SplitMix64."""
    x = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return (x >> np.uint64(11)) / 2.0**53
