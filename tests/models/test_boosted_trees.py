"""What BoostedTrees adds to the promises of every classifier."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.boosters import BoostedTrees
from streamboost.boosters.catalog import loads
from streamboost.core import container
from streamboost.core.errors import FormatError
from streamboost.core.saved import dumps
from tests.models.support import blobs


def checkers(n, seed=0, columns=(0, 1)):
    """A chequered pattern in two of five features, of which a linear model can learn nothing."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 5))
    return X, X[:, columns].prod(axis=1) > 0


def late_accuracy(model, X, y, last=500):
    return np.mean((model.predict_then_learn(X, y) == np.asarray(y))[-last:])


def walk(forest, t, x):
    node = 0
    while (left := int(forest.left[t, node])) != node:
        value = x[forest.feature[t, node]]
        right = (
            forest.missing_right[t, node]
            if math.isnan(value)
            else value > forest.threshold[t, node]
        )
        node = left + int(right)
    return node


@given(st.integers(0, 10**6), st.integers(5, 900), st.sampled_from([2, 3, 5]), st.integers(1, 9))
def test_the_windows_leaves_and_scores_equal_a_plain_walk(seed, n, classes, depth):
    X, y = blobs(n, classes, seed=seed, missing=0.2)
    y[n // 2 :] = (y[n // 2 :] + 1) % classes  # a drift, which moves the window's rows
    model = BoostedTrees(seed, n_trees=6, max_leaves=8, max_depth=depth, window=100)
    model.learn_many(X, y)
    forest, window = model._engine.state[:2]
    for row in range(window.size()):
        leaves = [walk(forest, t, window.x[:, row]) for t in range(6)]
        assert window.leaf[:, row].tolist() == leaves
        assert window.score[row] == pytest.approx(forest.value[range(6), leaves].sum(0), abs=1e-3)


def test_it_learns_an_interaction_and_names_its_features():
    model = BoostedTrees(seed=1)
    assert model.feature_importances == {}
    assert late_accuracy(model, *checkers(3000, columns=(1, 3))) > 0.95
    shares = model.feature_importances
    assert set(list(shares)[:2]) == {1, 3}
    assert shares[1] + shares[3] > 0.8
    assert sum(shares.values()) == pytest.approx(1)


def test_it_recovers_from_drift_when_full_and_does_not_grow():
    model = BoostedTrees(seed=1)
    model.learn_many(*checkers(20_000))
    size = model._nbytes
    assert model._engine.state.forest.serial.all()
    assert late_accuracy(model, *checkers(2000, 1, columns=(2, 4))) > 0.93
    assert set(list(model.feature_importances)[:2]) == {2, 4}
    assert model._nbytes == size


def test_ten_classes_and_a_hundred_features_fit_6_megabytes():
    model, random = BoostedTrees(seed=1), np.random.default_rng(0)
    model.learn_many(random.normal(size=(6000, 100)), random.integers(10, size=6000))
    assert len(model._engine.state.window.y) == model.window
    assert len(dumps(model)) < 6e6


@pytest.mark.parametrize("missing_is_high", [False, True])
def test_missing_values_take_the_side_that_they_belong_to(missing_is_high):
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    y = x > 0
    x[(y == missing_is_high) & (random.random(1500) < 0.3)] = np.nan
    model = BoostedTrees(seed=1)
    model.learn_many(x[:, None], y)
    for absent in {}, {0: None}, {0: math.inf}:
        assert model.predict_proba_one(absent)[missing_is_high] > 0.9


def test_categories_interact_and_share_one_importance():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"shop": random.choice(list("abcdef"), 2000), "sum": random.normal(size=2000)})
    model = BoostedTrees(seed=1)
    assert late_accuracy(model, X, X["shop"].isin(["a", "c", "f"]) == (X["sum"] > 0)) > 0.95
    assert set(model.feature_importances) == {"shop", "sum"}


def test_older_examples_lack_a_new_category_and_miss_a_new_number():
    model = BoostedTrees(seed=1)
    for i in range(20):
        model.learn_one({"shop": "a"}, i % 2)
    model.learn_one({"shop": "b", "sum": 5.0}, 0)
    _, shop, amount = model._engine.state.window.x[:, :21]
    assert shop.tolist() == [0] * 20 + [1]
    assert np.isnan(amount[:20]).all()


def test_features_and_classes_may_come_and_go():
    X, y = checkers(6000)
    model = BoostedTrees(seed=1)
    model.learn_many(pd.DataFrame(X, columns=list("abcde")), np.where(y, "yes", "no"))
    later = np.where(X[:, 2] > 0.5, "new", np.where(y, "yes", "no"))
    assert late_accuracy(model, pd.DataFrame(X, columns=list("vwxyz"))[:3000], later[:3000]) > 0.9


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_weights_set_the_odds_whatever_their_scale(scale):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 2)), random.random(4000) < 0.5
    model = BoostedTrees(seed=1)
    model.learn_many(X, y, scale * np.where(y, 4.0, 1.0))
    assert model.predict_proba_many(X)[True].mean() == pytest.approx(0.8, abs=0.06)


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (14_000, 3))
    truth = 1 / (1 + np.exp(-6 * X[:, 0] * X[:, 1]))
    y = random.random(len(X)) < truth
    model = BoostedTrees(seed=1)
    model.learn_many(X[:8000], y[:8000])
    p = model.predict_proba_many(X[8000:])[True].to_numpy()
    for fifth in np.array_split(np.argsort(p), 5):
        assert p[fifth].mean() == pytest.approx(truth[8000:][fifth].mean(), abs=0.07)


def test_debug_one_gives_true_paths_whose_parts_add_up():
    model = BoostedTrees(seed=1)
    assert model.debug_one({"a": 1}) is None
    X, y = checkers(1500)
    model.learn_many(pd.DataFrame(X, columns=list("abcde")), y)
    x, before = {"a": 0.5, "b": -0.5, "c": 0.1, "d": 0.2}, dumps(model)
    text, p = model.debug_one(x), model.predict_proba_one(x)
    *parts, total = map(float, re.findall(r"^ *([+-]\d+\.\d+) ", text, re.MULTILINE))
    assert len(parts) == model.n_trees + 2
    assert sum(parts) == pytest.approx(total, abs=0.02)
    assert total == pytest.approx(math.log(p[False] / p[True]), abs=0.001)
    bounds = re.findall(r"(\w) ([>≤]) (\S+)", text)
    assert bounds
    assert all((x[name] > float(bound)) == (sign == ">") for name, sign, bound in bounds)
    assert "Class False:" in text
    assert dumps(model) == before


@pytest.mark.parametrize(
    ("array", "value"),
    [
        ("forest.feature", 4),
        ("forest.left", 127),
        ("forest.missing_right", 2),
        ("forest.value", np.nan),
        ("window.leaf", 128),
        ("window.y", 3),
        ("window.seen", 4000),
        ("window.weight", -1),
    ],
)
def test_a_saved_model_that_would_leave_its_arrays_is_refused(array, value):
    model = BoostedTrees(seed=1)
    model.learn_many(*blobs(100))
    _, header, arrays = container.unpack(dumps(model), "model", 99)
    arrays[array] = np.full_like(arrays[array], value)
    with pytest.raises(FormatError):
        loads(container.pack("model", 1, header, arrays))
