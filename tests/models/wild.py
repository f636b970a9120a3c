"""A stream with wild values, and models that the first release let them ruin.

`python -m tests.models.wild FOLDER` wrote those models, on that release.
"""

import sys
from pathlib import Path

import numpy as np

import streamboost
from streamboost.boosters.catalog import parse_model

RUINED = {
    **{
        name: f"{name}()"
        for name in ("Perceptron", "GaussianNB", "BernoulliNB", "MLP", "SigmoidStump", "Adaline")
    },
    "Histogram": "Histogram(n_features=2)",
    "HistogramStump": "HistogramStump()",
    "HoeffdingTree": "HoeffdingTree()",
    "KNN": "KNN(window_size=200)",
    "FilterBoost": "FilterBoost(max_models=50)",
}


def stream(n, rows=(), value=0.0, seed=0):
    """The first feature all but decides the label. In `rows` it is replaced by `value`."""
    X = np.random.default_rng(seed).normal(size=(n, 2))
    y = X[:, 0] + 0.2 * X[:, 1] > 0
    X[:, 0] = 20 + 5 * X[:, 0]
    X[list(rows), 0] = value
    return X, y


if __name__ == "__main__":
    for name, spec in RUINED.items():
        model = parse_model(spec, 1)
        model.learn_many(*stream(10_000, [3], 1e30, seed=1))
        streamboost.save(model, Path(sys.argv[1]) / f"{name}.model")
