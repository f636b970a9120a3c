"""Weighs the parts' scores by how they did on events that they had not seen."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.lanes import Singles
from streamboost.core.jit import Floats, compiled
from streamboost.core.state import require_finite
from streamboost.core.vectors import softmax

# The rows of what the parts say. Each has one score a class; all but the first add to the first.
PRIOR, LONG, QUICK, CORRECTION, SLOW_CORRECTION, PLAIN, PAIRED, TREND = range(8)
PARTS = 8
T: dict[str, Any] = {
    "w1": 0.4,
    "w2": 0.2,
    "w3": 0.3,
    "w4": 0.0,
    "w5": 0.25,
    "w6": 0.2,
    "w7": 0.0,
    "f1": 20.0,
    "f2": 20.0,
    "f3": 20.0,
    "f4": 20.0,
    "f5": 20.0,
    "f6": 20.0,
    "f7": 20.0,
    "memory": 1000.0,
    "level_memory": 300.0,
    "level_prior": 50.0,
    "least": 0.0,
    "after_drift": 0.1,
}


@compiled
class Mixer(NamedTuple):
    """A softmax regression with a weight a part and an intercept a class, by online Newton steps.

    It forgets by mistakes and not by events, so it is firm where a class is rare.
    """

    memory: float
    level_memory: float
    level_prior: float
    least: float
    after_drift: float
    weight: Floats  # (PARTS,)
    precision: Floats  # (PARTS, PARTS) fading sum of Hessians
    intercept: Floats  # (classes,)
    intercept_precision: Floats
    tmp_first_weight: Floats
    tmp_firmness: Floats  # the precision of the prior
    tmp_p: Floats  # (classes,)
    tmp_mean: Floats  # (PARTS,) of the scores, under the probabilities
    tmp_system: Floats  # (PARTS, PARTS + 1)

    @classmethod
    def blank(cls, k: int) -> "Mixer":
        first = np.array([1.0, *(T[f"w{i}"] for i in range(1, PARTS))])
        return cls(
            T["memory"], T["level_memory"], T["level_prior"], T["least"], T["after_drift"],
            weight=first.copy(),
            precision=np.zeros((PARTS, PARTS)),
            intercept=np.zeros(k),
            intercept_precision=np.zeros(k),
            tmp_first_weight=first,
            tmp_firmness=np.array([1.0, *(T[f"f{i}"] for i in range(1, PARTS))]),
            tmp_p=np.zeros(k),
            tmp_mean=np.zeros(PARTS),
            tmp_system=np.zeros((PARTS, PARTS + 1)),
        )  # fmt: skip

    def check(self) -> None:
        require_finite(self)

    def predict(self, said: Singles, out: Floats) -> None:
        k = len(out)
        for c in range(k):
            out[c] = self.intercept[c]
            for part in range(PARTS):
                out[c] += self.weight[part] * said[part * k + c]
        softmax(out)

    def learn(self, said: Singles, y: int, w: float) -> None:
        p, mean, system, k = self.tmp_p, self.tmp_mean, self.tmp_system, len(self.tmp_p)
        self.predict(said, p)
        forgotten = min(w * (1.0 - p[y]) / self.memory, 0.5)
        for a in range(1, PARTS):
            mean[a] = 0.0
            for c in range(k):
                mean[a] += p[c] * said[a * k + c]
            slope = said[a * k + y] - mean[a]
            for b in range(1, a + 1):
                # Half the curvature and half the squared gradient, which tempers a surprise.
                hessian = slope * (said[b * k + y] - mean[b])
                for c in range(k):
                    hessian += p[c] * (said[a * k + c] - mean[a]) * (said[b * k + c] - mean[b])
                total = (1.0 - forgotten) * self.precision[a, b] + 0.5 * w * hessian
                self.precision[a, b] = system[a, b] = system[b, a] = total
            system[a, a] += self.tmp_firmness[a]
            pull = self.tmp_firmness[a] * (self.tmp_first_weight[a] - self.weight[a])
            system[a, PARTS] = w * slope + forgotten * pull
        for a in range(1, PARTS):
            for b in range(a + 1, PARTS):
                factor = system[b, a] / system[a, a]
                for i in range(a, PARTS + 1):
                    system[b, i] -= factor * system[a, i]
        for a in range(PARTS - 1, 0, -1):
            for b in range(a + 1, PARTS):
                system[a, PARTS] -= system[a, b] * system[b, PARTS]
            system[a, PARTS] /= system[a, a]
            self.weight[a] = max(self.weight[a] + system[a, PARTS], self.least)
        for c in range(k):
            miss = (c == y) - p[c]
            added = 0.5 * w * (p[c] * (1.0 - p[c]) + miss * miss)
            kept = math.exp(-added / self.level_memory)
            self.intercept_precision[c] = kept * self.intercept_precision[c] + added
            self.intercept[c] += w * miss / (self.intercept_precision[c] + self.level_prior)

    def loosen(self) -> None:
        """After a drift, what the parts did before counts for little."""
        for a in range(PARTS):
            for b in range(PARTS):
                self.precision[a, b] *= self.after_drift
