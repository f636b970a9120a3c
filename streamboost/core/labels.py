"""Checks labels and weights, and numbers the classes in the order in which they were learned."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints
from streamboost.core.rows import is_missing

# Positive weights are held within these, so that sums and ratios of them stay finite.
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30


def check_label(label: Any) -> None:
    if is_missing(label) or not isinstance(label, str | numbers.Real | np.bool_):
        raise InputError(
            f"a label must be a string, a finite number or a boolean, not {label!r:.80}"
        )


def read_weights(weights: Any, n: int) -> Floats:
    """`n` weights from one weight, a sequence of them, or None for ones."""
    try:
        w = np.broadcast_to(np.asarray(1.0 if weights is None else weights, np.float64), n)
    except (OverflowError, TypeError, ValueError):
        raise InputError(f"expected one weight, or one for each of the {n} rows") from None
    bad = ~(np.isfinite(w) & (w >= 0))
    if bad.any():
        raise InputError(f"a weight must be finite and not negative, not {w[bad][0]}")
    return np.where(w > 0, w.clip(MIN_WEIGHT, MAX_WEIGHT), 0.0)


def number_labels(
    index: dict[Any, int], labels: Sequence[Any], w: Floats, max_classes: int
) -> tuple[Ints, list[Hashable]]:
    """Each row's class, -1 where it teaches nothing, and the classes that `index` lacks.

    New classes get the next numbers, in order of appearance. `index` stays as it is.
    """
    if not w.all():
        labels = [label if weight else None for label, weight in zip(labels, w, strict=True)]
    numbers: dict[Any, int] = {None: -1, **index}
    try:
        new = [label for label in dict.fromkeys(labels) if label not in numbers]
    except TypeError:
        new = list(labels)  # one of them is unhashable, which the check below names
    for label in new:
        if label is not None:
            check_label(label)
    if len(index) + len(new) > max_classes:
        raise InputError(
            f"the label {new[max_classes - len(index)]!r:.80} would be one class more than "
            f"max_classes={max_classes}; raise that limit if the labels are right"
        )
    numbers.update(zip(new, range(len(index), max_classes), strict=False))
    return np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels)), new
