"""Running tests of whether a signal predicts the label, by which the encoder makes its choices."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import compiled, kernel

# In units of squared residual, so that a rare class is remembered for more events: this is about
# 4,000 events of two even classes, or 1,000 examples of a rare one.
_MEMORY = 1000.0
# A cell keeps about its last 100 residuals.
_CELL_KEEP = 0.99


class Residual(NamedTuple):
    """A label, as one number, less the expected one, its variance, and the example's weight."""

    value: float
    variance: float
    weight: float


@kernel
def pair_index(a: Any, b: Any) -> int:
    """A number for the unordered pair of `a` and `b`, however many things there are."""
    high = np.int64(max(a, b))
    return high * (high + 1) // 2 + min(a, b)


@compiled
class ScoreTests(NamedTuple):
    """Each `z` is about standard normal if the signal tells nothing, and grows if it does."""

    sum_products: NDArray[np.float32]  # (tests,) of signal and residual, fading
    variance: NDArray[np.float32]  # of that sum

    @classmethod
    def blank(cls, tests: int) -> "ScoreTests":
        return cls(np.zeros(tests, np.float32), np.zeros(tests, np.float32))

    def add(self, test: int, signal: float, residual: Residual) -> None:
        # Half the observed and half the expected, as either alone is too low for a rare class.
        spread = 0.5 * (residual.value**2 + residual.variance)
        keep, weighted = (
            1.0 - min(residual.weight * spread / _MEMORY, 1.0),
            residual.weight * signal,
        )
        self.sum_products[test] = keep * self.sum_products[test] + weighted * residual.value
        self.variance[test] = keep * keep * self.variance[test] + weighted * weighted * spread

    def z(self, test: int) -> float:
        return self.sum_products[test] / math.sqrt(self.variance[test] + 1e-9)


@compiled
class KeyTests(NamedTuple):
    """Tests whether events with the same key have alike residuals.

    The signal is the sum of the key's earlier residuals, from a count sketch that all tests share.
    That is far cheaper than a model of each candidate, and collisions only add noise.
    """

    sketch: NDArray[np.float32]  # its length is a power of two
    tests: ScoreTests

    @classmethod
    def blank(cls, tests: int, cells: int) -> "KeyTests":
        return cls(np.zeros(cells, np.float32), ScoreTests.blank(tests))

    def add(self, test: int, key: Any, residual: Residual) -> None:
        cell = key & np.uint64(len(self.sketch) - 1)
        sign = 1.0 - 2.0 * np.float64(key >> np.uint64(63))
        self.tests.add(test, sign * self.sketch[cell], residual)
        self.sketch[cell] = _CELL_KEEP * self.sketch[cell] + sign * residual.value

    def z(self, test: int) -> float:
        return self.tests.z(test)
