"""Short, slow versions of the learners, from their definitions. They keep every example."""

import math
from statistics import NormalDist

import numpy as np


def moments(values, weights):
    """Total weight, mean and variance of the values that are not missing."""
    values, weights = np.array(values, float), np.array(weights, float)
    weights, values = weights[~np.isnan(values)], values[~np.isnan(values)]
    if not weights.sum():
        return 0.0, 0.0, 0.0
    mean = values[0] + np.average(values - values[0], weights=weights)
    return weights.sum(), mean, np.average((values - mean) ** 2, weights=weights)


def softmax(scores):
    p = np.exp(scores - np.max(scores))
    return p / p.sum()


class History:
    """The examples so far, for the overall statistics of features."""

    def __init__(self):
        self.X, self.w = [], []
        self.stats = {}

    def add(self, x, w):
        self.X.append(x)
        self.w.append(w)
        self.stats = {j: moments([row[j] for row in self.X], self.w) for j in range(len(x))}

    def moments(self, j):
        return self.stats.get(j, (0.0, 0.0, 0.0))

    def standardize(self, x):
        z = np.zeros(len(x))
        for j, value in enumerate(x):
            total, mean, variance = self.moments(j)
            if total and not math.isnan(value):
                z[j] = (value - mean) / math.sqrt(variance) if variance else np.sign(value - mean)
        return z.clip(-5, 5)

    def bins(self, x, n):
        share = 1 / (1 + np.exp(-1.702 * self.standardize(x)))
        return np.where(np.isnan(x), -1, np.ceil(n * share) - 1)


class Perceptron:
    def __init__(self, history, d, k):
        self.history, self.weights, self.seen = history, np.zeros((k, 1 + d)), 0

    def scores(self, x):
        z = np.r_[1, self.history.standardize(x)]
        return z, self.weights[: self.seen] @ z

    def predict(self, x):
        scores = self.scores(x)[1]
        p = (1 + (scores.max() - scores) / 2) ** -2
        return p / p.sum()

    def learn(self, x, y, w):
        self.seen = max(self.seen, y + 1)
        z, scores = self.scores(x)
        if self.seen > 1:
            other = max((k for k in range(self.seen) if k != y), key=scores.__getitem__)
            while w > 0 and (self.weights[y] - self.weights[other]) @ z <= 1:
                self.weights[y] += 0.1 * min(w, 1) * z
                self.weights[other] -= 0.1 * min(w, 1) * z
                w -= 1


class GaussianNB:
    def __init__(self, history, d, k, smoothing=1.0):
        self.history, self.smoothing, self.seen = history, smoothing, 0
        self.counts, self.examples, self.normals = np.zeros(k), [], {}

    def overall(self, j, value):
        total, mean, variance = self.history.moments(j)
        return mean, (variance + (value - mean) ** 2 / (1 + total) if total else 0.0)

    def predict(self, x):
        scores = np.log(self.counts[: self.seen] + 1e-3)
        for k in range(self.seen):
            for j in np.flatnonzero(~np.isnan(x)):
                mean, variance = self.normals.get((k, j)) or self.overall(j, x[j])
                if variance:
                    scores[k] -= ((x[j] - mean) ** 2 / variance + math.log(variance)) / 2
        return softmax(scores)

    def learn(self, x, y, w):
        self.seen = max(self.seen, y + 1)
        self.counts[y] += w
        self.examples.append((x, y, w))
        for j in np.flatnonzero(~np.isnan(x)):
            total, mean, variance = self.moments(y, j)
            spread = total * variance + self.smoothing * self.overall(j, x[j])[1]
            if spread:
                self.normals[y, j] = mean, spread / (total + self.smoothing)

    def moments(self, k, j):
        own = [(x[j], w) for x, y, w in self.examples if y == k]
        return moments(*zip(*own, strict=True))


