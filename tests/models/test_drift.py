"""Boosters with `drift=True`."""

import pickle

import numpy as np
import pytest
from river import naive_bayes

from streamboost import boosters
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core.engine import Engine
from streamboost.core.loop import prequential
from streamboost.core.saved import dumps
from streamboost.core.state import learned_arrays
from tests.models.support import BOOSTERS, LEARNERS, SAMPLING, blobs

WATCHFUL, PLAIN = (f"OSBoost(GaussianNB(), n_models=5, drift={on})" for on in (True, False))


@pytest.fixture
def uncompiled(monkeypatch):
    """Python runs the same code, and spares a compilation for each booster and learner."""
    monkeypatch.setattr(Engine, "compile", lambda self: prequential)


def flipping(events, every, features=4):
    X = np.random.default_rng(0).normal(size=(events, features))
    return X, (X[:, :2].sum(axis=1) > 0) ^ (np.arange(events) // every % 2 == 1)


def test_a_booster_recovers_from_each_flip_only_with_drift():
    X, y = flipping(24_000, 6000)
    with_it, without = (
        (parse_model(spec, 1).predict_then_learn(X, y) == y).reshape(4, -1)[1:, :1000].mean(axis=1)
        for spec in (WATCHFUL, PLAIN)
    )
    assert with_it.min() > 0.9
    assert without[0] < 0.1


@pytest.mark.parametrize(
    ("booster", "learner"),
    [
        *((booster, "GaussianNB") for booster in BOOSTERS),
        *((booster, learner) for booster in SAMPLING for learner in LEARNERS),
    ],
)
def test_every_rule_and_bank_starts_afresh(booster, learner, uncompiled):
    X, y = flipping(500, 250, features=1)
    member = "KNN(window_size=50)" if learner == "KNN" else f"{learner}()"
    model = parse_model(f"{booster}({member}, n_models=3, drift=True)", 1)
    hits = model.predict_then_learn(X, y) == y
    assert min(hits[150:250].mean(), hits[400:].mean()) > 0.75


def test_a_challenger_starts_blank_and_takes_over_whole():
    X, y = flipping(1000, 500)
    model, start = parse_model(WATCHFUL, 1), 500
    model.learn_many(X[:start], y[:start])
    while not model._engine.state.trial_left[0]:
        model.learn_many(X[start : start + 1], y[start : start + 1])
        start += 1
    fresh = parse_model(PLAIN, 1)
    fresh._engine.grow(model._engine.columns.keys, model.classes, 1)
    for each in model, fresh:
        each.learn_many(X[start:], y[start:])
    assert not model._engine.state.trial_left[0]
    np.testing.assert_equal(
        *map(learned_arrays, (model._engine.state.champion, fresh._engine.state))
    )


def test_a_burst_of_noise_that_sounds_the_alarm_loses_nothing():
    X, y = blobs(9000)
    X[:, 0] += 6 * y
    X[3000:3030] = np.nan
    watchful, plain = parse_model(WATCHFUL, 1), parse_model(PLAIN, 1)
    watchful.learn_many(X[:3030], y[:3030])
    assert watchful._engine.state.trial_left[0]
    watchful.learn_many(X[3030:], y[3030:])
    plain.learn_many(X, y)
    assert not watchful._engine.state.trial_left[0]
    assert watchful.predict_proba_many(X).equals(plain.predict_proba_many(X))


def test_a_trial_goes_on_through_saving_and_new_features():
    X, y = flipping(700, 300, features=12)
    for j in range(2, 12):
        X[: 33 * j, j] = np.nan
    whole, parts = parse_model(WATCHFUL, 1), parse_model(WATCHFUL, 1)
    trials = 0
    rows = [{j: v for j, v in enumerate(row) if v == v} for row in X.tolist()]
    for i, (x, label) in enumerate(zip(rows, y.tolist(), strict=True)):
        whole.learn_one(x, label)
        parts.learn_one(x, label)
        if i % 5 == 0:
            parts = loads(dumps(parts))
            trials += parts._engine.state.trial_left[0] > 0
    assert trials
    assert dumps(parts) == dumps(whole)


def test_rivers_own_members_are_replaced_too_and_pickle_keeps_the_trial():
    X, y = flipping(600, 300, features=1)
    whole, parts = (boosters.OSBoost(naive_bayes.GaussianNB(), 2, 1, drift=True) for _ in "ab")
    predicted, again = whole.predict_then_learn(X, y), []
    for start in range(0, len(y), 5):
        again += list(parts.predict_then_learn(X[start : start + 5], y[start : start + 5]))
        parts = pickle.loads(pickle.dumps(parts))
    assert again == list(predicted)
    assert np.mean(predicted[400:] == y[400:]) > 0.9
