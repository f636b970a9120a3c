"""What every classifier promises, on odd streams."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamboost.boosters.catalog import loads, parse_model
from streamboost.core.saved import dumps
from tests.models.support import MATCHES, PAIRS, QUICK, blobs, dicts

ALL = [*QUICK, *(pytest.param(pair, marks=pytest.mark.slow) for pair in PAIRS)]
values = st.one_of(
    st.none(), st.booleans(), st.floats(), st.floats(-3, 3), st.integers(), st.sampled_from("xyz")
)
examples = st.tuples(
    st.dictionaries(st.sampled_from(["a", "b", "c", 0, 1]), values),
    st.sampled_from(["p", "q", 7, 2.5, False]),
    st.sampled_from([1.0, 1.0, 1.0, 0.0, 0.3, 40.0, 5e-324, 1e300]),
)


def assert_distribution(p, classes):
    assert list(p) == list(classes)
    assert all(0 <= value <= 1 for value in p.values())
    assert not classes or math.isclose(sum(p.values()), 1)


@pytest.mark.parametrize("spec", ALL)
@settings(max_examples=20)
@given(stream=st.lists(examples, min_size=5, max_size=40), data=st.data())
def test_batches_and_reloads_equal_row_by_row(spec, stream, data):
    one, expected, seen = parse_model(spec, 1), [], {}
    for x, y, w in stream:
        assert_distribution(one.predict_proba_one(x), seen)
        expected.append(one.predict_one(x))
        one.learn_one(x, y, w)
        seen.update({y: None} if w else {})

    many, found = parse_model(spec, 1), []
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream) - 1), max_size=3)))
    for start, stop in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        X, y, w = zip(*stream[start:stop], strict=True)
        found += list(many.predict_then_learn(pd.DataFrame(list(X), dtype=object), y, w))
        many = pickle.loads(pickle.dumps(loads(dumps(many))))
    assert found == expected
    assert dumps(many) == dumps(one)


@pytest.mark.parametrize("spec", ALL)
def test_a_reloaded_model_continues_bit_for_bit(spec):
    X, y = blobs(1500, missing=0.05)
    whole, halves = parse_model(spec, 1), parse_model(spec, 1)
    predicted = whole.predict_then_learn(X, y)
    halves.learn_many(X[:700], y[:700])
    halves = loads(dumps(halves))
    assert list(halves.predict_then_learn(X[700:], y[700:])) == list(predicted[700:])
    assert dumps(halves) == dumps(whole)
    assert np.mean(predicted[700:] == y[700:]) > 0.4


@pytest.mark.parametrize("spec", QUICK)
def test_predictions_weight_zero_and_refused_examples_change_nothing(spec):
    X, y = blobs(60)
    model = parse_model(spec, 1)
    model.learn_many(X, y)
    before = dumps(model)
    model.predict_one({0: 1.0, "new": "category"})
    model.predict_proba_many(X)
    model.learn_one({"new": 1.0}, "new", w=0)
    for x, label, w in [
        ({"new": 1.0}, "new", -1),
        ({"new": 1.0}, "new", math.nan),
        ({"new": 1.0}, None, 1),
        ({"new": 1.0}, math.nan, 1),
        ({"new": 1.0}, ["list"], 1),
        ({"new": 1.0, "list": [1]}, "new", 1),
    ]:
        with pytest.raises(ValueError, match=r"weight|label|feature 'list'"):
            model.learn_one(x, label, w)
    with pytest.raises(ValueError, match="max_classes=100"):
        model.learn_many(np.ones((200, 9)), range(200))
    assert dumps(model) == before


@pytest.mark.parametrize("spec", QUICK)
def test_learning_is_the_same_whatever_was_predicted_before(spec):
    X, y = blobs(300, missing=0.05)
    random, rows = np.random.default_rng(0), dicts(X)
    # Each row twice, so that a stale forward pass would fit the second.
    order = np.repeat(np.arange(len(y)), 2)
    asked, unasked = parse_model(spec, 1), parse_model(spec, 1)
    for i in order:
        for choice in random.integers(4, size=2):
            if choice == 0:
                asked.predict_one(rows[i])
            elif choice == 1:
                asked.predict_one(rows[i - 1])
            elif choice == 2:
                asked._predict_table(X[:1])
        asked.learn_one(rows[i], y[i])
    unasked.learn_many(X[order], y[order])
    assert dumps(asked) == dumps(unasked)


def test_threads_may_share_a_model():
    X, y = blobs(3000)
    model = parse_model("OSBoost(Perceptron())", 1)
    model.learn_many(X, y)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.predict_proba_one, dicts(X)))
    assert found == model.predict_proba_many(X).to_dict("records")


@pytest.mark.slow
@pytest.mark.parametrize(("booster", "learner"), MATCHES)
def test_probabilities_hold_on_long_streams_and_with_many_members(booster, learner):
    member = "KNN(window_size=20)" if learner == "KNN" else f"{learner}()"
    for events, members in (1_000_000, 3), (500, 1000):
        X, y = blobs(events, seed=3, missing=0.01)
        model = parse_model(f"{booster}({member}, n_models={members})", 1)
        predicted = model.predict_then_learn(X, y)
        for x in dicts(X[:20]):
            assert_distribution(model.predict_proba_one(x), model.classes)
        assert np.mean(predicted[-300:] == y[-300:]) > 0.45
