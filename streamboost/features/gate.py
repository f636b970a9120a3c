"""Hides from the trees the target encodings of fields that have not shown that they predict."""

from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, compiled, kernel
from streamboost.features.evidence import Residual, ScoreTests
from streamboost.features.rates import COLUMNS

_WIDTH = len(COLUMNS)
# A field is shown from the first z-score on, and hidden again below the second. They are far above
# chance because the regressions make better use of a weak field than trees, which fit its noise.
_SHOW_FROM, _HIDE_BELOW = 8.0, 5.0
# Nothing that is shown is hidden before the tests have had this sum of variances to go by.
_LEAST_EXPERIENCE = 300.0


@kernel
def field_index(column: int) -> int:
    """A number for the category field whose columns start here. That of `d` is more than any."""
    return column // _WIDTH


@compiled
class Gate(NamedTuple):
    """With a rare class, an id that tells nothing has rates that trees mistake for a signal."""

    shown: Flags  # (fields,) by `field_index`
    tests: ScoreTests
    experience: Floats  # (1,)
    # (fields,) how far the event's id has leaned to a class. Where labels are late, the owner puts
    # back what this was at the prediction: since then, the rest of a burst may have been learned.
    tmp_signal: Floats

    @classmethod
    def blank(cls, d: int) -> "Gate":
        fields = field_index(d)
        return cls(np.zeros(fields, bool), ScoreTests.blank(fields), np.zeros(1), np.zeros(fields))

    def learn(self, residual: Residual) -> None:
        self.experience[0] += residual.weight * residual.variance
        for field in range(len(self.shown)):
            self.tests.add(field, self.tmp_signal[field], residual)
            z = self.tests.z(field)
            if z >= _SHOW_FROM:
                self.shown[field] = True
            elif z < _HIDE_BELOW and self.experience[0] >= _LEAST_EXPERIENCE:
                self.shown[field] = False
