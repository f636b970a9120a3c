"""Boosters over River's own classifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import (
    base,
    datasets,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    naive_bayes,
    preprocessing,
    tree,
)

import streamboost
from streamboost import boosters
from tests.models.support import BOOSTERS, blobs, check_estimator, dicts


class Counter(base.Classifier):
    """Has no `w` and no opinion."""

    _multiclass = True

    def __init__(self, seed=None):
        self.seed, self.calls = seed, 0

    def learn_one(self, x, y):
        self.calls += 1

    def predict_one(self, x):
        return None


@pytest.mark.parametrize("name", BOOSTERS)
def test_every_booster_takes_a_river_classifier(name):
    model = getattr(boosters, name)(tree.HoeffdingTreeClassifier(), n_models=3, seed=1)
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.8
    )


def test_a_binary_pipeline_learns_many_classes():
    member = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    X, y = blobs(600)
    model = boosters.OSBoost(member, n_models=3, seed=1)
    assert np.mean(model.predict_then_learn(X, y) == y) > 0.75
    assert member.predict_proba_one(dicts(X)[0]) == {False: 0.5, True: 0.5}


def test_a_pipeline_may_start_from_text():
    member = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
    model = boosters.OSBoost(member, n_models=2, seed=1)
    for text, label in [("cheap pills", "spam"), ("lunch today", "ham")] * 3:
        model.learn_one(text, label)
    assert model.predict_one("more pills") == "spam"


@pytest.mark.parametrize("w", [0.25, 2.5])
def test_a_learner_without_weights_feels_them_by_resampling(w):
    model = boosters.OSBoost(Counter(), n_models=2, seed=1)
    for i in range(2000):
        model.learn_one({}, i % 2, w)
    first, second = model._engine.state.bank.members
    assert first.calls == pytest.approx(2000 * w, abs=100)
    assert first.seed != second.seed


def test_batches_pickles_and_missing_values():
    X, y = blobs(200, missing=0.1)
    one, many = (boosters.OzaBoost(naive_bayes.GaussianNB(), 3, seed=1) for _ in range(2))
    expected = []
    for x, label in zip(dicts(X), y, strict=True):
        expected.append(one.predict_one(x))
        one.learn_one(x, label)
    found = list(many.predict_then_learn(X[:90], y[:90]))
    many = pickle.loads(pickle.dumps(many)).clone(include_attributes=True)
    found += list(many.predict_then_learn(pd.DataFrame(X[90:]), y[90:]))
    assert found == expected
    assert many.predict_proba_many(X).equals(one.predict_proba_many(X))


def test_save_refuses_what_only_pickle_can_hold(tmp_path):
    for member in naive_bayes.GaussianNB(), boosters.FilterBoost():
        with pytest.raises(ValueError, match="pickled"):
            streamboost.save(boosters.OSBoost(member, 2), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_check_estimator():
    check_estimator(boosters.OSBoost(tree.HoeffdingTreeClassifier(), n_models=2))
