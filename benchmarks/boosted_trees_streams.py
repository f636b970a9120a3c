"""The streams on which BoostedTrees is measured, as arrays. All are bundled or generated."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from river import datasets
from river.datasets import synth

DRIFT_EVENTS = 16_000
DRIFT_AT = 10_000
GRADUAL_WIDTH = 2_000
GENERATORS = ("Agrawal", "SEA", "Hyperplane", "RandomRBF")

OTHER_EVENTS = 10_000
OTHERS = {
    "Phishing": datasets.Phishing(),
    "Bananas": datasets.Bananas(),
    "Shuttle": datasets.Shuttle(),
    "LED": synth.LED(seed=1, noise_percentage=0.1, irrelevant_features=True),
    "Waveform": synth.Waveform(seed=1),
    "RandomTree": synth.RandomTree(1, 1, n_classes=4, n_num_features=10, n_cat_features=0),
    "Sine": synth.Sine(seed=1, has_noise=True),
}


def as_arrays(stream: Iterable[Any], n: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first `n` events of a River stream whose features are all numbers."""
    xs, ys = zip(*itertools.islice(stream, n), strict=True)
    return np.array([list(x.values()) for x in xs], dtype=float), np.array(ys)


def concepts(generator: str) -> tuple[Any, Any]:
    """The concept before the drift and the one after it."""
    if generator == "Agrawal":
        return tuple(synth.Agrawal(f, seed=f, perturbation=0.05) for f in (2, 6))
    if generator == "SEA":
        return tuple(synth.SEA(variant, noise=0.1, seed=variant) for variant in (2, 3))
    if generator == "Hyperplane":
        return tuple(synth.Hyperplane(seed, n_features=10, mag_change=0.001) for seed in (1, 2))
    return tuple(synth.RandomRBF(seed, seed, n_classes=4, n_features=10) for seed in (1, 2))


def drifting(generator: str, gradual: bool) -> tuple[np.ndarray, np.ndarray]:
    """A stream that changes concept at `DRIFT_AT`, at once or along a sigmoid."""
    (X, y), (new_X, new_y) = (as_arrays(c, DRIFT_EVENTS) for c in concepts(generator))
    # River's ConceptDriftStream overflows on narrow drifts; this is its sigmoid, as a tanh.
    distance = (np.arange(DRIFT_EVENTS) - DRIFT_AT) / (GRADUAL_WIDTH if gradual else 1)
    is_new = np.random.default_rng(0).random(DRIFT_EVENTS) < (1 + np.tanh(2 * distance)) / 2
    return np.where(is_new[:, None], new_X, X), np.where(is_new, new_y, y)
