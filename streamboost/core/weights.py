"""Weights as multiples of their recent mean, so that their scale does not matter."""

from streamboost.core.jit import Floats, kernel

_MEMORY = 1000
_LIGHTEST = 1e-6


@kernel
def relative_weight(mean: Floats, events: float, w: float) -> float:
    """Add the weight of example number `events` to `mean[0]`, and return it over that mean."""
    mean[0] += 1.0 / min(events, _MEMORY) * (w - mean[0])
    return max(w / mean[0], _LIGHTEST)
