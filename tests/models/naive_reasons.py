"""`StreamBoost`'s reasons in NumPy, with a table by part, field and class."""

from collections.abc import Hashable, Sequence

import numpy as np

from streamboost.boosters._stack import scores as parts
from streamboost.boosters._stack.reasons import BASELINE
from streamboost.boosters._stack.state import Stack
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import LANES
from streamboost.core.jit import Floats
from streamboost.core.values import Key
from streamboost.features import tokens
from streamboost.features.encoder import MODELS, Encoder
from streamboost.features.regression import place
from streamboost.features.table import ABSENT


class NaiveAttribution:
    """Of the event that `encoder` last made a forward pass on. `sparse` names its sparse tokens.

    `fields` are those of the model's columns, then the sparse ones. `regression` has the shape
    (models, fields, classes), and its sum over the fields is each regression's score.
    """

    def __init__(self, encoder: Encoder, keys: Sequence[Key], sparse: Sequence[Hashable]) -> None:
        self.fields = list(dict.fromkeys([*(name for name, _ in keys), *sparse]))
        number = {name: i for i, name in enumerate(self.fields)}
        self._encoder = encoder
        # The last stands for no column.
        self.owner = np.array([*(number[name] for name, _ in keys), 0])
        seen, model = encoder.tokens, encoder.regression
        n, k = seen.tmp_count[0], len(model.tmp_p)
        owners = self.owner[[seen.tmp_column[:n], seen.tmp_other[:n]]]
        loose = np.flatnonzero(seen.tmp_kind[:n] == tokens.SPARSE)
        owners[:, loose] = [number[name] for name in sparse[: len(loose)]]

        self.regression = np.zeros((MODELS, len(self.fields), k))
        self._coded = np.zeros_like(self.regression)
        coded = seen.tmp_for_trees[:n]
        width = model.tmp_shrink.shape[1]
        classes = [c for c in range(k) if place(c) < width]
        for m, by_field in enumerate(self.regression):
            slot = model.tmp_slot[m, :n]
            value = np.where(slot == ABSENT, 0.0, model.tmp_value[m, :n])
            added = np.zeros((n, k))
            by_place = value[:, None] * model.table.values[slot, ::2] * model.tmp_shrink[m]
            added[:, classes] = by_place[:, list(map(place, classes))]
            for owner in owners:  # the two fields of a pair get half each
                np.add.at(by_field, owner, added / 2)
                np.add.at(self._coded[m], owner[coded], added[coded] / 2)

    def by_field(self, by_feature: Floats) -> Floats:
        """Hand amounts of shape (features, classes) on to the fields that made those features.

        A regression's score is made by many. They share its amount by how far each has pushed the
        score the way that it went. If none has, the amount goes to no field.
        """
        encoder, k = self._encoder, by_feature.shape[1]
        scores, columns = np.split(encoder.position, [len(encoder.position) - encoder.d])
        result = np.zeros((len(self.fields), k))
        np.add.at(result, self.owner[:-1], by_feature[columns])
        by_model = self._coded[:, :, 1] - self._coded[:, :, 0]
        for feature, pushes in zip(scores, [*by_model, *self._coded.sum(0).T], strict=False):
            along = np.maximum(pushes * np.sign(pushes.sum()), 0.0)
            if along.any():
                result += np.outer(along / along.sum(), by_feature[feature])
        return result


def path_steps(forest: Forest, x: Floats) -> tuple[Floats, Floats]:
    """How the splits on each feature move the scores on the way of `x` down the trees.

    Returns that, of shape (features, classes), and the splits met, of shape (trees, features).
    """
    trees = np.arange(len(forest.serial))
    moved, splits = np.zeros((forest.d, forest.k)), np.zeros((len(trees), forest.d))
    node = np.zeros_like(trees)
    for _ in range(forest.depth):
        feature = forest.feature[trees, node]
        child = forest.child(trees, node, x[feature])
        change = forest.value[trees, child] - forest.value[trees, node]
        np.add.at(moved, feature, change[:, : forest.k])
        splits[trees, feature] += child != node
        node = child
    return moved, splits


def of_ids(state: Stack, attribution: NaiveAttribution) -> Floats:
    """What the ids' labels and their activity add, of shape (2, fields, classes)."""
    history, seen, k = state.history, state.encoder.tokens, len(state.scores.share)
    result = np.zeros((2, len(attribution.fields), k))
    n, spans = history.tmp_count[0], history.tmp_encoding.shape[1]
    of_spans, of_count = np.split(history.weight[history.tmp_group[:n]], [spans], axis=1)
    added = (of_spans[:, :, None] * history.tmp_encoding[:n]).sum(axis=1, dtype=float)
    added += of_count * history.tmp_log_count[:n, None]
    for columns in seen.tmp_column, seen.tmp_other:
        np.add.at(result[0], attribution.owner[columns[history.tmp_token[:n]]], added / 2)

    model, seen = state.activity.regression, state.activity.tokens
    slot = model.tmp_slot[0, : seen.tmp_count[0]]
    value = np.where(slot == ABSENT, 0.0, model.tmp_value[0, : len(slot)])
    by_place = value[:, None] * model.table.values[slot, ::2] * model.tmp_shrink[0]
    added = np.pad(by_place, ((0, 0), (0, 1)))[:, list(map(place, range(k)))]
    np.add.at(result[1], attribution.owner[seen.tmp_column[: len(slot)]], added)
    result[1] *= state.activity.helps[0]
    return result


def contributions(
    state: Stack, keys: Sequence[Key], sparse: Sequence[Hashable], label: int, rival: int
) -> dict[Hashable, float]:
    """What each field adds to the log-odds of the event just predicted, largest first.

    `BASELINE` has the rest: how common the classes are and have lately been.
    """
    quick, mixer, blend = state.quick, state.mixer, state.quick.blend
    features, k = state.encoder.tmp_features, len(state.scores.share)
    attribution = NaiveAttribution(state.encoder, keys, sparse)

    logits = np.zeros((parts.PARTS, len(attribution.fields), k))
    logits[parts.PLAIN : parts.PLAIN + MODELS] = attribution.regression
    logits[parts.LONG] = attribution.by_field(path_steps(state.long.forest, features)[0])
    logits[parts.LONG] += state.scores.tmp_lean[0] * attribution.regression[0]
    steps, splits = path_steps(quick.forest, features)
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

    logits[parts.HISTORY], logits[parts.ACTIVITY] = of_ids(state, attribution)

    by_class = np.tensordot(mixer.weight, logits, 1)
    amounts = by_class[:, label] - by_class[:, rival]
    scores = mixer.intercept + mixer.weight @ state.scores.tmp_logits.reshape(parts.PARTS, k)
    order = np.argsort(-abs(amounts), kind="stable")
    reasons = {attribution.fields[i]: float(amounts[i]) for i in order}
    return {**reasons, BASELINE: float(scores[label] - scores[rival] - amounts.sum())}
