"""The compiled learners against the naive ones, and what is special to each."""

import math

import numpy as np
import pytest

from streamboost import boosters, learners
from streamboost.core import rng
from tests.models import naive
from tests.models.support import LEARNERS, blobs, dicts

D, K = 4, 3


def drawn_features(seed, n):
    return sorted(np.argsort(rng.table(seed, 1, D)[0])[:n])


CASES = {
    "Perceptron": (learners.Perceptron, naive.Perceptron, ()),
    "GaussianNB": (learners.GaussianNB, naive.GaussianNB, ()),
    "BernoulliNB": (learners.BernoulliNB, naive.BinnedBayes, (2,)),
    "Histogram": (lambda: learners.Histogram(seed=3), naive.BinnedBayes, (8, drawn_features(3, 2))),
    "RandomStump": (lambda: learners.RandomStump(seed=3), naive.Stump, (16, drawn_features(3, 1))),
    "KNN": (lambda: learners.KNN(window_size=30), naive.KNN, (30,)),
    "MLP": (lambda: learners.MLP(3, seed=3), naive.MLP, (rng.table(3, 1, 1 + D, 3)[0] - 0.5,)),
}


@pytest.mark.parametrize("name", CASES)
def test_learner_agrees_with_its_naive_version(name):
    build, naive_class, arguments = CASES[name]
    X, y = blobs(150, K, D, missing=0.1)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    history = naive.History()
    model, reference = build(), naive_class(history, D, K, *arguments)
    for i, (x, row, label, w) in enumerate(zip(dicts(X), X, y, weights, strict=True)):
        if i:
            found = list(model.predict_proba_one(x).values())
            assert found == pytest.approx(reference.predict(row), abs=1e-6), i
        model.learn_one(x, label, w)
        reference.learn(row, label, w)
        history.add(row, w)


def tree_of(model):
    return model._engine.state.bank


@pytest.mark.parametrize("tau", [0.0, 0.3])
def test_a_tree_splits_when_and_where_the_hoeffding_bound_says(tau):
    X, y = blobs(3000, K, D, seed=4)
    for n in range(20, len(y), 20):
        gains = list(naive.information_gains(X[:n], y[:n]))
        second, best = sorted(gains)[-2:]
        bound = math.log2(K) * math.sqrt(math.log(1 / 1e-3) / (2 * n))
        if best[0] - second[0] > bound or bound < tau:
            break
    model = learners.HoeffdingTree(grace_period=20, tau=tau)
    model.learn_many(X[: n - 1], y[: n - 1])
    assert tree_of(model).splits[0] == 0
    model.learn_many(X[n - 1 : n], y[n - 1 : n])
    assert tree_of(model).splits[0] == 1
    assert tree_of(model).nodes[0, 1] == gains.index(best)
    assert tree_of(model).thresholds[0] == pytest.approx(best[1])


def test_a_leaf_follows_naive_bayes_or_the_majority_whichever_is_better():
    X, y = blobs(400, K, D)
    tree, bayes = learners.HoeffdingTree(max_leaves=1), learners.GaussianNB(smoothing=0.3)
    tree.learn_many(X, y)
    bayes.learn_many(X, y)
    assert tree.predict_proba_many(X).equals(bayes.predict_proba_many(X))

    random = np.random.default_rng(0)
    noise, rare = random.normal(size=(400, 1)).repeat(50, axis=1), random.random(400) < 0.1
    tree = learners.HoeffdingTree(max_leaves=1)
    tree.learn_many(noise, rare)
    assert tree.predict_proba_many(noise)[True].to_numpy() == pytest.approx(rare.mean())


def checkerboard(n):
    X = np.random.default_rng(0).random((n, 2))
    return X, (X[:, 0] > 0.3) ^ (X[:, 1] > 0.7) ^ (X[:, 0] > 0.8)


def test_a_tree_learns_what_naive_bayes_cannot():
    X, y = checkerboard(20_000)
    for model, low, high in (learners.HoeffdingTree(), 0.95, 1), (learners.GaussianNB(), 0, 0.8):
        assert low < np.mean((model.predict_then_learn(X, y) == y)[-2000:]) <= high


def test_a_tree_keeps_to_its_bounds():
    X, y = checkerboard(20_000)
    few = learners.HoeffdingTree(grace_period=10, tau=1, max_leaves=5)
    few.learn_many(X, y)
    assert tree_of(few).splits[0] == 4
    small = boosters.OzaBoost(learners.HoeffdingTree(10, tau=1, max_size=0.02), 3, seed=1)
    small.learn_many(X, y)
    assert 0.005 * 2**20 < tree_of(small).models.cells.nbytes <= 0.02 * 2**20


@pytest.mark.parametrize("name", LEARNERS)
def test_the_heavier_of_two_contradicting_labels_wins(name):
    for heavy, light in ("ab", "ba"):
        model = getattr(learners, name)()
        for i in range(600):
            model.learn_one({"x": i % 2}, heavy, w=1.0)
            model.learn_one({"x": i % 2}, light, w=0.1)
        assert model.predict_one({"x": 1}) == heavy


@pytest.mark.parametrize("name", ["Perceptron", "MLP", "KNN", "GaussianNB", "Histogram"])
def test_one_wild_value_does_no_lasting_harm(name):
    X, y = blobs(2000, 2, 1, seed=8)
    accuracies = []
    for wild in X[200, 0], 1e300:
        X[200, 0] = wild
        accuracies.append(np.mean(getattr(learners, name)().predict_then_learn(X, y) == y))
    assert accuracies[0] > 0.7
    assert accuracies[1] > accuracies[0] - 0.06
