"""Random numbers (SplitMix64) whose whole state is one array that belongs to the model."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import CALLABLE, Floats, kernel

Rng = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
_UNIT = 2.0**-53
# Below this mean a Poisson draw walks the distribution; from it on, it uses rejection.
_WALK_LIMIT = 10.0
# From this mean on, a draw differs from the mean by less than one part in a million.
_EXACT_LIMIT = 1e14


def seeded(seed: int) -> Rng:
    """A new state."""
    return mix(np.array([seed % 2**64], np.uint64))


def table(seed: int, *shape: int) -> Floats:
    """Uniform numbers in [0, 1) that depend on the seed and their position alone.

    A larger table therefore holds a smaller one in its leading corner.
    """
    bits = seeded(seed).reshape(())
    for size in shape:
        bits = mix(bits[..., None] + np.arange(1, size + 1, dtype=np.uint64) * _STEP)
    return (bits >> np.uint64(11)) * _UNIT


@kernel
def mix(z: Any) -> Any:
    """Scramble the bits of a `uint64`, or of an array of them."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


# Compiled for Python callers too, where 64-bit wrap-around would raise warnings.
@numba.njit(**CALLABLE)
def uniform(rng: Rng) -> float:
    """A draw from [0, 1)."""
    rng[0] += _STEP
    return np.int64(mix(rng[0]) >> np.uint64(11)) * _UNIT


@kernel
def below(rng: Rng, n: int) -> int:
    """A draw from 0, ..., n - 1."""
    return int(uniform(rng) * n)


@kernel
def poisson(rng: Rng, mean: float) -> float:
    """A Poisson draw, in bounded expected time for any mean."""
    if mean >= _EXACT_LIMIT:
        return mean
    if mean >= _WALK_LIMIT:
        return _poisson_by_rejection(rng, mean)
    u = uniform(rng)
    if u < 1.0 - mean:  # exp(-mean) is at least that: most small means need no exponential
        return 0.0
    k = 0.0
    mass = math.exp(-mean)
    while u >= mass > 0.0:
        u -= mass
        k += 1.0
        mass *= mean / k
    return k


@kernel
def _poisson_by_rejection(rng: Rng, mean: float) -> float:
    """Hörmann's transformed rejection with squeeze (1993)."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u = uniform(rng) - 0.5
        v = 1.0 - uniform(rng)
        edge = max(0.5 - abs(u), _UNIT)
        k = np.floor((2.0 * a / edge + b) * u + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            return k
        if k < 0.0 or (edge < 0.013 and v > edge):
            continue
        hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if math.log(hat) <= k * math.log(mean) - mean - math.lgamma(k + 1.0):
            return k
