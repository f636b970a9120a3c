"""Small kernels: over one number for each class, and over the weights of examples."""

import math

from streamboost.core.jit import Floats, kernel

_WEIGHT_MEMORY = 1000
_LIGHTEST = 1e-6


@kernel
def fill(values: Floats, value: float) -> None:
    for k in range(len(values)):
        values[k] = value


@kernel
def argmax(values: Floats) -> int:
    """The first position of the largest value."""
    best = 0
    for k in range(1, len(values)):
        if values[k] > values[best]:
            best = k
    return best


@kernel
def rival(values: Floats, y: int) -> int:
    """The best position other than `y`, or `y` if it is the only one."""
    best = y
    for k in range(len(values)):
        if k != y and (best == y or values[k] > values[best]):
            best = k
    return best


@kernel
def normalize(values: Floats) -> None:
    """Scale non-negative values to sum to 1. All zeros become uniform."""
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    for k in range(len(values)):
        values[k] = values[k] / total if total > 0.0 else 1.0 / len(values)


@kernel
def exponentiate(values: Floats) -> None:
    """Replace each value with exp(value - the largest)."""
    top = values[argmax(values)]
    for k in range(len(values)):
        gap = values[k] - top
        # The floor keeps clear of subnormal numbers, on which processors are very slow.
        values[k] = math.exp(max(gap, -200.0)) if gap < 0.0 else 1.0


@kernel
def softmax(values: Floats) -> None:
    """Turn scores into probabilities, in place."""
    exponentiate(values)
    normalize(values)


@kernel
def relative_weight(mean: Floats, events: float, w: float) -> float:
    """Add the weight of example number `events` to `mean[0]`, and return it over that mean."""
    mean[0] += 1.0 / min(events, _WEIGHT_MEMORY) * (w - mean[0])
    return max(w / mean[0], _LIGHTEST)
