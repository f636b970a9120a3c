"""Turns the reader's row into features. An example is encoded before its label is added."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.scaler import Scaler
from streamboost.core.state import require_finite, require_within
from streamboost.features import tokens
from streamboost.features.priors import Priors
from streamboost.features.rates import Rates
from streamboost.features.regression import MODELS, Regression
from streamboost.features.table import combine
from streamboost.features.tokens import Tokens

_STEPS_A_DEVIATION = 2.0
# The first this many categories of an event are paired with one another.
_MOST_PAIRED = 12
_TOKENS_A_NUMBER = 4
_LARGEST_CODE = 1e15


@compiled
class Encoder(NamedTuple):
    """The features are the reader's columns, filled in, and scores of the regressions.

    Those are one for each regression, and with more than two classes one for each class. Features
    are only ever appended, so `position` has the place of each: first the regressions', then the
    classes', then the columns'.
    """

    d: int
    position: Ints
    priors: Priors
    scaler: Scaler  # of each column, and of its logarithm
    rates: Rates
    regression: Regression
    tokens: Tokens
    tmp_numbers: Floats  # what the scaler sees
    tmp_paired: Ints
    tmp_features: Floats

    @classmethod
    def blank(cls, d: int, k: int, room: int) -> "Encoder":
        width = MODELS + (k if k > 2 else 0) + d
        most = tokens.MOST_HASHES + _TOKENS_A_NUMBER * d + _MOST_PAIRED**2
        return cls(
            d,
            np.arange(width),
            Priors.blank(k),
            Scaler.blank(2 * d),
            Rates.blank(d, k, room),
            Regression.blank(d, k, room, most),
            Tokens.blank(most),
            tmp_numbers=np.zeros(2 * d),
            tmp_paired=np.zeros(_MOST_PAIRED, np.int64),
            tmp_features=np.zeros(width),
        )

    def take_over(self, old: "Encoder") -> None:
        scores, old_scores = len(self.position) - self.d, len(old.position) - old.d
        new = np.arange(len(old.position), len(self.position))
        new_scores, new_columns = np.split(new, [scores - old_scores])
        kept_scores, kept_columns = np.split(old.position, [old_scores])
        self.position[:] = np.concatenate([kept_scores, new_scores, kept_columns, new_columns])

    def check(self) -> None:
        require_finite(self)
        require_within("position", self.position, 0, len(self.position))

    def has_capacity(self) -> bool:
        return self.rates.table.has_capacity() and self.regression.table.has_capacity()

    @not_inlined
    def forward(self, x: Floats) -> None:
        """Write `tmp_features`."""
        seen, features, d = self.tokens, self.tmp_features, self.d
        position = self.position[len(self.position) - d :]
        self.priors.forward()
        seen.tmp_count[0] = 0
        for j in range(d):
            features[position[j]] = self.tmp_numbers[2 * j] = x[j]
            self.tmp_numbers[2 * j + 1] = math.copysign(math.log(1.0 + abs(x[j])), x[j])

        at, paired = d, 0
        while at < len(x) and x[at] >= 0.0:
            kind, column, value, count = int(x[at]), int(x[at + 1]), x[at + 2], int(x[at + 3])
            at += tokens.RUN_HEADER + count
            for i in range(at - count, at):
                seen.append(kind, column, column, combine(int(x[i]), column + 1), value)
            last = seen.tmp_count[0] - 1
            if kind <= tokens.CLOCK and paired < _MOST_PAIRED:
                self.tmp_paired[paired] = last
                paired += 1
            if kind == tokens.CATEGORY:
                encoded = self.rates.encode(seen.tmp_key[last], self.priors)
                for i in range(len(encoded)):
                    features[position[column + i]] = encoded[i]
        for second in range(paired):
            for first in range(second):
                a, b = self.tmp_paired[first], self.tmp_paired[second]
                key = combine(seen.tmp_key[a], seen.tmp_key[b])
                seen.append(tokens.PAIR, int(seen.tmp_column[a]), int(seen.tmp_column[b]), key, 1.0)

        self.scaler.standardize(self.tmp_numbers)
        for j in range(d):
            if math.isnan(x[j]):
                continue
            z, log_z = self.scaler.tmp_z[2 * j], self.scaler.tmp_z[2 * j + 1]
            whole = abs(x[j]) < _LARGEST_CODE and x[j] == math.floor(x[j])
            codes = 0, 0, math.floor(_STEPS_A_DEVIATION * log_z), int(x[j]) if whole else 0
            values = z, log_z, 1.0, 1.0
            for i in range(_TOKENS_A_NUMBER - 1 + whole):
                key = combine(codes[i], -1 - _TOKENS_A_NUMBER * j - i)
                seen.append(tokens.SLOPE + i, j, j, key, values[i])

        self.regression.forward(seen)
        score = self.regression.tmp_coded_score
        k = score.shape[1]
        for m in range(MODELS):
            features[self.position[m]] = score[m, 1] - score[m, 0] if k > 1 else 0.0
        for c in range(k if k > 2 else 0):
            features[self.position[MODELS + c]] = score[0, c] + score[1, c]

    @not_inlined
    def learn(self, y: int, w: float) -> float:
        """Add the label of the example looked at. Returns its weight relative to the mean."""
        seen, now = self.tokens, self.priors.events[0]
        relative = self.priors.learn(y, w)
        self.scaler.update(self.tmp_numbers, 1.0)
        self.regression.learn(seen, self.priors, y, relative)
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] == tokens.CATEGORY:
                self.rates.learn(seen.tmp_key[i], seen.tmp_column[i], now, y, relative)
        return relative
