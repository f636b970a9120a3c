"""Wild values, such as a sensor's error code, do no lasting harm to any model."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import streamboost
from streamboost import learners
from streamboost.boosters.catalog import parse_model
from streamboost.core.saved import dumps
from tests.models.support import QUICK
from tests.models.wild import RUINED, stream

N = 4000
SPOILT = [([3], 1e30), (range(20), 1e9), (range(1000, 1020), 1e9), (range(1000, 1300), -1e9)]


def late_accuracy(model, X, y):
    return np.mean((model.predict_then_learn(X, y) == y)[-1000:])


@pytest.mark.parametrize("spec", [*QUICK, "StreamBoost()"])
def test_a_model_gets_over_wild_values(spec):
    clean = late_accuracy(parse_model(spec, 1), *stream(N))
    assert clean > 0.85
    for rows, value in SPOILT:
        assert late_accuracy(parse_model(spec, 1), *stream(N, rows, value)) > clean - 0.04, rows


@pytest.mark.parametrize("name", RUINED)
def test_a_model_that_was_stored_ruined_recovers(name):
    model = streamboost.load(Path(__file__).parent.parent / "formats" / "ruined" / f"{name}.model")
    clean = late_accuracy(parse_model(RUINED[name], 1), *stream(N))
    assert late_accuracy(model, *stream(N)) > max(clean - 0.04, 0.85)


@pytest.mark.parametrize("name", ["GaussianNB", "Perceptron"])
def test_a_burst_of_a_short_error_code_does_no_lasting_harm(name):
    clean, spoilt = stream(N), stream(N, range(1000, 1020), -999)
    kind = getattr(learners, name)
    assert late_accuracy(kind(), *spoilt) > late_accuracy(kind(), *clean) - 0.02


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_a_change_of_unit_is_followed(factor):
    X, y = stream(2 * N)
    X[1000:, 0] *= factor
    assert late_accuracy(learners.Perceptron(), X, y) > 0.95


@pytest.mark.parametrize("name", ["GaussianNB", "Perceptron"])
def test_wild_values_that_mark_a_class_are_learned(name):
    X, _ = stream(N)
    y = np.arange(N) % 50 == 49
    X[y, 0] = 1e9
    predicted = getattr(learners, name)().predict_then_learn(X, y)[-1000:].astype(bool)
    assert predicted[y[-1000:]].mean() >= 0.9  # a perceptron learns only by its mistakes
    assert predicted[~y[-1000:]].mean() < 0.01


def test_a_model_that_is_stored_while_it_recovers_goes_on_alike():
    X, y = stream(400, [3], 1e30)
    whole, parts = learners.GaussianNB(), learners.GaussianNB()
    whole.learn_many(X, y)
    for start in range(0, len(y), 5):
        parts.learn_many(X[start : start + 5], y[start : start + 5])
        parts = pickle.loads(pickle.dumps(parts))
    assert dumps(parts) == dumps(whole)
