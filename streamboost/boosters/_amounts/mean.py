"""Turns the location and spread of a transformed label into the mean of the amount."""

from typing import NamedTuple

from streamboost.boosters._amounts.transform import PowerTransform
from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._trees.lanes import Singles, singles
from streamboost.core.jit import compiled, not_inlined
from streamboost.core.losses import SquaredError

_MEDIAN, _SLOPE, _CONVEXITY, _WIDTH, _LAST_LABEL = range(5)
_FIRST_WEIGHTS = (1.0, 0.0, 1.0, 0.0, 0.0)
_DEVIATION = 1.2533  # of a normal distribution whose mean absolute error is 1


@compiled
class MeanCorrection(NamedTuple):
    """The inverse transform gives about the median, and with skew the mean lies above that.

    It starts from what normal errors would add, and learns the rest by weighted least squares.
    The last label is among its parts for series that jump far into a tail, where small errors of
    the location are large ones of the amount. Amounts are standardised here.
    """

    mixer: Mixer
    tmp_parts: Singles

    @classmethod
    def blank(cls) -> "MeanCorrection":
        return cls(Mixer.blank(SquaredError.blank(), _FIRST_WEIGHTS), singles(len(_FIRST_WEIGHTS)))

    @not_inlined
    def predict(
        self, transform: PowerTransform, location: float, spread: float, last: float, bound: float
    ) -> float:
        """`last` is the last label, transformed. No amount is taken to be larger than `bound`."""
        parts, least, most = self.tmp_parts, transform.unskew(-bound), transform.unskew(bound)
        location = min(max(location, least), most)
        deviation = min(_DEVIATION * spread, most - location, location - least)
        low, high = transform.reskew(location - deviation), transform.reskew(location + deviation)
        median = parts[_MEDIAN] = parts[_SLOPE] = transform.reskew(location)
        parts[_CONVEXITY], parts[_WIDTH] = 0.5 * (low + high) - median, 0.5 * (high - low)
        parts[_LAST_LABEL] = transform.reskew(min(max(last, least), most)) - median
        self.mixer.predict(parts, self.mixer.tmp_p)
        return self.mixer.tmp_p[0]

    def learn(self, amount: float, w: float) -> None:
        """Follows `predict`."""
        noise = self.mixer.loss.noise[0]
        self.mixer.learn(
            self.tmp_parts, amount, w * 2.0 * noise / (noise + self.tmp_parts[_WIDTH] ** 2)
        )
