"""Checks labels and weights, and numbers the classes in the order in which they were learned."""

import numbers
import re
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streamboost.core.amounts import quoted_number
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints
from streamboost.core.values import VALUE_LIMIT, is_missing, read_value

# Positive weights are held within these, so that sums and ratios of them stay finite.
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30
NO_LABEL = -1

# A missing value that a producer has turned into a string. "none" and "NA" may well be classes.
_NO_LABEL_TEXTS = frozenset(("null", "Null", "NULL", "nan", "NaN", "<NA>", "\\N"))
_BOOLEANS = {"true": True, "false": False}
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d{0,38}))(?:\.0+)?", re.ASCII)
_FRACTION = re.compile(r"-?\d{1,17}\.\d{1,20}", re.ASCII)


def spells_null(label: Any) -> bool:
    """Whether a label is a string such as "null", which stands for none."""
    return isinstance(label, str) and label in _NO_LABEL_TEXTS


def unquoted(label: Hashable) -> Hashable:
    """What all spellings of a label are equal to: 1, 1.0, True, "1", "1.0" and "true" are one.

    Only a number as JSON writes it loses its quotes, so the codes "01" and "1.10" stay apart from
    "1" and "1.1".
    """
    if not isinstance(label, str):
        return label
    if whole := _WHOLE.fullmatch(label):
        return int(whole[1])
    if _FRACTION.fullmatch(label) and repr(float(label)) == label:
        return float(label)
    return _BOOLEANS.get(label.lower(), label)


def check_label(label: Any) -> None:
    if is_missing(label) or not isinstance(label, str | numbers.Real | np.bool_):
        raise InputError(
            f"a label must be a string, a finite number or a boolean, not {label!r:.80}"
        )


def read_amount(label: Any) -> float | None:
    """A regressor's label, within ±VALUE_LIMIT, or None if it `spells_null`. It may be quoted."""
    if type(label) is float and -VALUE_LIMIT <= label <= VALUE_LIMIT:
        return label
    if spells_null(label):
        return None
    amount: Any = None
    if isinstance(label, str):
        amount = quoted_number(label)
    elif isinstance(label, numbers.Real | Decimal | np.bool_):
        amount = read_value("label", label)
    if amount is None:
        raise InputError(f"a regressor's label must be a finite number, not {label!r:.80}")
    return float(amount)


def read_amounts(labels: Sequence[Any]) -> Floats:
    """`read_amount` of each, with NaN for None."""
    return np.array([None if label is None else read_amount(label) for label in labels], float)


def read_levels(levels: Any) -> list[float]:
    """The levels of quantiles, which lie between 0 and 1."""
    given = list(levels) if isinstance(levels, Iterable) else None
    if given is None or not all(isinstance(q, numbers.Real) and 0 < float(q) < 1 for q in given):
        raise InputError(
            "the levels of quantiles must be numbers between 0 and 1, as in [0.05, 0.5, 0.95], "
            f"not {levels!r:.80}"
        )
    return list(map(float, given))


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
    """Numbers classes in the order of their arrival, up to `limit` of them if that is given.

    A class keeps the spelling in which it first came: see `unquoted`. The given `labels` are each
    a class, since a stored model may have learned two spellings apart.
    """

    def __init__(self, labels: Iterable[Hashable] = (), limit: int | None = None) -> None:
        self.labels: list[Any] = []
        self.numbers: dict[Hashable, int] = {}
        self._by_unquoted: dict[Hashable, int] = {}
        self._limit = limit
        for label in labels:
            if label is not None and label not in self.numbers:
                self._append(label)

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: Hashable) -> bool:
        return self.find(label) != NO_LABEL

    def find(self, label: Hashable) -> int:
        """The number of a label in any spelling, or `NO_LABEL` if it is no class."""
        number = self.numbers.get(label)
        return self._by_unquoted.get(unquoted(label), NO_LABEL) if number is None else number

    def spelling(self, label: Hashable) -> Hashable:
        """The label as its class is written, or as it is if it is no class."""
        return label if (number := self.find(label)) == NO_LABEL else self.labels[number]

    def fits(self, label: Hashable) -> bool:
        """Whether the label is known, or the limit allows one more."""
        return label in self or self._limit is None or len(self.labels) < self._limit

    def add(self, label: Hashable) -> int:
        """The label's number, or `NO_LABEL` for None. A new label gets the next one."""
        number = self.find(label)
        return self._append(label) if number == NO_LABEL and label is not None else number

    def _append(self, label: Hashable) -> int:
        number = len(self.labels)
        if self._limit is not None and number >= self._limit:
            raise InputError(
                f"the label {label!r:.80} would be one class more than "
                f"max_classes={self._limit}; raise that limit if the labels are right"
            )
        self.numbers[label] = number
        self._by_unquoted.setdefault(unquoted(label), number)
        self.labels.append(label)
        return number

    def encode(self, labels: Sequence[Hashable]) -> Ints:
        """`add` for each label."""
        numbers = {label: self.add(label) for label in dict.fromkeys(labels)}
        return np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))

    def preview(self, labels: Sequence[Any]) -> tuple[Ints, list[Hashable]]:
        """What `encode` would give, and all classes after it. Checks labels, and adds none.

        A label that `spells_null` counts as None, unless it is a class already.
        """
        try:
            new = [label for label in dict.fromkeys(labels) if label is not None]
            new = [label for label in new if label not in self]
        except TypeError:  # one of them is unhashable, which the check below names
            new = [label for label in labels if label is not None]
        for label in new:
            check_label(label)
        if nulls := set(filter(spells_null, new)):
            labels = [None if label in nulls else label for label in labels]
        index = ClassIndex(self.labels, self._limit) if new else self
        return index.encode(labels), index.labels
