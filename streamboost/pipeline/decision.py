"""Turns each model's probability of the positive class into a flag."""

import bisect
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.pipeline.parts import Gauge, StoredPart
from streamboost.pipeline.settings import Decision
from streamboost.pipeline.store.index import NO_KEY, fingerprints
from streamboost.scoring.predictions import Predictions, find_class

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


def let_through_multiples(ids: Sequence[Any], share: float) -> Ints:
    """For flagged events: 0 if one is stopped, and else the number of them that it stands for.

    That is 1 / `share`, rounded up or down by chance so that its mean is right. The chance is the
    id's, so a replay and a request get the same. An event without an id is stopped.
    """
    keys = fingerprints(ids)
    # Other bits of the key decide when the event is learned.
    draw, rounding = (keys >> 40 & 2**24 - 1) / 2**24, (keys & 2**16 - 1) / 2**16
    return ((draw < share) & (keys != NO_KEY)) * np.floor(1 / share + rounding).astype(np.int64)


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

    def decide(self, predictions: Predictions, classes: Sequence[Any], follow: bool) -> Floats:
        """Make each model's choice the positive class if it flags the event, else the best other.

        Returns the thresholds, by event and model. With `follow` false, none moves.
        """
        column, found = self.positive(classes), []
        for position, name in enumerate(self._names):
            own = predictions[:, position]
            scores = np.zeros(len(own)) if column is None else own.probabilities[:, column]
            if self._rates and follow:
                thresholds = np.array(list(map(self._rates[name].follow, scores.tolist())))
            else:
                thresholds = np.full(len(own), self.threshold(name))
            if column is not None:
                others = np.where(own.known, own.probabilities, -1.0)
                others[:, column] = -1.0
                decided, flagged = own.known[:, column], scores >= thresholds
                answered = flagged | (others.max(axis=1) >= 0)
                choice = np.where(flagged, column, others.argmax(axis=1))
                np.copyto(own.answered, answered, where=decided)
                np.copyto(own.choice, choice, where=decided)
            found.append(thresholds)
        return np.stack(found, axis=1)

    def gauges(self) -> Iterator[Gauge]:
        for name in self._names:
            yield "decision_threshold", self.threshold(name), {"model": name}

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
