"""A linear model beside the trees, for slanted boundaries and the first few events."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.lanes import Singles, add, clear, dot, padded, singles
from streamboost.core.jit import Floats, compiled
from streamboost.core.losses import Loss
from streamboost.core.scaler import Scaler

_LEARNING_RATE = 0.2
# Events that the scaler and the step sizes remember, so that both follow a drift.
_MEMORY = 2000.0


@compiled
class Linear(NamedTuple):
    """Row 0 of each array is the intercept's, and row j + 1 that of feature j."""

    k: int
    scaler: Scaler
    coefficients: Singles  # (features + 1, padded classes)
    squares: Floats  # (features + 1,) fading sum of squared gradients, as in RMSProp
    tmp_z: Floats  # (features + 1,) 1, then the standardised features
    tmp_score: Singles
    tmp_gradient: Singles

    @classmethod
    def blank(cls, d: int, k: int) -> "Linear":
        width = padded(k)
        rows = singles(d + 1, width), np.zeros(d + 1), np.ones(d + 1)
        return cls(k, Scaler.blank(d), *rows, singles(width), singles(width))

    def narrow(self, d: int) -> "Linear":
        return self._replace(tmp_z=self.tmp_z[: d + 1])

    def forward(self, x: Floats) -> None:
        self.scaler.standardize(x)
        for j in range(len(x)):
            self.tmp_z[j + 1] = self.scaler.tmp_z[j]
        clear(self.tmp_score)
        for j in range(len(self.tmp_z)):
            add(self.tmp_score, self.coefficients[j], self.tmp_z[j])

    def learn(self, loss: Loss, x: Floats, y: Any, w: float) -> None:
        gradient = self.tmp_gradient
        loss.activate_row(self.tmp_score, gradient)
        for c in range(self.k):
            gradient[c] = loss.step(gradient, y, c, w)
        square = dot(gradient, gradient, self.k)
        for j in range(len(self.tmp_z)):
            z = self.tmp_z[j]
            if z != 0.0:
                self.squares[j] = (1.0 - 1.0 / _MEMORY) * self.squares[j] + square * z * z
                add(
                    self.coefficients[j],
                    gradient,
                    _LEARNING_RATE * z / math.sqrt(1.0 + self.squares[j]),
                )
        self.scaler.update(x, 1.0)
        for j in range(len(x)):
            if self.scaler.weight[j] > _MEMORY:
                self.scaler.squares[j] *= _MEMORY / self.scaler.weight[j]
                self.scaler.weight[j] = _MEMORY
