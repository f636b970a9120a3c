"""Standardises amounts and takes out their skew, so that the learners need know no unit."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._trees.lanes import Singles
from streamboost.core.jit import Floats, compiled, kernel, not_inlined
from streamboost.core.state import require_finite, require_within

# Where the logarithm would be this much steeper than at the centre, a straight line takes over.
_STEEPEST = 4.0
# Beyond this many standard deviations, either tail is compressed by a further logarithm.
TAIL = 4.0
_LARGEST_EXPONENT = 60.0
LEAST_SCALE = 1e-30
# The numbers that `write` fills.
CELLS = 4


@kernel
def write_double(cells: Singles, value: float) -> None:
    """Keep 48 bits of a number, in two cells."""
    cells[0] = value
    cells[1] = value - cells[0]


@kernel
def read_double(cells: Singles) -> float:
    return np.float64(cells[0]) + cells[1]


@compiled
class PowerTransform(NamedTuple):
    """`log(1 + skew * u) / skew` of the standardised amount `u`, defined for all amounts.

    That is `u` itself for a skew of 0, and the standardised logarithm of a log-normal amount whose
    logarithm has the standard deviation `skew`. Every array holds one number.
    """

    centre: Floats
    scale: Floats
    skew: Floats

    @classmethod
    def blank(cls) -> "PowerTransform":
        return cls(np.zeros(1), np.ones(1), np.zeros(1))

    def check(self) -> None:
        require_finite(self)
        require_within("scale", self.scale, 0.5 * LEAST_SCALE, np.inf)

    def standardize(self, amount: float) -> float:
        return (amount - self.centre[0]) / self.scale[0]

    def amount(self, u: float) -> float:
        return self.centre[0] + self.scale[0] * u

    @not_inlined
    def unskew(self, u: float) -> float:
        skew, z = self.skew[0], u
        if skew:
            curved = max(skew * u, 1.0 / _STEEPEST - 1.0)
            z = (math.log1p(curved) + _STEEPEST * (skew * u - curved)) / skew
        return z if abs(z) <= TAIL else math.copysign(TAIL + math.log1p(abs(z) - TAIL), z)

    @not_inlined
    def reskew(self, z: float) -> float:
        """The inverse of `unskew`."""
        skew = self.skew[0]
        if abs(z) > TAIL:
            z = math.copysign(TAIL + math.expm1(min(abs(z) - TAIL, _LARGEST_EXPONENT)), z)
        if not skew:
            return z
        curved = max(skew * z, -math.log(_STEEPEST))
        return (math.expm1(min(curved, _LARGEST_EXPONENT)) + (skew * z - curved) / _STEEPEST) / skew

    def write(self, cells: Singles, shift: float) -> None:
        """With `shift` added to the centre, which may be far larger than the scale."""
        write_double(cells, self.centre[0] + shift)
        cells[2], cells[3] = self.scale[0], self.skew[0]

    def read(self, cells: Singles) -> None:
        self.centre[0] = read_double(cells)
        self.scale[0], self.skew[0] = max(cells[2], LEAST_SCALE), cells[3]
