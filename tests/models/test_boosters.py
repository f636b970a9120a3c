"""The compiled boosters against naive ones, written from the papers."""

import functools
import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost import boosters, learners
from streamboost.boosters.smooth import project_onto_simplex
from streamboost.core import rng
from tests.models import naive
from tests.models.support import blobs, dicts

M, D, K = 5, 3, 3
GAMMA = 0.1
THETA = GAMMA / (2 + GAMMA)


def margin(scores, y):
    return scores[y] - np.delete(scores, y).max() if len(scores) > 1 else 0.0


def onto_simplex(v):
    """Duchi et al., by sorting."""
    shifts = (np.cumsum(np.sort(v)[::-1]) - 1) / np.arange(1, len(v) + 1)
    return np.maximum(v - shifts[np.sort(v)[::-1] > shifts][-1], 0)


class Smooth:
    def scores(self, h):
        return h.sum(axis=0)

    def learn(self, members, h, x, y, w):
        z = 0
        for member, vote in zip(members, h, strict=True):
            member.learn(x, y, w * min(1, (1 - GAMMA) ** (z / 2)))
            z += margin(vote, y) - THETA


class Convex(Smooth):
    alpha, t = np.full(M, 1 / M), 0

    def scores(self, h):
        return self.alpha @ h

    def learn(self, members, h, x, y, w):
        self.t += w
        scores = self.scores(h)
        if margin(scores, y) < THETA:
            other = max(set(range(len(scores))) - {y}, key=scores.__getitem__, default=y)
            step = min(w / math.sqrt(self.t), 1)
            self.alpha = onto_simplex(self.alpha + step * (h[:, y] - h[:, other]))
        super().learn(members, h, x, y, w)


class Experts(Smooth):
    weights = np.ones(M)

    def scores(self, h):
        return np.bincount(h.cumsum(axis=0).argmax(axis=1), self.weights, h.shape[1])

    def learn(self, members, h, x, y, w):
        self.weights = self.weights * 0.5 ** (w * (h.cumsum(axis=0).argmax(axis=1) != y))
        super().learn(members, h, x, y, w)


class Oza:
    def __init__(self):
        self.right, self.wrong, self.rng = np.zeros(M), np.zeros(M), rng.seeded(1)

    def error(self, k):
        return (self.wrong + 6 * (k - 1) / k) / (self.right + self.wrong + 6)

    def scores(self, h):
        k = max(h.shape[1], 2)
        votes = np.log((1 - self.error(k)) / self.error(k)) + math.log(k - 1)
        return np.bincount(h.argmax(axis=1), votes.clip(0).round(12), h.shape[1])

    def learn(self, members, h, x, y, w):
        k = max(h.shape[1], 2)
        for m, member in enumerate(members):
            if repeats := rng.poisson(self.rng, w):
                member.learn(x, y, repeats)
            if member.predict(x).argmax() == y:
                self.right[m] += w
                w *= (1 / k) / (1 - self.error(k)[m])
            else:
                self.wrong[m] += w
                w *= (1 - 1 / k) / self.error(k)[m]


LOSSES = {
    "exponential": lambda m: math.exp(-m),
    "logit": lambda m: math.log1p(math.exp(-m)),
    "hinge": lambda m: max(0, 1 - m),
    "zero_one": lambda m: 1 - math.tanh(m),
    "savage": lambda m: 1 / (1 + math.exp(2 * m)) ** 2,
}


class Gradient:
    def __init__(self, loss):
        self.loss = LOSSES[loss]

    def slope(self, m):
        return (self.loss(m + 1e-6) - self.loss(m - 1e-6)) / 2e-6

    def scores(self, h):
        return h.sum(axis=0)

    def learn(self, members, h, x, y, w):
        for m, member in enumerate(members):
            if weight := w * self.slope(margin(0.3 * h[:m].sum(axis=0), y)) / self.slope(0):
                member.learn(x, y, weight)


class Sampling:
    def __init__(self):
        self.rng = rng.seeded(1)

    def offer(self, member, difficulty, x, y, w):
        if rng.uniform(self.rng) < 0.25 * min(difficulty, 1):
            member.learn(x, y, 16 * w)


class Majority(Sampling):
    def scores(self, h):
        return h.sum(axis=0)

    def learn(self, members, h, x, y, w):
        k = h.shape[1]
        for m, member in enumerate(members):
            later, s = M - m - 1, h[:m].sum(axis=0)
            wrong = (1 - GAMMA) / k
            variance = (wrong + GAMMA) + wrong - GAMMA**2
            gain = NormalDist(GAMMA * later, math.sqrt((later + 1) * variance))
            most = gain.pdf(min(m, gain.mean))
            ties = sum(gain.pdf(s[other] - s[y]) for other in range(k) if other != y)
            self.offer(member, ties / most if k > 1 else 1, x, y, w)


