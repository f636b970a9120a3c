"""The text of `debug_one`: an event's path through each tree, and what each one adds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.core.jit import Floats
from streamboost.core.values import Key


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


def tree_lines(
    state: TreeEnsemble, x: Floats, p: Sequence[float], keys: Sequence[Key]
) -> Iterator[str]:
    """The lines that explain the probabilities `p`, which `state` has just predicted for `x`."""
    forest, blend = state.forest, state.blend
    best, rival = ranked(p)[:2]

    def lead(scores: Any) -> Any:
        return scores[best] - scores[rival]

    leads = {
        t: blend.weights[0] * lead(forest.value[t, forest.tmp_leaf[t]])
        for t in np.flatnonzero(forest.serial).tolist()
    }
    for t in sorted(leads, key=lambda t: -abs(leads[t])):
        path = " and ".join(_path(forest, t, x, keys)) or "always"
        yield f"{leads[t]:+8.3f}  tree {t}: {path}"
    linear = blend.weights[1] * lead(state.linear.tmp_score)
    yield f"{linear:+8.3f}  linear model"
    log_odds = math.log(p[best] / p[rival])
    yield f"{log_odds - linear - sum(leads.values()):+8.3f}  recent events"
    yield f"{log_odds:+8.3f}  in all"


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
