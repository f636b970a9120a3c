"""Weighs the parts' scores by how they did on events that they had not seen."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.lanes import Singles
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.state import require_finite

# The precision of the weights' prior, and the mistakes that the weights remember.
_FIRMNESS, _MEMORY = 10.0, 3000.0
_INTERCEPT_FIRMNESS, _INTERCEPT_MEMORY = 1000.0, 3000.0
# A weight may be negative: when labels are late, the last few can point the wrong way.
_LEAST_WEIGHT = -1.0
_KEPT_AFTER_DRIFT = 0.1


@compiled
class Mixer(NamedTuple):
    """A regression with a weight a part and an intercept a score, by online Newton steps.

    It forgets by mistakes and not by events, so it is firm where a class is rare. The first part
    keeps its weight.
    """

    loss: Loss
    first_weights: tuple[float, ...]  # as a tuple, so that its length is known to the compiler
    weight: Floats  # (parts,)
    precision: Floats  # (parts, parts) fading sum of Hessians
    intercept: Floats  # (classes,)
    intercept_precision: Floats
    tmp_p: Floats  # (classes,)
    tmp_mean: Floats  # (parts,) of the scores, under the probabilities
    tmp_system: Floats  # (parts, parts + 1)

    @classmethod
    def blank(cls, loss: Loss, first_weights: tuple[float, ...]) -> "Mixer":
        k, parts = loss.k, len(first_weights)
        return cls(
            loss.fresh(),
            first_weights,
            weight=np.array(first_weights),
            precision=np.zeros((parts, parts)),
            intercept=np.zeros(k),
            intercept_precision=np.zeros(k),
            tmp_p=np.zeros(k),
            tmp_mean=np.zeros(parts),
            tmp_system=np.zeros((parts, parts + 1)),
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
        self.add_up(logits, len(self.first_weights), out)
        self.loss.activate(out)

    @not_inlined
    def learn(self, logits: Singles, y: Any, w: float) -> None:
        p, mean, system, k = self.tmp_p, self.tmp_mean, self.tmp_system, len(self.tmp_p)
        loss, parts, own = self.loss, len(self.first_weights), self.loss.output(y)
        self.predict(logits, p)
        loss.observe(p, y)
        forgotten = min(w * loss.miss(p, y) / _MEMORY, 0.5)
        for a in range(1, parts):
            mean[a] = 0.0
            for c in range(k):
                mean[a] += loss.hessian_factors(p, c)[1] * logits[a * k + c]
            slope = loss.slope(logits[a * k + own], mean[a], p, y)
            for b in range(1, a + 1):
                # Half the curvature and half the squared gradient, which tempers a surprise.
                hessian = slope * loss.slope(logits[b * k + own], mean[b], p, y)
                for c in range(k):
                    scaled = loss.hessian_factors(p, c)[0] * (logits[a * k + c] - mean[a])
                    hessian += scaled * (logits[b * k + c] - mean[b])
                total = (1.0 - forgotten) * self.precision[a, b] + 0.5 * w * hessian
                self.precision[a, b] = system[a, b] = system[b, a] = total
            system[a, a] += _FIRMNESS
            pull = _FIRMNESS * (self.first_weights[a] - self.weight[a])
            system[a, parts] = w * slope + forgotten * pull
        # Gaussian elimination, which leaves the Newton step in the last column.
        for a in range(1, parts):
            for b in range(a + 1, parts):
                factor = system[b, a] / system[a, a]
                for i in range(a, parts + 1):
                    system[b, i] -= factor * system[a, i]
        for a in range(parts - 1, 0, -1):
            for b in range(a + 1, parts):
                system[a, parts] -= system[a, b] * system[b, parts]
            system[a, parts] /= system[a, a]
            self.weight[a] = max(self.weight[a] + system[a, parts], _LEAST_WEIGHT)
        for c in range(k):
            miss, curvature = loss.derivatives(p, y, c)
            added = 0.5 * w * (curvature + miss * miss)
            kept = math.exp(-added * loss.pace() / _INTERCEPT_MEMORY)
            self.intercept_precision[c] = kept * self.intercept_precision[c] + added
            self.intercept[c] += w * miss / (self.intercept_precision[c] + _INTERCEPT_FIRMNESS)

    def restart(self) -> None:
        """Go back to the first weights."""
        for a in range(len(self.weight)):
            self.weight[a] = self.first_weights[a]
            for b in range(len(self.weight)):
                self.precision[a, b] = 0.0
        for c in range(len(self.intercept)):
            self.intercept[c] = self.intercept_precision[c] = 0.0

    def loosen(self) -> None:
        """After a drift, what the parts did before counts for little."""
        for a in range(len(self.weight)):
            for b in range(len(self.weight)):
                self.precision[a, b] *= _KEPT_AFTER_DRIFT
