"""Reads a trained ensemble for people: which features matter, and why it predicts what it does."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.core.jit import Floats, kernel
from streamboost.core.values import Key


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
    for t in range(len(forest.born)):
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


def ranked(p: Sequence[float]) -> list[int]:
    """The classes, the likeliest first."""
    return sorted(range(len(p)), key=lambda c: -p[c])


def framed(lines: Iterable[str], p: Sequence[float], classes: Sequence[Any]) -> str | None:
    """`debug_one`'s text, around the `lines` that explain the lead of the likeliest class."""
    if not p:
        return None
    best, *others = ranked(p)
    text = []
    if others:
        rival = classes[others[0]]
        text = [f"Log-odds of {classes[best]} against {rival}, and where they come from:", *lines]
    text.append(f"Class {classes[best]}:")
    return "\n".join(text + [f"\tP({classes[c]}) = {p[c]:.3f}" for c in (best, *others)])


def report(
    state: TreeEnsemble, x: Floats, p: Sequence[float], keys: Sequence[Key]
) -> Iterator[str]:
    """The lines that explain the probabilities `p`, which `state` has just predicted for `x`."""
    forest, blend = state.forest, state.blend
    best, rival = ranked(p)[:2]

    def lead(scores: Any) -> Any:
        return scores[best] - scores[rival]

    leads = {
        t: blend.weights[0] * lead(forest.value[t, forest.tmp_leaf[t]])
        for t in np.flatnonzero(forest.born).tolist()
    }
    for t in sorted(leads, key=lambda t: -abs(leads[t])):
        path = " and ".join(_path(forest, t, x, keys)) or "always"
        yield f"{leads[t]:+8.3f}  tree {t}: {path}"
    linear = blend.weights[1] * lead(state.linear.tmp_score)
    yield f"{linear:+8.3f}  linear model"
    odds = math.log(p[best] / p[rival])
    yield f"{odds - linear - sum(leads.values()):+8.3f}  recent events"
    yield f"{odds:+8.3f}  in all"


def _path(forest: Forest, t: int, x: Floats, keys: Sequence[Key]) -> list[str]:
    """The conditions that `x` meets on its way down tree `t`; of bounds, only the tightest."""
    conditions: dict[tuple[int, str], str] = {}
    node = 0
    for _ in range(forest.depth):
        if forest.left[t, node] == node:
            break
        j, threshold = int(forest.feature[t, node]), forest.threshold[t, node]
        name, category = keys[j]
        if category is not None:
            relation, operand = "=" if x[j] else "≠", category
        elif math.isnan(x[j]) or math.isinf(threshold):
            relation, operand = "is", "missing" if math.isnan(x[j]) else "present"
        else:
            relation, operand = ">" if x[j] > threshold else "≤", f"{threshold:.6g}"
        conditions[j, relation] = f"{name} {relation} {operand}"
        node = int(forest.child(t, node, x[j]))
    return list(conditions.values())
