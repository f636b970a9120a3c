"""Notices errors that come in runs, as when the level moves while labels are on their way."""

from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.core.state import require_within

_RUN, _MEMORY = 64.0, 1000.0


@compiled
class ErrorRuns(NamedTuple):
    """A run of errors with one cause is one piece of evidence, however many events it has.

    A mixer that counted each of them would fit its weights to the last few runs.
    """

    mean: Floats  # (1,) of the signs of the last `_RUN` errors
    square: Floats  # (1,) the fading mean square of that

    @classmethod
    def blank(cls) -> "ErrorRuns":
        return cls(np.zeros(1), np.zeros(1))

    def check(self) -> None:
        require_within("square", self.square, 0, np.inf)

    def independence(self, error: float) -> float:
        """Add an error. Returns about 1 if signs are independent, down to 1 / `_RUN`."""
        self.mean[0] += ((1.0 if error > 0.0 else -1.0) - self.mean[0]) / _RUN
        self.square[0] += (self.mean[0] ** 2 - self.square[0]) / _MEMORY
        return 1.0 / (1.0 + _RUN * self.square[0] ** 2)