class Adaptive(Sampling):
    """Follows numerical gradients of the loss."""

    alpha, experts, t = np.full(M, 0.2), np.ones(M), 0

    def sums(self, h):
        return (self.alpha[:, None] * h).cumsum(axis=0)

    def scores(self, h):
        return np.bincount(self.sums(h).argmax(axis=1), self.experts, h.shape[1])

    def learn(self, members, h, x, y, w):
        def descent(s, direction):
            ends = [s + step * direction for step in (-1e-6, 1e-6)]
            before, after = (np.logaddexp(0, np.delete(end, y) - end[y]).sum() for end in ends)
            return (before - after) / 2e-6

        k, sums = h.shape[1], self.sums(h)
        for member, s in zip(members, [np.zeros(k), *sums[:-1]], strict=True):
            self.offer(member, descent(s, np.eye(k)[y]) if k > 1 else 0.5, x, y, w)
        self.t += w
        step = 4 * min(w / math.sqrt(self.t), 1) / max(k - 1, 1)
        self.alpha = (self.alpha + step * np.array(list(map(descent, sums, h)))).clip(-2, 2)
        self.experts = self.experts * 0.9 ** (w * (sums.argmax(axis=1) != y))


CASES = [
    (boosters.OSBoost, {}, Smooth()),
    (boosters.OSBoostOCP, {}, Convex()),
    (boosters.OSBoostEXP, {}, Experts()),
    (boosters.OzaBoost, {}, Oza()),
    (boosters.OnlineBBM, {"gamma": GAMMA}, Majority()),
    (boosters.AdaBoostOL, {"learning_rate": 4, "sample_weight": 16}, Adaptive()),
    *((boosters.OGBoost, {"loss": loss, "learning_rate": 0.3}, Gradient(loss)) for loss in LOSSES),
]


@pytest.mark.parametrize(("cls", "options", "reference"), CASES)
def test_booster_agrees_with_its_naive_version(cls, options, reference):
    X, y = blobs(120, K, D, seed=2)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model, history = cls(learners.GaussianNB(), M, seed=1, **options), naive.History()
    members = [naive.GaussianNB(history, D, K) for _ in range(M)]
    for i, (x, row, label, w) in enumerate(zip(dicts(X), X, y, weights, strict=True)):
        if i >= K:
            expected = reference.scores(np.array([member.predict(row) for member in members]))
            model.predict_one(x)
            shares = model._engine.state.tmp_shares
            assert shares * expected.sum() == pytest.approx(expected, abs=1e-5), i
            assert model.predict_one(x) == shares.argmax()
        model.learn_one(x, label, w)
        for member in members:
            member.seen = min(i + 1, K)
        reference.learn(members, np.array([m.predict(row) for m in members]), row, label, w)
        history.add(row, w)


@pytest.mark.parametrize("classes", [2, 3])
def test_boost_by_majority_follows_the_exact_potentials(classes):
    @functools.cache
    def potential(later, scores):
        """The chance that class 0 does not win after `later` more votes."""
        if not later:
            return 0.5 * (1 + np.sign(max(scores[1:]) - scores[0]))
        chances = (1 - GAMMA) / classes + GAMMA * (np.arange(classes) == 0)
        return sum(p * potential(later - 1, voted(scores, k)) for k, p in enumerate(chances))

    def voted(scores, k):
        return tuple(score + (i == k) for i, score in enumerate(scores))

    rule = boosters.OnlineBBM(learners.GaussianNB(), 40, gamma=GAMMA)._rule(classes)
    ours, exact = [], []
    for wrong in range(20 // (classes - 1) + 1):
        scores = (20 - wrong * (classes - 1), *[wrong] * (classes - 1))
        rule.tmp_scores[:] = scores
        ours.append(rule.difficulty(20, 0))
        after = [potential(19, voted(scores, k)) for k in range(classes)]
        exact.append(sum(after) - classes * after[0])
    assert np.corrcoef(ours, exact)[0, 1] > 0.95


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=20))
def test_projection_agrees_with_sorting(values):
    projected = np.array(values)
    project_onto_simplex(projected)
    assert projected == pytest.approx(onto_simplex(np.array(values)), abs=1e-9)


def test_selectors_find_the_one_useful_feature():
    X = np.random.default_rng(0).normal(size=(1000, 8))
    y = X[:, 5] > 0
    model = boosters.OGBoost(learners.RandomStump(), n_models=1, n_candidates=40, seed=1)
    assert np.mean(model.predict_then_learn(X, y) == y) > 0.93
    state = model._engine.state
    assert state.bank.tallies.tmp_features[state.rule.selected(0)] == [5]


def test_members_differ():
    X, y = blobs(300)
    model = boosters.OSBoost(learners.Perceptron(), n_models=10, seed=1)
    model.learn_many(X, y)
    assert len({tuple(votes) for votes in model._engine.state.tmp_votes.T}) == 10


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 2))
    y = random.random(len(X)) < 1 / (1 + np.exp(-2 * X[:, 0]))
    model = boosters.OSBoost(learners.Perceptron(), n_models=4, seed=1)
    model.learn_many(X[:10_000], y[:10_000])
    p = model.predict_proba_many(X[10_000:])[True].to_numpy()
    right = (p > 0.5) == y[10_000:]
    assert np.maximum(p, 1 - p).mean() == pytest.approx(right.mean(), abs=0.05)
