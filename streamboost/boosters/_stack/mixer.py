"""Weighs the parts' scores by how they did on events that they had not seen."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._stack.scores import PARTS
from streamboost.boosters._trees.lanes import Singles
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.state import require_finite
from streamboost.core.vectors import softmax

_FIRST_WEIGHTS = (1.0, 0.4, 0.2, 0.3, 0.0, 0.25, 0.2, 0.0, 0.1, 0.5)
# The precision of the weights' prior, and the mistakes that the weights remember.
_FIRMNESS, _MEMORY = 10.0, 3000.0
_INTERCEPT_FIRMNESS, _INTERCEPT_MEMORY = 1000.0, 3000.0
# A weight may be negative: when labels are late, the last few can point the wrong way.
_LEAST_WEIGHT = -1.0
_KEPT_AFTER_DRIFT = 0.1


@compiled
class Mixer(NamedTuple):
    """A softmax regression with a weight a part and an intercept a class, by online Newton steps.

    It forgets by mistakes and not by events, so it is firm where a class is rare.
    """

    weight: Floats  # (PARTS,)
    precision: Floats  # (PARTS, PARTS) fading sum of Hessians
    intercept: Floats  # (classes,)
    intercept_precision: Floats
    tmp_p: Floats  # (classes,)
    tmp_mean: Floats  # (PARTS,) of the scores, under the probabilities
    tmp_system: Floats  # (PARTS, PARTS + 1)

    @classmethod
    def blank(cls, k: int) -> "Mixer":
        return cls(
            weight=np.array(_FIRST_WEIGHTS),
            precision=np.zeros((PARTS, PARTS)),
            intercept=np.zeros(k),
            intercept_precision=np.zeros(k),
            tmp_p=np.zeros(k),
            tmp_mean=np.zeros(PARTS),
            tmp_system=np.zeros((PARTS, PARTS + 1)),
        )

    def check(self) -> None:
        require_finite(self)

    def add_up(self, logits: Singles, parts: int, out: Floats) -> None:
        """The mixed logits of the first `parts`."""
        k = len(out)
        for c in range(k):
            out[c] = self.intercept[c]
            for part in range(parts):
                out[c] += self.weight[part] * logits[part * k + c]

    def predict(self, logits: Singles, out: Floats) -> None:
        self.add_up(logits, PARTS, out)
        softmax(out)

    @not_inlined
    def learn(self, logits: Singles, y: int, w: float) -> None:
        p, mean, system, k = self.tmp_p, self.tmp_mean, self.tmp_system, len(self.tmp_p)
        self.predict(logits, p)
        forgotten = min(w * (1.0 - p[y]) / _MEMORY, 0.5)
        for a in range(1, PARTS):
            mean[a] = 0.0
            for c in range(k):
                mean[a] += p[c] * logits[a * k + c]
            slope = logits[a * k + y] - mean[a]
            for b in range(1, a + 1):
                # Half the curvature and half the squared gradient, which tempers a surprise.
                hessian = slope * (logits[b * k + y] - mean[b])
                for c in range(k):
                    hessian += p[c] * (logits[a * k + c] - mean[a]) * (logits[b * k + c] - mean[b])
                total = (1.0 - forgotten) * self.precision[a, b] + 0.5 * w * hessian
                self.precision[a, b] = system[a, b] = system[b, a] = total
            system[a, a] += _FIRMNESS
            pull = _FIRMNESS * (_FIRST_WEIGHTS[a] - self.weight[a])
            system[a, PARTS] = w * slope + forgotten * pull
        # Gaussian elimination, which leaves the Newton step in the last column.
        for a in range(1, PARTS):
            for b in range(a + 1, PARTS):
                factor = system[b, a] / system[a, a]
                for i in range(a, PARTS + 1):
                    system[b, i] -= factor * system[a, i]
        for a in range(PARTS - 1, 0, -1):
            for b in range(a + 1, PARTS):
                system[a, PARTS] -= system[a, b] * system[b, PARTS]
            system[a, PARTS] /= system[a, a]
            self.weight[a] = max(self.weight[a] + system[a, PARTS], _LEAST_WEIGHT)
        for c in range(k):
            miss = (c == y) - p[c]
            added = 0.5 * w * (p[c] * (1.0 - p[c]) + miss * miss)
            kept = math.exp(-added / _INTERCEPT_MEMORY)
            self.intercept_precision[c] = kept * self.intercept_precision[c] + added
            self.intercept[c] += w * miss / (self.intercept_precision[c] + _INTERCEPT_FIRMNESS)

    def loosen(self) -> None:
        """After a drift, what the parts did before counts for little."""
        for a in range(PARTS):
            for b in range(PARTS):
                self.precision[a, b] *= _KEPT_AFTER_DRIFT
