"""Predictions as one array.

A model's predictions are float64[rows, 1 + classes]. Column 0 is the index of the predicted class,
`NO_ANSWER` if the model knew no class yet, or NaN if it was not asked. The other columns are the
probabilities, NaN for a class that the model did not know at the time. Padding with NaN therefore
keeps an old prediction valid when classes or models are added.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.values import as_text

Floats = NDArray[np.float64]
NO_ANSWER = -1


def find_class(classes: Sequence[Any], wanted: Any) -> int | None:
    """The index of a class that the settings name, also if they have 1 for "1"."""
    if wanted in classes:
        return classes.index(wanted)
    return next((k for k, label in enumerate(classes) if as_text(label) == as_text(wanted)), None)


def widened(predictions: Floats, n_classes: int) -> Floats:
    """Predictions from when there were fewer classes, with the later ones as unknown."""
    if predictions.shape[-1] > n_classes:
        return predictions
    out = np.full((*predictions.shape[:-1], 1 + n_classes), np.nan)
    out[..., : predictions.shape[-1]] = predictions
    return out


def plain(labels: Sequence[Any]) -> tuple[Any, ...]:
    """A model that was trained on an array has NumPy's scalars for classes."""
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
