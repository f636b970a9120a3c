"""The data of a simulation, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import ClassIndex
from streamboost.core.one_hot import OneHotColumns
from streamboost.core.values import Features
from streamboost.gossip.simulation.newscast import MAX_NODES

Examples = Iterable[tuple[Features, Any]]


@dataclass(frozen=True)
class Records:
    """Row i of `X` and `y` lives on node i. As in the paper, all know the features and classes."""

    X: Floats
    y: Ints
    test_X: Floats
    test_y: Ints  # NO_LABEL for a class that no node has
    classes: int

    @classmethod
    def encode(cls, train: Examples, test: Examples, model: Classifier) -> "Records":
        (rows, labels), (test_rows, test_labels) = _split(train), _split(test)
        if not 2 <= len(labels) <= MAX_NODES:
            raise InputError(
                f"a network has one node for each training record, from 2 to {MAX_NODES:,}, "
                f"but there are {len(labels):,}"
            )
        if not test_labels:
            raise InputError("the test data has no labelled record")
        if rows.present_names().isdisjoint(test_rows.present_names()):
            raise InputError("the test data has none of the training data's features")
        columns = OneHotColumns(model.max_features, model.max_categories, type(model).__name__)
        for key in dict.fromkeys(key for _, key in columns.encode(rows).unknown):
            columns.extend(columns.admit([key]))
        y, classes = ClassIndex(limit=model.max_classes).preview(labels)
        test_y = np.array(list(map(ClassIndex(classes).find, test_labels)))
        X, test_X = columns.encode(rows).rows, columns.encode(test_rows).rows
        return cls(X, y, test_X, test_y, len(classes))


def _split(examples: Examples) -> tuple[Batch, list[Any]]:
    pairs = list(examples)
    return Batch.from_dicts([x for x, _ in pairs]), [y for _, y in pairs]
