"""FilterBoost and its parts, against short versions written from the paper."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.p2p_baselines import StumpSearch
from streamboost.boosters import FilterBoost
from streamboost.core import rng
from streamboost.core.scaler import Scaler
from streamboost.learners import HistogramStump
from streamboost.learners.base import Shape
from streamboost.learners.frozen_stumps import FrozenStumps
from streamboost.learners.quantiles import Quantiles
from tests.models.support import blobs


def logistic(u):
    return 1 / (1 + np.exp(-u))


class NaiveSigmoids:
    """Section 5 of the paper, with the gradient subtracted."""

    def __init__(self, uniform, classes):
        self.c, self.d = np.full(len(uniform), 6.0), (2 * uniform - 1) * 1.4 * 6
        self.v, self.edge = np.zeros((classes, len(uniform))), np.zeros(len(uniform))
        self.weights = []

    def update(self, z, y, w):
        self.weights.append(w.sum())
        step = 1 / math.sqrt(len(self.weights)) / np.mean(self.weights)
        s = logistic(np.clip(self.c * z + self.d, -8, 8))
        y, w, phi = y[:, None], w[:, None], 2 * s - 1
        self.edge += (w * y * np.sign(self.v * phi)).sum(axis=0)
        loss = w * np.exp(-self.v * phi * y)
        by_d = -2 * (loss * self.v * y).sum(axis=0) * s * (1 - s)
        self.v = np.clip(self.v + step * loss * phi * y, -3, 3)
        self.c, self.d = self.c - 4 * step * by_d * z, self.d - 4 * step * by_d

    def freeze(self, scaler):
        j = self.edge.argmax()
        threshold = scaler.mean[j] + np.clip(-self.d[j] / self.c[j], -5, 5) * scaler.deviation[j]
        votes = np.sign(self.v[:, j] * self.c[j])
        return lambda x: votes if x[j] >= threshold else -votes


def naive_filterboost(X, labels, k, c, rounds, weighting, seed):
    """Algorithm 2. Returns f, the number of examples used, and how often the constant won."""
    scaler, random, members, constants = Scaler.blank(X.shape[1]), rng.seeded(seed), [], 0
    rows = iter(range(len(X)))

    def f(x):
        return sum((alpha * h(x) for alpha, h in members), np.zeros(k))

    def draw():
        i = next(rows)
        y, known = np.where(np.arange(k) == labels[i], 1, -1), np.arange(k) <= labels[: i + 1].max()
        p = np.exp(f(X[i])) * known / (np.exp(f(X[i])) * known).sum()
        w = np.abs((y > 0) - p).clip(1e-15) if weighting == "softmax" else logistic(-y * f(X[i]))
        return X[i], y, w * known

    uniform = rng.table(seed + 1, 1, X.shape[1])[0]
    for t in range(1, rounds + 1):
        size = math.ceil(c * math.log(t + 1))
        sigmoids, classwise = NaiveSigmoids(uniform, k), np.zeros(k)
        for i in range(size):
            x, y, w = draw()
            scaler.standardize(x)
            sigmoids.update(scaler.tmp_z, y, w)
            classwise += w * y
            if i == size - 1:
                h = sigmoids.freeze(scaler)
            scaler.update(x, 1.0)
        if np.abs(classwise).sum() >= sigmoids.edge.max():
            h, constants = (lambda x, votes=classwise: np.sign(votes)), constants + 1
        uniform = np.array([rng.uniform(random) for _ in uniform])
        gamma, total = 0.0, 1.0
        for x, y, w in (draw() for _ in range(size)):
            gamma, total = gamma + (w * h(x) * y).sum(), total + w.sum()
            scaler.update(x, 1.0)
        members.append((0.8 * 0.5 * math.log((1 + gamma / total) / (1 - gamma / total)), h))
    return f, next(rows), constants


@pytest.mark.parametrize("weighting", ["logistic", "softmax"])
def test_the_compiled_loop_is_algorithm_2(weighting):
    X, y = blobs(2500, classes=4, seed=3)
    f, used, constants = naive_filterboost(X, y, 4, 10, 30, weighting, seed=5)
    assert 0 < constants < 25
    model = FilterBoost(c=10, seed=5, weighting=weighting)
    model.learn_many(X[:used], y[:used])
    scores = np.array([f(x) for x in X[used:]])
    expected = np.exp(scores) if weighting == "softmax" else logistic(scores)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba_many(X[used:]), expected, atol=1e-6)


def admit(stumps, feature, threshold, votes):
    scaler = Scaler.blank(len(stumps.counts))
    scaler.deviation[:] = 1.0
    stumps.propose(feature, threshold)
    stumps.admit(np.array(votes, float), scaler)


def scores_of(stumps, x):
    scores = np.zeros(stumps.levels.shape[1])
    stumps.add_scores(np.array(x, float), None, scores)
    return scores


SMALL = st.integers(-3, 3)
STUMPS = st.lists(st.tuples(st.integers(0, 2), SMALL, st.tuples(SMALL, SMALL)), max_size=40)


@given(STUMPS, st.tuples(*[SMALL | st.just(math.nan)] * 3))
def test_step_functions_equal_the_sum_of_their_stumps(members, x):
    # There are only 21 different stumps, so merging neighbours to stay within 22 loses nothing.
    members = [*((j, t, (9, 9)) for j in range(3) for t in range(-3, 4)), *members]
    stumps = FrozenStumps.blank(Shape(22, 3, 2, 1, 0))
    for member in members:
        admit(stumps, member[0], member[1], np.array(member[2]) + 0.01)
    expected = sum(
        (np.array(votes) + 0.01) * (int(x[j] >= threshold) - int(x[j] < threshold))
        for j, threshold, votes in members
    )
    np.testing.assert_allclose(scores_of(stumps, x), expected, atol=1e-9)
    stumps.check()


def test_the_least_useful_stump_leaves_its_votes_to_its_neighbour():
    stumps = FrozenStumps.blank(Shape(3, 2, 1, 1, 0))
    for member in [(0, 0.0, [4]), (0, 1.0, [1]), (0, 5.0, [2]), (1, 0.0, [8])]:
        admit(stumps, *member)
    assert stumps.thresholds.tolist() == [0.0, 5.0, 0.0]
    assert [scores_of(stumps, [x, math.nan])[0] for x in (-1, 0.5, 2, 6)] == [-7, 3, 3, 7]


@pytest.mark.parametrize("seed", range(3))
def test_a_histogram_stump_finds_nearly_the_exact_stump(seed):
    X, y = blobs(4000, classes=2, seed=seed)
    X = np.exp(X / X.std(axis=0))  # skewed, which even bins would resolve badly
    signed = np.where(y[:, None] == [0, 1], 1.0, -1.0)
    exact = (StumpSearch(X).best(signed)(X).argmax(axis=1) == y).mean()
    model = HistogramStump()
    model.learn_many(X, y)
    assert exact - 0.01 < (model.predict_many(X) == y).mean() <= exact


def test_quantile_bins_even_out_and_follow_a_shift():
    random, quantiles, scaler = np.random.default_rng(0), Quantiles.blank(1, 16), Scaler.blank(1)
    for shift in (0, 50):
        values = shift + random.lognormal(size=(15_000, 1))
        for x in values:
            quantiles.observe(x, scaler)
            scaler.update(x, 1.0)
        ranks = (values < quantiles.cuts[0]).mean(axis=0)
        # The outer bins' width is a guess, so the lowest cut may fall below this short tail.
        np.testing.assert_allclose(ranks[1:], np.arange(2, 16) / 16, atol=0.04)
