"""Traces what the encoder has computed back to the fields of the event."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.values import Key
from streamboost.features import tokens
from streamboost.features.encoder import MODELS, Encoder

# The field of all sparse tokens, where their own names are not known.
WORDS = "(words)"


def number_fields(
    keys: Sequence[Key], sparse: Sequence[Sequence[Hashable]] | None, rows: int
) -> tuple[list[Hashable], Ints, Ints]:
    """The fields, the index of each column's field, and of that of each row's sparse tokens.

    The fields are those of the columns `keys`, and then the names in `sparse`, or else `WORDS`.
    """
    index: dict[Hashable, int] = {}
    by_column = np.array([index.setdefault(name, len(index)) for name, _ in keys], np.int64)
    if sparse is None:
        by_token = np.full((rows, 1), index.setdefault(WORDS, len(index)), np.int64)
    else:
        by_token = np.zeros((rows, max(map(len, sparse), default=0) or 1), np.int64)
        for row, names in enumerate(sparse):
            if names:
                by_token[row, : len(names)] = [index.setdefault(n, len(index)) for n in names]
    return list(index), by_column, by_token


@compiled
class Attribution(NamedTuple):
    """Its methods read the encoder's last forward pass, and add to `out`, a number a field."""

    column_field: Ints  # (columns,)
    sparse_field: Ints  # (rows, tokens); a row's last serves for any further tokens
    # (MODELS, classes, fields) each field's part of the regressions' `tmp_coded_score`
    tmp_coded: Floats

    @not_inlined
    def add_regressions(self, encoder: Encoder, row: int, weights: Floats, out: Floats) -> None:
        """Add each field's part of the regressions' scores, times `weights[model, class]`."""
        seen, regression, coded = encoder.tokens, encoder.regression, self.tmp_coded
        k = weights.shape[1]
        for m in range(MODELS):
            for c in range(k):
                for field in range(len(out)):
                    coded[m, c, field] = 0.0
        n_sparse = 0
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] == tokens.SPARSE:
                first = self.sparse_field[row, min(n_sparse, self.sparse_field.shape[1] - 1)]
                second = first
                n_sparse += 1
            else:
                first = self.column_field[seen.tmp_column[i]]
                second = self.column_field[seen.tmp_other[i]]
            for m in range(MODELS):
                for c in range(k):
                    half = 0.5 * regression.term(m, i, c)
                    for field in (first, second):  # which differ for a pair of categories
                        out[field] += weights[m, c] * half
                        if seen.tmp_for_trees[i]:
                            coded[m, c, field] += half

    @not_inlined
    def add_features(self, encoder: Encoder, by_feature: Floats, out: Floats) -> None:
        """Pass on an amount for each of the encoder's features. Follows `add_regressions`.

        Many fields make a regression's score. They share its amount by how far each has pushed the
        score in the direction that it went. If none has, the amount goes to no field.
        """
        n_scores, loss = len(encoder.position) - encoder.d, encoder.regression.loss
        for j in range(encoder.d):
            out[self.column_field[j]] += by_feature[encoder.position[n_scores + j]]
        for score in range(n_scores):
            up = down = 0.0
            for field in range(len(out)):
                push = self.push(loss, score, field)
                up, down = up + max(push, 0.0), down + min(push, 0.0)
            if up + down != 0.0:
                total = up if up + down > 0.0 else down
                amount = by_feature[encoder.position[score]]
                for field in range(len(out)):
                    out[field] += amount * max(self.push(loss, score, field) / total, 0.0)

    def push(self, loss: Loss, score: int, field: int) -> float:
        """A field's part of one of the scores that the encoder gives as features."""
        coded = self.tmp_coded
        if score < MODELS:
            return loss.margin(coded[score, :, field])
        return coded[0, score - MODELS, field] + coded[1, score - MODELS, field]
