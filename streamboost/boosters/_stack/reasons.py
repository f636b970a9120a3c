"""Reads a `Stack` for people: what each field adds to an answer, and which fields matter."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamboost.boosters._stack import scores as parts
from streamboost.boosters._stack.state import Stack
from streamboost.boosters._trees import explain
from streamboost.boosters._trees.lanes import LANES
from streamboost.core.jit import Floats
from streamboost.core.values import Features, Key
from streamboost.features.attribution import Attribution
from streamboost.features.regression import MODELS

BASELINE = "(baseline)"
SPARSE = "(words)"
_LONGEST_SHOWN = 60


def contributions(
    state: Stack, keys: Sequence[Key], sparse: Sequence[Hashable], label: int, rival: int
) -> dict[Hashable, float]:
    """What each field adds to the log-odds of the event just looked at, largest first.

    `BASELINE` has the rest: how common the classes are and have lately been.
    """
    quick, mixer, blend = state.quick, state.mixer, state.quick.blend
    features, k = state.encoder.tmp_features, len(state.scores.share)
    attribution = Attribution(state.encoder, keys, sparse)

    logits = np.zeros((parts.PARTS, len(attribution.fields), k))
    logits[parts.PLAIN : parts.PLAIN + MODELS] = attribution.regression
    logits[parts.LONG] = attribution.by_field(explain.steps(state.long.forest, features)[0])
    logits[parts.LONG] += parts.LEAN * attribution.regression[0]
    steps, splits = explain.steps(quick.forest, features)
    slopes = quick.linear.tmp_z[1:, None] * quick.linear.coefficients[1:, :k]
    logits[parts.QUICK] = attribution.by_field(blend.weights[0] * steps + blend.weights[1] * slopes)
    # A leaf's correction is shared by the splits that lead to it.
    on_leaves = blend.leaves[np.arange(len(splits)), quick.forest.tmp_leaf]
    shares = splits / np.maximum(splits.sum(axis=1, keepdims=True), 1)
    corrections = (shares.T @ on_leaves).reshape(-1, k, LANES)
    logits[parts.CORRECTION] = attribution.by_field(corrections @ blend.tmp_mix)
    logits[parts.SLOW_CORRECTION] = attribution.by_field(corrections[:, :, parts.SLOW_LANE])

    # As in `Scores.read_trees`.
    logits -= logits[:, :, [state.scores.share.argmax()]]
    logits[parts.QUICK] -= logits[parts.LONG]
    logits[[parts.QUICK, parts.CORRECTION, parts.SLOW_CORRECTION]] *= state.scores.tmp_trust
    logits[parts.QUICK] += logits[parts.LONG]

    by_class = np.tensordot(mixer.weight, logits, 1)
    amounts = by_class[:, label] - by_class[:, rival]
    scores = mixer.intercept + mixer.weight @ state.scores.tmp_logits.reshape(parts.PARTS, k)
    order = np.argsort(-abs(amounts), kind="stable")
    reasons = {attribution.fields[i]: float(amounts[i]) for i in order}
    return {**reasons, BASELINE: float(scores[label] - scores[rival] - amounts.sum())}


def report(x: Features, reasons: Mapping[Hashable, float]) -> Iterator[str]:
    """A line for each reason, and one for their sum."""
    for name, amount in reasons.items():
        value: Any = x.get(name)
        shown = " is missing" if value is None else f" = {value!s:.{_LONGEST_SHOWN}}"
        yield f"{amount:+8.3f}  {name}{'' if name == BASELINE else ' '.join(shown.splitlines())}"
    yield f"{sum(reasons.values()):+8.3f}  in all"


def importances(state: Stack, keys: Sequence[Key]) -> dict[Hashable, float]:
    """Each field's share of the variance that the trees and regressions give to the scores."""
    encoder, weight = state.encoder, abs(state.mixer.weight)
    by_feature: Floats = weight[parts.LONG] * explain.variances(state.long.forest)
    by_feature += weight[parts.QUICK] * explain.variances(state.quick.forest)
    scores, columns = np.split(encoder.position, [len(encoder.position) - encoder.d])
    impact = encoder.regression.impact
    amounts = impact * weight[[parts.LONG, parts.PLAIN, parts.PAIRED]].sum() / MODELS
    amounts += by_feature[scores].sum() * impact / (impact.sum() or 1.0)
    amounts[1:] += by_feature[columns]
    names = [SPARSE, *(name for name, _ in keys)]
    first = 0 if amounts[0] else 1
    return explain.importances(names[first:], amounts[first:])
