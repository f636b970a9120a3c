"""Reads a `Stack` for people: what each field adds to an answer, and which fields matter."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._stack import scores as parts
from streamboost.boosters._stack.state import Stack
from streamboost.boosters._trees import explain
from streamboost.boosters._trees.lanes import LANES
from streamboost.core import vectors
from streamboost.core.batch import Batch
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints, kernel
from streamboost.core.values import Features, Key
from streamboost.features.attribution import WORDS, Attribution, number_fields
from streamboost.features.encoder import MODELS

BASELINE = "(baseline)"
PREDICTED = -1  # in place of a class: the likeliest of each row
NO_RIVAL = -1  # an amount's score is measured against no other
_LONGEST_SHOWN = 60

# The rows that `_weigh_scores` writes, after one for each regression. `_TRUSTED` is the factor that
# the linear model and the leaves' corrections have in common.
_LONG_TREES, _QUICK_TREES, _TRUSTED, _WEIGHT_ROWS = range(MODELS, MODELS + 4)


class Contributions(NamedTuple):
    """A row's amounts and baseline add up to the log-odds of its `label` against its `rival`.

    For a regressor they add up to the mean, which is the one column of `probabilities`.
    """

    fields: list[Hashable]
    amounts: Floats  # (rows, fields)
    baseline: Floats  # (rows,) from how common the classes are and have lately been
    probabilities: Floats  # (rows, classes)
    label: Ints  # (rows,) the index of the class explained
    rival: Ints  # (rows,) that of the likeliest other class


def contributions(
    explain: EntryPoint,
    reference: Any,
    keys: Sequence[Key],
    rows: Floats,
    label: int,
    sparse: Sequence[Sequence[Hashable]] | None,
) -> Contributions:
    """For the reader's rows, by a state that is given by reference and keeps no predictions.

    `explain` is the compiled code for its kind. `sparse` has the names of each row's sparse tokens.
    With fewer than two classes, all is 0.
    """
    state: Stack = reference.target
    rows = np.require(rows, np.float64, ("C", "W"))
    n, k = len(rows), len(state.scores.share)
    if rows.ndim != 2 or rows.shape[1] < len(keys) or (sparse is not None and len(sparse) != n):
        raise ValueError(f"rows of shape {rows.shape} do not fit the model's columns or the names")
    fields, column_field, sparse_field = number_fields(keys, sparse, n)
    by_row = np.zeros((n, len(fields))), np.zeros(n), np.ones((n, k))
    classes = np.zeros(n, np.int64), np.zeros(n, np.int64)
    if k > state.mixer.loss.is_relative() or n == 0:
        attribution = Attribution(column_field, sparse_field, np.empty((MODELS, k, len(fields))))
        scratch = np.empty((_WEIGHT_ROWS, k)), np.empty(len(state.encoder.tmp_features))
        arguments = reference, attribution, rows, label, *scratch, *by_row, *classes
        explain(*arguments)
    return Contributions(fields, *by_row, *classes)


def _explain_rows(
    state: Stack,
    attribution: Attribution,
    rows: Floats,
    wanted: int,
    weights: Floats,
    by_feature: Floats,
    amounts: Floats,
    baseline: Floats,
    probabilities: Floats,
    labels: Ints,
    rivals: Ints,
) -> None:
    k, logits, mixer = probabilities.shape[1], state.scores.tmp_logits, state.mixer
    for i in range(len(rows)):
        state.forward(rows[i])
        state.predict(rows[i], probabilities[i])
        label = labels[i] = vectors.argmax(probabilities[i]) if wanted == PREDICTED else wanted
        rival = rivals[i] = vectors.rival(probabilities[i], label)
        credit_fields(state, attribution, i, label, rival, weights, by_feature, amounts[i])
        _credit_activity(state, attribution.column_field, label, rival, amounts[i])

        rest = mixer.intercept[label] - mixer.intercept[rival]
        for part in range(parts.PARTS):
            lead = np.float64(logits[part * k + label]) - logits[part * k + rival]
            rest += mixer.weight[part] * lead
        for field in range(amounts.shape[1]):
            rest -= amounts[i, field]
        baseline[i] = rest


explain_classes = EntryPoint(_explain_rows)


@kernel
def credit_fields(
    state: Any,
    attribution: Attribution,
    row: int,
    label: int,
    rival: int,
    weights: Floats,
    by_feature: Floats,
    out: Floats,
) -> None:
    """Add what each field gives to score `label` over `rival`, by the parts up to the history."""
    _weigh_scores(state, label, rival, weights)
    _credit_features(state, weights, by_feature)
    attribution.add_regressions(state.encoder, row, weights, out)
    attribution.add_features(state.encoder, by_feature, out)
    _credit_history(state, attribution.column_field, label, rival, out)


@kernel
def _weigh_scores(state: Stack, label: int, rival: int, weights: Floats) -> None:
    """Write the derivative of the log-odds by each score, which `Scores` and `Mixer` only add up.

    So each field needs one number, and not one for each part and class.
    """
    mixed, trust = state.mixer.weight, state.scores.tmp_trust
    commonest = vectors.argmax(state.scores.share)
    for c in range(len(trust)):
        contrast = 1.0 * (c == label) - (c == rival)
        # For scores that are taken relative to the commonest class, and then scaled by the trust.
        trusted = contrast * trust[c] - (c == commonest) * (trust[label] - trust[rival])
        weights[_TRUSTED, c] = trusted
        weights[_QUICK_TREES, c] = mixed[parts.QUICK] * trusted * state.quick.blend.weights[0]
        long = mixed[parts.LONG] * contrast + mixed[parts.QUICK] * (contrast - trusted)
        weights[_LONG_TREES, c] = long
        for m in range(MODELS):
            weights[m, c] = mixed[parts.PLAIN + m] * contrast
        weights[0, c] += state.scores.tmp_lean[0] * long


@kernel
def _credit_features(state: Stack, weights: Floats, out: Floats) -> None:
    """Write what each of the encoder's features adds through the trees and the linear model."""
    x, mixed, trusted = state.encoder.tmp_features, state.mixer.weight, weights[_TRUSTED]
    forest, linear, blend = state.quick.forest, state.quick.linear, state.quick.blend
    for j in range(len(out)):
        slope = 0.0
        for c in range(len(trusted)):
            slope += trusted[c] * linear.coefficients[j + 1, c]
        out[j] = mixed[parts.QUICK] * blend.weights[1] * slope * linear.tmp_z[j + 1]
    explain.add_path_steps(state.long.forest, x, weights[_LONG_TREES], out)
    explain.add_path_steps(forest, x, weights[_QUICK_TREES], out)
    for t in range(len(forest.tmp_leaf)):
        on_leaf, correction = blend.leaves[t, forest.tmp_leaf[t]], 0.0
        for lane in range(LANES):
            weight = mixed[parts.CORRECTION] * blend.tmp_mix[lane]
            weight += mixed[parts.SLOW_CORRECTION] * (lane == parts.SLOW_LANE)
            for c in range(len(trusted)):
                correction += weight * trusted[c] * on_leaf[c * LANES + lane]
        explain.share_along_path(forest, t, x, correction, out)


