"""FilterBoost with each of its learners, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
from river import datasets

from streamboost import boosters, learners
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core import container, saved
from streamboost.core.errors import FormatError, InputError
from tests.models.support import blobs, check_estimator

LEARNERS = ["SigmoidStump", "HistogramStump", "Adaline"]
each_learner = pytest.mark.parametrize("learner", LEARNERS)


def boost(learner, **parameters):
    return boosters.FilterBoost(getattr(learners, learner)(), seed=1, **parameters)


def accuracy(model, X, y):
    return (model.predict_many(X).to_numpy() == y).mean()


@each_learner
@pytest.mark.parametrize("weighting", ["logistic", "softmax"])
def test_it_learns_seven_classes_from_raw_features(learner, weighting):
    rows = list(datasets.ImageSegments())
    X, y = pd.DataFrame(x for x, _ in rows).to_numpy(), np.array([y for _, y in rows])
    drawn = np.random.default_rng(0).integers(1800, size=60_000)
    model = boost(learner, weighting=weighting)
    model.learn_many(X[drawn], y[drawn])
    assert accuracy(model, X[1800:], y[1800:]) > 0.8


@pytest.mark.parametrize("learner", LEARNERS[1:])  # the default is checked with all classifiers
def test_check_estimator(learner):
    check_estimator(boost(learner, c=2, max_models=5))


@each_learner
def test_a_full_model_keeps_its_size_and_follows_a_drift(learner):
    X, y = blobs(90_000, missing=0.02)
    model = boost(learner, max_models=20)
    model.learn_many(X[:45_000], y[:45_000])
    size, before = model._nbytes, accuracy(model, X[45_000:], y[45_000:])
    model.learn_many(X[45_000:], (y[45_000:] + 1) % 3)
    assert model._nbytes == size
    assert accuracy(model, X, (y + 1) % 3) > before - 0.05 > 0.6


@each_learner
def test_a_class_that_comes_after_a_long_wait_is_learned_soon(learner):
    X, y = blobs(400_000, classes=2, seed=1)
    model = boost(learner)
    model.learn_many(X[y == 0], y[y == 0])
    model.learn_many(X[:30_000], y[:30_000])
    assert accuracy(model, X[-5000:], y[-5000:]) > 0.85


@pytest.mark.parametrize("learner", LEARNERS[:2])
def test_stumps_use_categories_and_whether_a_value_is_there(learner):
    random, model = np.random.default_rng(0), boost(learner, c=10)

    def event():
        country, flagged = random.choice(["HU", "FR", "DE"]), random.random() < 0.3
        x = {"country": country, "noise": random.normal(), "flag": 1 if flagged else None}
        return x, "flagged" if flagged else country

    for _ in range(10_000):
        model.learn_one(*event())
    assert np.mean([model.predict_one(x) == y for x, y in (event() for _ in range(300))]) > 0.97


@each_learner
def test_weights_move_the_boundary(learner):
    X, y = np.random.default_rng(0).normal(size=(20_000, 2)), np.arange(20_000) % 2
    model = boost(learner)
    model.learn_many(X, y, np.where(y, 4.0, 1.0))
    assert model.predict_proba_many(X)[1].mean() == pytest.approx(0.8, abs=0.08)


@each_learner
@pytest.mark.parametrize("weighting", ["logistic", "softmax"])
def test_wild_values_and_weights_leave_every_array_finite(learner, weighting):
    random = np.random.default_rng(0)
    X = random.choice([0, 1, -1e300, 1e300, 1e-300, np.nan], size=(20_000, 3))
    y, w = random.integers(3, size=len(X)), random.choice([1e-300, 1, 1e300], size=len(X))
    model = boost(learner, c=0.5, weighting=weighting, max_models=3)
    model.learn_many(X, y, w)
    assert all(np.isfinite(array).all() for array in model._export().arrays.values())
    np.testing.assert_allclose(model.predict_proba_many(X).sum(axis=1), 1)


@each_learner
def test_it_learns_without_any_feature(learner):
    model = boost(learner, c=3)
    for i in range(2000):
        model.learn_one({}, "rare" if i % 5 == 0 else "usual")
    assert model.predict_one({}) == "usual"


@each_learner
def test_any_split_and_a_reload_give_the_same_bits(learner):
    X, y = blobs(3000, missing=0.1)
    whole, parts = boost(learner, c=3, max_models=10), boost(learner, c=3, max_models=10)
    whole.predict_then_learn(X, y)
    for rows in np.array_split(np.arange(len(y)), 37):
        parts.learn_many(X[rows], y[rows])
        parts = loads(saved.dumps(parts))
    assert saved.dumps(parts) == saved.dumps(whole)


@each_learner
@pytest.mark.parametrize("value", [-2, 2**62])
def test_every_stored_index_is_checked(learner, value):
    model = boost(learner, c=3)
    model.learn_many(*blobs(500))
    _, header, arrays = container.unpack(saved.dumps(model), "model", 99)
    indices = [name for name, array in arrays.items() if array.dtype == np.int64]
    assert len(indices) >= 3
    for name in indices:
        damaged = {**arrays, name: np.full_like(arrays[name], value)}
        with pytest.raises(FormatError):
            loads(container.pack("model", 1, header, damaged))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [("Perceptron()", "must be SigmoidStump"), ("c=0", "bad c"), ("weighting='p'", "'softmax'")],
)
def test_bad_parameters_are_explained(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_model(f"FilterBoost({arguments})")
