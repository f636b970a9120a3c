"""Traces what the encoder has computed back to the fields of the event."""

from collections.abc import Hashable, Sequence

import numpy as np

from streamboost.core.jit import Floats
from streamboost.core.values import Key
from streamboost.features import tokens
from streamboost.features.encoder import Encoder
from streamboost.features.regression import MODELS, place
from streamboost.features.table import ABSENT


class Attribution:
    """Of the event that `encoder` has just looked at. `sparse` names its sparse tokens.

    `fields` are those of the model's columns, then the sparse ones. `regression` has the shape
    (models, fields, classes), and its sum over the fields is each regression's score.
    """

    def __init__(self, encoder: Encoder, keys: Sequence[Key], sparse: Sequence[Hashable]) -> None:
        self.fields = list(dict.fromkeys([*(name for name, _ in keys), *sparse]))
        number = {name: i for i, name in enumerate(self.fields)}
        self._encoder = encoder
        # The last stands for no column.
        self._owner = np.array([*(number[name] for name, _ in keys), 0])
        seen, model = encoder.tokens, encoder.regression
        n, k = seen.tmp_count[0], len(model.tmp_p)
        owners = self._owner[[seen.tmp_column[:n], seen.tmp_other[:n]]]
        loose = np.flatnonzero(seen.tmp_kind[:n] == tokens.SPARSE)
        owners[:, loose] = [number[name] for name in sparse[: len(loose)]]

        self.regression = np.zeros((MODELS, len(self.fields), k))
        self._coded = np.zeros_like(self.regression)
        coded = seen.tmp_kind[:n] < tokens.SLOPE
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
        np.add.at(result, self._owner[:-1], by_feature[columns])
        by_model = self._coded[:, :, 1] - self._coded[:, :, 0]
        for feature, pushes in zip(scores, [*by_model, *self._coded.sum(0).T], strict=False):
            along = np.maximum(pushes * np.sign(pushes.sum()), 0.0)
            if along.any():
                result += np.outer(along / along.sum(), by_feature[feature])
        return result