class Counting:
    """Keeps each example's bins, as they were when it was learned."""

    def __init__(self, history, d, k, bins, features=None):
        self.history, self.n_bins, self.features = history, bins, features or range(d)
        self.rows, self.y, self.w = [], [], []

    def learn(self, x, y, w):
        self.rows.append(self.history.bins(x, self.n_bins))
        self.y.append(y)
        self.w.append(w)

    def weights(self, chosen=True):
        return np.bincount(self.y, np.array(self.w) * chosen)


class BinnedBayes(Counting):
    def predict(self, x):
        p, found, rows = self.weights() + 1, self.history.bins(x, self.n_bins), np.array(self.rows)
        for j in self.features:
            if found[j] >= 0:
                p *= self.weights(rows[:, j] == found[j]) + 1
                p /= self.weights(rows[:, j] >= 0) + self.n_bins
        return p / p.sum()


class Stump(Counting):
    def predict(self, x):
        (j,) = self.features
        found, column = self.history.bins(x, self.n_bins)[j], np.array(self.rows)[:, j]

        def sides(cut):
            return self.weights((column >= 0) & (column < cut)), self.weights(column >= cut)

        def gini(cut):
            return sum(side.sum() - side @ side / side.sum() for side in sides(cut))

        cuts = [cut for cut in range(self.n_bins) if all(side.any() for side in sides(cut))]
        cut = min(cuts, key=lambda cut: round(gini(cut), 9), default=0)
        p = 0.5 + (self.weights() if found < 0 else sides(cut)[int(found >= cut)])
        return p / p.sum()


class KNN:
    def __init__(self, history, d, k, size):
        self.history, self.size, self.examples = history, size, []

    def predict(self, x):
        variances = np.array([self.history.moments(j)[2] for j in range(len(x))])
        used = ~np.isnan(x) & (variances > 0)

        def distance(example):
            squares = (x - example[0])[used] ** 2 / variances[used]
            return np.where(np.isnan(squares), 2, squares.clip(0, 25)).sum()

        p = np.zeros(1 + max(y for _, y, _ in self.examples))
        for _, y, w in sorted(self.examples[::-1][: self.size], key=distance)[:5]:
            p[y] += w
        return p / p.sum()

    def learn(self, x, y, w):
        self.examples.append((x, y, w))


class MLP:
    """Follows the numerical gradient of the log loss."""

    def __init__(self, history, d, k, inner):
        self.history, self.seen = history, 0
        self.layers = [inner.copy(), np.zeros((k, 1 + inner.shape[1]))]

    def forward(self, z):
        a = np.r_[1, z] @ self.layers[0]
        return softmax(self.layers[1][: self.seen] @ np.r_[1, a / np.hypot(1, a)])

    def predict(self, x):
        return self.forward(self.history.standardize(x))

    def learn(self, x, y, w):
        self.seen = max(self.seen, y + 1)
        z, slopes = self.history.standardize(x), [np.zeros_like(layer) for layer in self.layers]
        for layer, slope in zip(self.layers, slopes, strict=True):
            for at in np.ndindex(layer.shape):
                kept = layer[at]
                for sign in (1, -1):
                    layer[at] = kept + sign * 1e-5
                    slope[at] += sign * math.log(self.forward(z)[y]) / 2e-5
                layer[at] = kept
        for layer, slope in zip(self.layers, slopes, strict=True):
            layer += min(0.05 * w, 0.5) * slope


def information_gains(X, y):
    """For each feature, the best gain and threshold, taking each class to be normal in it."""

    def bits(counts):
        counts = counts[counts > 0]
        return -(counts * np.log2(counts / counts.sum())).sum()

    counts = np.bincount(y)
    for column in X.T:
        normals = [
            NormalDist(column[y == k].mean(), column[y == k].std()) for k in range(max(y) + 1)
        ]
        options = []
        for i in range(9):
            cut = NormalDist(column.mean(), column.std()).inv_cdf((i + 0.5) / 9)
            left = counts * [normal.cdf(cut) for normal in normals]
            options.append(((bits(counts) - bits(left) - bits(counts - left)) / len(y), cut))
        yield max(options)