@kernel
def _credit_history(state: Stack, column_field: Ints, label: int, rival: int, out: Floats) -> None:
    """Add to each field what its ids' labels add. A pair's fields get half each."""
    history, seen, mixed = state.history, state.encoder.tokens, state.mixer.weight
    for i in range(history.tmp_count[0]):
        lead = history.term(i, label) - (0.0 if rival == NO_RIVAL else history.term(i, rival))
        half = 0.5 * mixed[parts.HISTORY] * lead
        out[column_field[seen.tmp_column[history.tmp_token[i]]]] += half
        out[column_field[seen.tmp_other[history.tmp_token[i]]]] += half


@kernel
def _credit_activity(state: Stack, column_field: Ints, label: int, rival: int, out: Floats) -> None:
    activity, mixed = state.activity, state.mixer.weight
    for i in range(activity.tokens.tmp_count[0] if activity.helps[0] else 0):
        lead = activity.regression.term(0, i, label) - activity.regression.term(0, i, rival)
        out[column_field[activity.tokens.tmp_column[i]]] += mixed[parts.ACTIVITY] * lead


def by_size(found: Contributions, row: int, x: Features) -> dict[Hashable, float]:
    """A row's fields, largest first, and `BASELINE`. One that adds 0 is listed if `x` has it."""
    pairs = zip(found.fields, found.amounts[row].tolist(), strict=True)
    listed = [(name, amount) for name, amount in pairs if amount or name in x]
    reasons = dict(sorted(listed, key=lambda pair: -abs(pair[1])))
    reasons[BASELINE] = float(found.baseline[row])
    return reasons


def largest(found: Contributions, batch: Batch, count: int) -> list[list[tuple[Hashable, float]]]:
    """The start of `by_size` for every row, without `BASELINE`."""
    places = {name: j for j, name in enumerate(found.fields)}
    columns = np.array([places.get(name, -1) for name in batch.names], np.int64)
    columns = columns[batch.cells.values["field"]]
    listed = found.amounts != 0
    listed[batch.cells.row_numbers()[columns >= 0], columns[columns >= 0]] = True
    order = np.where(listed, -abs(found.amounts), 1.0).argsort(axis=1, kind="stable")[:, :count]
    chosen = (np.take_along_axis(array, order, 1).tolist() for array in (found.amounts, listed))
    return [
        [(found.fields[j], amount) for j, amount, wanted in zip(*row, strict=True) if wanted]
        for row in zip(order.tolist(), *chosen, strict=True)
    ]


def report(x: Features, reasons: Mapping[Hashable, float], style: str) -> Iterator[str]:
    """A line for each reason, and one for their sum. `style` is the numbers' format."""
    for name, amount in reasons.items():
        value: Any = x.get(name)
        shown = " is missing" if value is None else f" = {value!s:.{_LONGEST_SHOWN}}"
        yield f"{amount:{style}}  {name}{'' if name == BASELINE else ' '.join(shown.splitlines())}"
    yield f"{sum(reasons.values()):{style}}  in all"


def importances(state: Any, keys: Sequence[Key]) -> dict[Hashable, float]:
    """Each field's share of the variance that the trees and regressions give to the scores."""
    encoder, weight = state.encoder, abs(state.mixer.weight)
    by_feature: Floats = weight[parts.LONG] * explain.variances(state.long.forest)
    by_feature += weight[parts.QUICK] * explain.variances(state.quick.forest)
    scores, columns = np.split(encoder.position, [len(encoder.position) - encoder.d])
    impact = encoder.regression.impact
    amounts = impact * weight[[parts.LONG, parts.PLAIN, parts.PAIRED]].sum() / MODELS
    amounts += by_feature[scores].sum() * impact / (impact.sum() or 1.0)
    amounts[1:] += by_feature[columns] + weight[parts.HISTORY] * state.history.impact / MODELS
    if isinstance(state, Stack):
        amounts += state.activity.helps * weight[parts.ACTIVITY] * state.activity.regression.impact
    names = [WORDS, *(name for name, _ in keys)]
    first = 0 if amounts[0] else 1
    return explain.importances(names[first:], amounts[first:])
