"""Attributes a forest's scores to features: over all events, and for a single one."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from streamboost.boosters._trees.forest import Forest
from streamboost.core.jit import Floats, kernel


def variances(forest: Forest) -> Floats:
    """The variance that the splits on each feature give to the scores."""
    t, node = np.nonzero((forest.share > 0) & (forest.left != np.arange(forest.left.shape[1])))
    variance = np.zeros(len(t))
    for side in (0, 1):
        child = forest.left[t, node] + side
        change = (forest.value[t, child] - forest.value[t, node]).astype(float)
        variance += forest.share[t, child] * (change**2).sum(axis=1)
    return np.bincount(forest.feature[t, node], variance, forest.d).astype(float)


def importances(names: Iterable[Hashable], amounts: Floats) -> dict[Hashable, float]:
    """Each name's share of the amounts, largest first. Names may repeat."""
    total = amounts.sum() or 1.0
    by_name: dict[Hashable, float] = defaultdict(float)
    for name, amount in zip(names, amounts, strict=True):
        by_name[name] += float(amount / total)
    return dict(sorted(by_name.items(), key=lambda item: -item[1]))


@kernel
def add_path_steps(forest: Forest, x: Floats, weights: Floats, out: Floats) -> None:
    """Credit each split on the paths of `x` to its feature in `out`, as Saabas's method does.

    A split's amount is how it changes the scores, times `weights`, which has one a class.
    """
    for t in range(len(forest.serial)):
        node = 0
        for _ in range(forest.depth):
            feature = forest.feature[t, node]
            child: Any = np.int64(forest.child(t, node, x[feature]))
            for c in range(forest.k):
                out[feature] += weights[c] * (forest.value[t, child, c] - forest.value[t, node, c])
            node = child


@kernel
def share_along_path(forest: Forest, t: int, x: Floats, amount: float, out: Floats) -> None:
    """Share `amount` equally among the splits on the path of `x` in tree `t`, by feature."""
    n_splits = 0
    for sharing in (False, True):
        node = 0
        for _ in range(forest.depth):
            feature = forest.feature[t, node]
            child: Any = np.int64(forest.child(t, node, x[feature]))
            if child == node:
                break
            if sharing:
                out[feature] += amount / n_splits
            else:
                n_splits += 1
            node = child
