"""Turns each model's probability of the positive class into a flag."""

import bisect
import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamboost.core.jit import Floats
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import Decision
from streamboost.scoring.predictions import NO_ANSWER, find_class

_FLAGS_REMEMBERED = 25  # the quantile is taken over the events that should bring this many flags
_MOST_SCORES = 100_000
# A shortfall of this many flags doubles the share to flag, and an excess of as many halves it.
_DOUBLING = 5.0
_LARGEST_DEBT = 4 * _DOUBLING


class _FlagRate:
    """A threshold that follows a share of the events.

    A quantile of recent scores alone lags whenever the model or the traffic changes, and lets
    chance have its way. So the share is also steered by how many flags are owed.
    """

    def __init__(self, rate: float, scores: Sequence[float] = (), debt: float = 0.0) -> None:
        self._rate, self.debt = rate, debt
        self.scores = deque(scores, min(math.ceil(_FLAGS_REMEMBERED / rate), _MOST_SCORES))
        self._ranked = sorted(self.scores)

    @property
    def threshold(self) -> float:
        """Just above a recent score, so that equal scores are not all flagged."""
        if not self._ranked:
            return math.nextafter(1.0, 2.0)
        share = min(self._rate * 2.0 ** (self.debt / _DOUBLING), 1.0)
        return math.nextafter(self._ranked[int((1 - share) * (len(self._ranked) - 1) + 0.5)], 2.0)

    def follow(self, score: float) -> float:
        """The threshold for this score, which then counts for the next."""
        threshold = self.threshold
        owed = self.debt + self._rate - (score >= threshold)
        self.debt = min(max(owed, -_LARGEST_DEBT), _LARGEST_DEBT)
        if len(self.scores) == self.scores.maxlen:
            del self._ranked[bisect.bisect_left(self._ranked, self.scores[0])]
        self.scores.append(score)
        bisect.insort(self._ranked, score)
        return threshold


class Decider:
    """`[decision]` for each of the models `names`, which all have a threshold of their own."""

    version = 1

    def __init__(self, settings: Decision, names: Sequence[str]) -> None:
        self._settings, self._names = settings, names
        rate = settings.flag_rate
        self._rates = {} if rate is None else {name: _FlagRate(rate) for name in names}

    def threshold(self, name: str) -> float:
        return self._rates[name].threshold if self._rates else self._settings.threshold or 0.0

    def positive(self, classes: Sequence[Any]) -> int | None:
        """The position of the positive class, also if it was written 1 for "1"."""
        return find_class(classes, self._settings.positive)

    def decide(self, predictions: Floats, classes: Sequence[Any], follow: bool = True) -> Floats:
        """Make each model's answer the positive class if it flags the event, else the best other.

        `predictions` are the scoreboard's, for rows that were all asked. Returns the first
        model's thresholds. With `follow` false, no threshold moves.
        """
        column, found = self.positive(classes), []
        for position, name in enumerate(self._names):
            answers, others = predictions[:, position, 0], predictions[:, position, 1:].copy()
            scores = np.full(len(answers), np.nan)
            if column is not None:
                scores, others[:, column] = others[:, column].copy(), np.nan
            known = ~np.isnan(scores)
            thresholds = np.full(len(answers), self.threshold(name))
            if self._rates and follow:
                thresholds[:] = list(
                    map(self._rates[name].follow, np.where(known, scores, 0.0).tolist())
                )
            if known.any():
                best = np.nan_to_num(others, nan=-1.0).argmax(axis=1)
                best[np.isnan(others).all(axis=1)] = NO_ANSWER
                answers[known] = np.where(scores >= thresholds, column or 0, best)[known]
            found.append(thresholds)
        return found[0]

    def forget(self) -> None:
        """The models have been replaced, so their recent scores say nothing."""
        self._rates = {name: _FlagRate(self._settings.flag_rate or 0.0) for name in self._rates}

    def dump(self) -> StoredPart:
        debts = {name: rate.debt for name, rate in self._rates.items()}
        scores = {name: np.array(rate.scores, float) for name, rate in self._rates.items()}
        header = {"positive": self._settings.positive, "debts": debts}
        return StoredPart(self.version, header, scores)

    def restore(self, stored: StoredPart) -> None:
        rate, debts = self._settings.flag_rate, stored.header["debts"]
        if rate is not None and stored.header["positive"] == self._settings.positive:
            for name in self._rates.keys() & debts.keys():
                self._rates[name] = _FlagRate(rate, stored.arrays[name].tolist(), debts[name])
