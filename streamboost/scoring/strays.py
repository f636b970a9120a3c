"""Tells a stream's real classes from stray labels, such as a misspelling, by their counts alone."""

from collections import Counter
from typing import Any

# A third class with a quarter of the second's events is as plausible a target as the second.
_RIVAL_SHARE = 1 / 4
# A class that is left out of a mean must be rare in both ways, so that small data sets and the
# rare classes of large ones keep the textbook's figure.
STRAY_EVENTS, STRAY_SHARE = 10, 1 / 1000


def two_classes(actual: Counter[Any]) -> list[Any]:
    """The two commonest classes, the commoner first. Empty if a third class rivals them.

    Of equals the later name comes second, such as 1, True and "yes", so the order in which
    partitions met them does not matter.
    """
    ordered = _commonest_first(actual)
    if len(ordered) > 2:
        second, third = actual[ordered[1]], actual[ordered[2]]
        if third == second or (third > 1 and third >= _RIVAL_SHARE * second):
            return []
    return ordered[:2]


def stray_classes(actual: Counter[Any]) -> set[Any]:
    """The classes, past the two commonest, that are too rare to count in a mean over classes."""
    limit = min(STRAY_EVENTS, STRAY_SHARE * actual.total())
    return {label for label in _commonest_first(actual)[2:] if actual[label] < limit}


def _commonest_first(actual: Counter[Any]) -> list[Any]:
    return sorted(actual, key=lambda label: (-actual[label], repr(label)))
