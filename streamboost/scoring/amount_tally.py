"""A regressor's errors, counted a batch at a time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring.amount_counts import FIRST_OF_QUANTILES, AmountCounts, ErrorSums
from streamboost.scoring.predictions import Floats

_TERMS = len(ErrorSums._fields)


class AmountTally:
    """Its sums are exact: each is kept as a few floats, of which the first is the rounded sum.

    So any batches give the same bits, and a wild label that is corrected leaves no trace.
    """

    def __init__(self) -> None:
        self._sums: list[list[float]] = [[] for _ in range(_TERMS)]
        self._window = np.zeros((0, _TERMS))

    def update(self, terms: Floats, window: int, amount: int) -> None:
        """`terms` are from `error_terms`. An `amount` of -1 takes them back."""
        self._sums = list(map(_exact_sum, self._sums, (amount * terms.T).tolist()))
        if amount > 0:
            self._window = np.concatenate([self._window, terms])[-window:]
            return
        for row in terms:
            same = np.flatnonzero((self._window == row).all(axis=1))
            self._window = np.delete(self._window, same[-1:], axis=0)

    def forget_quantiles(self) -> None:
        """Their levels have changed."""
        self._sums[FIRST_OF_QUANTILES:] = [[] for _ in range(FIRST_OF_QUANTILES, _TERMS)]
        self._window[:, FIRST_OF_QUANTILES:] = 0.0

    def counts(self) -> AmountCounts:
        total = ErrorSums(*map(math.fsum, self._sums))
        return AmountCounts(total, ErrorSums(*self._window.sum(axis=0).tolist()))

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {"sums": self._sums[:]}, {"window": self._window.copy()}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> "AmountTally":
        tally = cls()
        tally._sums, tally._window = list(header["sums"]), np.array(arrays["window"], float)
        return tally


def _exact_sum(parts: list[float], terms: list[float]) -> list[float]:
    rest, found = parts + terms, []
    while rounded := math.fsum(rest):
        found.append(rounded)
        rest.append(-rounded)
    return found
