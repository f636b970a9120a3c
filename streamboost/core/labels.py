"""Checks labels and weights, and numbers the classes in the order in which they were learned."""

import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints
from streamboost.core.values import is_missing

# Positive weights are held within these, so that sums and ratios of them stay finite.
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30
NO_LABEL = -1


def check_label(label: Any) -> None:
    if is_missing(label) or not isinstance(label, str | numbers.Real | np.bool_):
        raise InputError(
            f"a label must be a string, a finite number or a boolean, not {label!r:.80}"
        )


def read_weights(weights: Any, n: int) -> Floats:
    """`n` weights from one weight, a sequence of them, or None for ones."""
    if weights is None:
        return np.ones(n)
    try:
        w = np.broadcast_to(np.asarray(weights, np.float64), n)
    except (OverflowError, TypeError, ValueError):
        raise InputError(f"expected one weight, or one for each of the {n} rows") from None
    bad = ~(np.isfinite(w) & (w >= 0))
    if bad.any():
        raise InputError(f"a weight must be finite and not negative, not {w[bad][0]}")
    return np.where(w > 0, w.clip(MIN_WEIGHT, MAX_WEIGHT), 0.0)


class ClassIndex:
    """Numbers classes in the order of their arrival, up to `limit` of them if that is given."""

    def __init__(self, labels: Iterable[Hashable] = (), limit: int | None = None) -> None:
        self.labels: list[Any] = []
        self.numbers: dict[Hashable, int] = {}
        self._limit = limit
        for label in labels:
            self.add(label)

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: Hashable) -> bool:
        return label in self.numbers

    def fits(self, label: Hashable) -> bool:
        """Whether the label is known, or the limit allows one more."""
        return label in self.numbers or self._limit is None or len(self.labels) < self._limit

    def add(self, label: Hashable) -> int:
        """The label's number, or `NO_LABEL` for None. A new label gets the next one."""
        if label is None:
            return NO_LABEL
        if label not in self.numbers:
            if not self.fits(label):
                raise InputError(
                    f"the label {label!r:.80} would be one class more than "
                    f"max_classes={self._limit}; raise that limit if the labels are right"
                )
            self.numbers[label] = len(self.labels)
            self.labels.append(label)
        return self.numbers[label]

    def encode(self, labels: Sequence[Hashable]) -> Ints:
        """`add` for each label."""
        numbers = {label: self.add(label) for label in dict.fromkeys(labels)}
        return np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))

    def preview(self, labels: Sequence[Any]) -> tuple[Ints, list[Hashable]]:
        """What `encode` would give, and all classes after it. Checks labels, and adds none."""
        try:
            new = [label for label in dict.fromkeys(labels) if label not in self.numbers]
        except TypeError:
            new = list(labels)  # one of them is unhashable, which the check below names
        for label in new:
            if label is not None:
                check_label(label)
        index = ClassIndex(self.labels, self._limit) if new else self
        return index.encode(labels), index.labels
