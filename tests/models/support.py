"""Streams and model lists for the tests of the classifiers."""

import numpy as np
from river import checks

from streamboost import learners
from streamboost.boosters.base import Booster
from streamboost.boosters.catalog import CLASSIFIERS
from streamboost.pipeline.garbage import rare_collections

LEARNERS = list(learners.__all__)
BOOSTERS = [name for name, cls in CLASSIFIERS.items() if issubclass(cls, Booster)]
# Each pair costs a compilation. `test_drift` runs these two over the other learners, uncompiled.
SAMPLING = {"OnlineBBM": ["HoeffdingTree"], "AdaBoostOL": ["Perceptron"]}
MATCHES = [(booster, name) for booster in BOOSTERS for name in SAMPLING.get(booster, LEARNERS)]
PAIRS = [
    *(f"{booster}({learner}(), n_models=4)" for booster, learner in MATCHES),
    "OnlineBBM(HoeffdingTree(), n_models=4, drift=True)",
]
# Every class at least once, with few enough combinations to compile quickly.
QUICK = [
    *(f"{learner}()" for learner in LEARNERS),
    *(f"{booster}(GaussianNB(), n_models=4)" for booster in BOOSTERS),
    "OSBoost(Perceptron(), n_models=4)",
    "OSBoost(GaussianNB(), n_models=4, drift=True)",
    "OzaBoost(HoeffdingTree(grace_period=5, tau=1), n_models=4)",
    "FilterBoost(c=2)",
    "BoostedTrees()",
]


def blobs(n, classes=3, features=4, seed=0, missing=0.0):
    """Overlapping clouds on very different scales. The first rows show each class in order."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=n)
    y[:classes] = np.arange(classes)
    X = 1.5 * random.normal(size=(classes, features))[y] + random.normal(size=(n, features))
    X = (X + 3) * 10.0 ** np.arange(features)
    X[classes:][random.random((n - classes, features)) < missing] = np.nan
    return X, y


def dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def check_estimator(model):
    """River's checks. They collect garbage often, which is slow on all that the compiler keeps."""
    with rare_collections():
        checks.check_estimator(model)
