"""Predictions as one array, and the one place that runs a model over a batch.

A model's predictions are float64[rows, 1 + classes]. Column 0 is the index of the predicted class,
`NO_ANSWER` if the model knew no class yet, or NaN if it was not asked. The other columns are the
probabilities, NaN for a class that the model did not know at the time. Padding with NaN therefore
keeps an old prediction valid when classes or models are added.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.classifier import Classifier
from streamboost.core.rows import Rows

Floats = NDArray[np.float64]
NO_ANSWER = -1
NO_LABEL = -1


class ClassIndex:
    """Numbers classes in the order of their arrival."""

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self._index: dict[Hashable, int] = {None: NO_LABEL}
        self.labels: list[Any] = []
        self.encode(list(labels))

    def __len__(self) -> int:
        return len(self.labels)

    def encode(self, labels: Sequence[Hashable]) -> NDArray[np.intp]:
        """The index of each label, `NO_LABEL` for None. New labels are added."""
        try:
            return np.fromiter(map(self._index.__getitem__, labels), np.intp, len(labels))
        except KeyError:
            for label in labels:
                if label not in self._index:
                    self._index[label] = len(self.labels)
                    self.labels.append(label.item() if isinstance(label, np.generic) else label)
            return self.encode(labels)


@dataclass
class Batch:
    """Steps in order: row i is predicted if `ask[i]`, then learned unless its label is None."""

    features: Sequence[Mapping[str, Any]]
    labels: Sequence[Any]
    weights: Any = None
    ask: Any = None
    rows: Rows | None = None

    def converted(self) -> Rows:
        """The features as arrays, made once for all compiled models."""
        if self.rows is None:
            self.rows = Rows.from_dicts(self.features)
        return self.rows


def run_model(model: Any, batch: Batch, classes: ClassIndex) -> Floats:
    """Predicts and learns a batch, and returns the predictions."""
    if isinstance(model, Classifier):
        return _run_compiled(model, batch, classes)
    return _run_row_by_row(model, batch, classes)


def _run_compiled(model: Classifier, batch: Batch, classes: ClassIndex) -> Floats:
    known = len(model.classes)
    proba = model._process(batch.converted(), batch.labels, batch.weights, batch.ask)
    columns = classes.encode(model.classes)
    out = np.full((len(proba), 1 + len(classes)), np.nan)
    out[:, 0] = columns[proba.argmax(axis=1)] if len(columns) else NO_ANSWER
    out[:, 1 + columns] = proba
    if len(columns) > known:
        taught = classes.encode(batch.labels)
        if batch.weights is not None:
            taught[np.asarray(batch.weights) == 0] = NO_LABEL
        for position, column in enumerate(columns[known:], known):
            unaware = slice(int(np.argmax(taught == column)) + 1)
            out[unaware, 1 + column] = np.nan
            if position == 0:
                out[unaware, 0] = NO_ANSWER
    return out


def _run_row_by_row(model: Any, batch: Batch, classes: ClassIndex) -> Floats:
    answers: dict[int, tuple[Any, Mapping[Any, float]]] = {}
    for i, (features, label) in enumerate(zip(batch.features, batch.labels, strict=True)):
        # River's own models take a missing value as an absent key, and fail on None.
        x = {name: value for name, value in features.items() if value is not None}
        if batch.ask is None or batch.ask[i]:
            answers[i] = _ask(model, x)
            classes.encode([answers[i][0], *answers[i][1]])
        weight = 1.0 if batch.weights is None else float(batch.weights[i])
        if label is None or weight == 0:
            continue
        if weight == 1:  # not every River model takes a weight
            model.learn_one(x, label)
        else:
            model.learn_one(x, label, w=weight)

    out = np.full((len(batch.labels), 1 + len(classes)), np.nan)
    for i, (answer, proba) in answers.items():
        indices = classes.encode([answer, *proba])
        out[i, 0] = indices[0]
        out[i, 1 + indices[1:]] = list(proba.values())
    return out


def _ask(model: Any, x: dict[str, Any]) -> tuple[Any, Mapping[Any, float]]:
    try:
        proba = model.predict_proba_one(x)
    except NotImplementedError:
        return model.predict_one(x), {}
    return max(proba, key=proba.__getitem__, default=None), proba
