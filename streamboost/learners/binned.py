"""Learners that count classes in bins of each feature: two naive Bayes models and a stump."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from streamboost.core import rng
from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.params import Count, Positive, Seed
from streamboost.core.scaler import Scaler
from streamboost.core.vectors import fill, normalize
from streamboost.learners.base import Bank, Learner, Shape, cast_vote

Bins = Annotated[int, Meta(ge=2, le=1024)]
# The logistic function of this times z is close to the normal distribution function of z.
_NORMAL_SLOPE = 1.702


@compiled
class Tallies(NamedTuple):
    """Class weights in bins that would be equally full if a feature were normal.

    The bins follow the running mean and deviation, so no range is needed in advance.
    """

    scaler: Scaler
    priors: Floats  # (members, classes)
    counts: Floats  # (members, features, bins + 1, classes); the last bin holds the sums
    alpha: float
    n_features: int  # that each member uses, or 0 for half of them
    tmp_tickets: Floats  # (members, features)
    tmp_features: Ints  # (members, n): the features that each uses
    tmp_bin: Ints  # (features,): the event's, -1 if missing
    tmp_p: Floats  # (classes,)

    @classmethod
    def blank(cls, shape: Shape, bins: int, n_features: int | None, alpha: float) -> "Tallies":
        m, d, k = shape.members, shape.features, shape.classes
        learned = Scaler.blank(d), np.zeros((m, k)), np.zeros((m, d, bins + 1, k))
        scratch = np.zeros((m, 0), np.int64), np.zeros(d, np.int64), np.zeros(k)
        return cls(*learned, alpha, n_features or 0, rng.table(shape.seed, m, d), *scratch).narrow(
            d
        )

    def narrow(self, d: int) -> "Tallies":
        # Each member takes the features with its lowest tickets. A feature that arrives late thus
        # has the same chance as the others, and displaces one of them at most.
        tickets, n = self.tmp_tickets[:, :d], self.n_features or (d + 1) // 2
        if n >= d:
            features = np.broadcast_to(np.arange(d), tickets.shape)
        elif n == 1:
            features = tickets.argmin(axis=1, keepdims=True)
        else:
            features = np.sort(np.argpartition(tickets, n - 1)[:, :n])
        return self._replace(tmp_features=np.array(features, np.int64, order="C"))

    def prepare(self, x: Floats) -> None:
        self.scaler.standardize(x)
        bins = self.counts.shape[2] - 1
        for j in range(len(x)):
            position = bins / (1.0 + math.exp(-_NORMAL_SLOPE * self.scaler.tmp_z[j]))
            found = min(max(math.ceil(position) - 1, 0), bins - 1)
            self.tmp_bin[j] = -1 if math.isnan(x[j]) else found

    def add(self, m: int, y: int, w: float) -> None:
        self.priors[m, y] += w
        for j in self.tmp_features[m]:
            if self.tmp_bin[j] >= 0:
                self.counts[m, j, self.tmp_bin[j], y] += w
                self.counts[m, j, -1, y] += w

    def finish(self, x: Floats, w: float) -> None:
        self.scaler.update(x, w)
        for j in range(len(x)):
            if self.scaler.tmp_restarted[j]:  # until now, its values all fell into one bin
                for m in range(self.counts.shape[0]):
                    for b in range(self.counts.shape[2]):
                        fill(self.counts[m, j, b], 0.0)

    def prior(self, m: int) -> None:
        for k in range(len(self.tmp_p)):
            self.tmp_p[k] = self.priors[m, k] + self.alpha


@compiled
class NaiveBayesVoter(NamedTuple):
    bins: int

    def estimate(self, tallies: Tallies, m: int) -> None:
        p, alpha = tallies.tmp_p, tallies.alpha
        tallies.prior(m)
        for j in tallies.tmp_features[m]:
            if tallies.tmp_bin[j] >= 0:
                here, sums = tallies.counts[m, j, tallies.tmp_bin[j]], tallies.counts[m, j, -1]
                for k in range(len(p)):
                    p[k] = max(p[k] * (here[k] + alpha) / (sums[k] + self.bins * alpha), 1e-200)
                normalize(p)


@compiled
class StumpVoter(NamedTuple):
    tmp_below: Floats  # (classes,)

    def estimate(self, tallies: Tallies, m: int) -> None:
        tallies.prior(m)
        for j in tallies.tmp_features[m]:  # one, or none before any feature is known
            found, counts = tallies.tmp_bin[j], tallies.counts[m, j]
            if found < 0:
                continue
            cut = self.purest_cut(counts)
            fill(tallies.tmp_p, tallies.alpha)
            for b in range(cut) if found < cut else range(cut, len(counts) - 1):
                for k in range(counts.shape[1]):
                    tallies.tmp_p[k] += counts[b, k]

    def purest_cut(self, counts: Floats) -> int:
        """The number of bins on the left that gives the least Gini impurity."""
        below, cut, best = self.tmp_below, 0, -1.0
        fill(below, 0.0)
        for b in range(len(counts) - 2):
            left = right = left_squares = right_squares = 0.0
            for k in range(len(below)):
                below[k] += counts[b, k]
                above = counts[-1, k] - below[k]
                left, left_squares = left + below[k], left_squares + below[k] * below[k]
                right, right_squares = right + above, right_squares + above * above
            if left > 0.0 and right > 1e-9 * left:
                purity = left_squares / left + right_squares / right
                if purity > best:
                    cut, best = b + 1, purity
        return cut


@compiled
class BinnedBank(NamedTuple):
    tallies: Tallies
    voter: NaiveBayesVoter | StumpVoter

    def poll(self, x: Floats, votes: Floats) -> None:
        self.tallies.prepare(x)
        for m in range(votes.shape[1]):
            self.vote(m, x, votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        self.voter.estimate(self.tallies, m)
        normalize(self.tallies.tmp_p)
        cast_vote(self.tallies.tmp_p, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        self.tallies.add(m, y, w)
        return True

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.tallies.finish(x, w)


@dataclass(eq=False)
class BernoulliNB(Learner):
    """Naive Bayes on binary features: a value counts as true if it is above its running mean.

    Booleans, categories and 0/1 columns thus keep their meaning, and other numbers need no
    threshold.

    Parameters
    ----------
    alpha
        Added to every count (Laplace smoothing).

    Examples
    --------
    >>> from streamboost import learners
    >>> model = learners.BernoulliNB()
    >>> for link, label in [(False, "ham"), (True, "spam")] * 5:
    ...     model.learn_one({"has_link": link}, label)
    >>> model.predict_one({"has_link": True})
    'spam'
    """

    alpha: Positive = 1.0

    def _bank(self, shape: Shape) -> Bank:
        return BinnedBank(Tallies.blank(shape, 2, shape.features, self.alpha), NaiveBayesVoter(2))


@dataclass(eq=False)
class Histogram(Learner):
    """Random naive Bayes: online histograms of a random subset of the features.

    Parameters
    ----------
    n_bins
        Bins of each histogram. They follow the feature's running mean and deviation.
    n_features
        How many features the model draws. By default half of them, rounded up.
    alpha
        Added to every count (Laplace smoothing).
    seed
        Decides the subset.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OSBoost(learners.Histogram(), n_models=20, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 91.11%

    References
    ----------
    Godec, Leistner, Saffari and Bischof, On-Line Random Naive Bayes for Tracking, 2010.
    """

    n_bins: Bins = 8
    n_features: Count | None = None
    alpha: Positive = 1.0
    seed: Seed = None

    def _bank(self, shape: Shape) -> Bank:
        tallies = Tallies.blank(shape, self.n_bins, self.n_features, self.alpha)
        return BinnedBank(tallies, NaiveBayesVoter(self.n_bins))


@dataclass(eq=False)
class RandomStump(Learner):
    """One split on a random feature, at the threshold with the least weighted Gini impurity.

    Its confidence is the share of each class on the event's side.

    Parameters
    ----------
    n_bins
        Thresholds lie between this many bins, which follow the running mean and deviation.
    seed
        Decides the feature.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.OSBoost(learners.RandomStump(), n_models=50, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 84.63%
    """

    n_bins: Bins = 16
    seed: Seed = None

    def _bank(self, shape: Shape) -> Bank:
        tallies = Tallies.blank(shape, self.n_bins, 1, alpha=0.5)
        return BinnedBank(tallies, StumpVoter(np.zeros(shape.classes)))
