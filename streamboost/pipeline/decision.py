"""Turns each model's probability of the positive class into a flag."""

import bisect
import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamboost.core.amounts import numbers_in
from streamboost.core.jit import Floats, Ints
from streamboost.core.values import VALUE_LIMIT
from streamboost.pipeline.parts import Gauge, StoredPart
from streamboost.pipeline.settings import Decision
from streamboost.pipeline.store.index import NO_KEY, fingerprints
from streamboost.scoring.predictions import ClassPredictions

_FLAGS_REMEMBERED = 25  # the quantile is taken over the events that should bring this many flags
_MOST_SCORES = 100_000
# A shortfall of this many flags doubles the share to flag, and an excess of as many halves it.
_DOUBLING = 5.0
_LARGEST_DEBT = 4 * _DOUBLING
# The threshold is foreseen over the events that should bring this many flags. Further ahead it
# could fall so far that many events would be explained in vain.
_FLAGS_FORESEEN = 3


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
            return math.inf
        return math.nextafter(self._ranked[~self._rank(len(self._ranked), self.debt)], math.inf)

    def lowest_threshold(self, events: int) -> float:
        """What the threshold stays above for so many events, whatever their scores."""
        size = min(len(self.scores) + events, self.scores.maxlen or 0)
        leaving = len(self.scores) + events - size
        rank = self._rank(size, self.debt + events * self._rate)
        top = self._ranked[~(rank + leaving) :]
        for score in itertools.islice(self.scores, leaving):
            if top and score >= top[0]:
                del top[bisect.bisect_left(top, score)]
        return math.nextafter(top[~rank] if rank < len(top) else 0.0, math.inf)

    def _rank(self, size: int, debt: float) -> int:
        """Among so many scores, counted from the highest, that which is just not flagged."""
        share = min(self._rate * 2.0 ** (debt / _DOUBLING), 1.0)
        return max(size - 1 - int((1 - share) * (size - 1) + 0.5), 0)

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
        self._values_seen, self._values_sum = 0, 0.0
        # The events for which `least_probabilities` can be asked at once.
        self.foreseen = math.ceil(_FLAGS_FORESEEN / rate) if rate else sys.maxsize

    def threshold(self, name: str) -> float:
        return self._rates[name].threshold if self._rates else self._settings.threshold or 0.0

    def values(self, events: Sequence[dict[str, Any]], follow: bool) -> Floats:
        """What each event's probability is multiplied by. With `follow` false, nothing changes.

        An event without a number in the field `value` gets the mean of the earlier ones, so that
        leaving it out is no way past the threshold.
        """
        if (name := self._settings.value) is None:
            return np.ones(len(events))
        given = numbers_in(event.get(name) for event in events).clip(0)
        known = ~np.isnan(given)
        counted = known & follow
        sums = np.r_[self._values_sum, np.where(counted, given, 0)].cumsum()
        counts = np.r_[self._values_seen, counted].cumsum()
        self._values_seen, self._values_sum = int(counts[-1]), float(sums[-1])
        return np.where(known, given, sums[:-1] / np.maximum(counts[:-1], 1))

    def least_probabilities(self, values: Floats) -> Floats:
        """For each of the next events, a probability below which the champion cannot flag it."""
        rate = self._rates.get(self._names[0])
        lowest = rate.lowest_threshold(len(values)) if rate else self.threshold(self._names[0])
        least = np.divide(lowest, values, out=np.full(len(values), np.inf), where=values > 0)
        return least * (1 - 1e-9)  # allowing for rounding

    def decide(
        self, predictions: ClassPredictions, column: int | None, values: Floats, follow: bool
    ) -> Floats:
        """Make each model's choice the positive class if it flags the event, else the best other.

        That class has this `column`. Returns the thresholds, by event and model. With `follow`
        false, none moves.
        """
        found = []
        for position, name in enumerate(self._names):
            own = predictions[:, position]
            scores = np.zeros(len(own)) if column is None else own.probabilities[:, column] * values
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
            yield "decision_threshold", self.shown(self.threshold(name)), {"model": name}

    def shown(self, thresholds: Any) -> Any:
        """Until there are scores to go by nothing is flagged, and the threshold is infinite."""
        return np.minimum(thresholds, VALUE_LIMIT if self._settings.value else 1.0)

    def forget(self) -> None:
        """The models have been replaced, so their recent scores say nothing."""
        self._rates = {name: _FlagRate(self._settings.flag_rate or 0.0) for name in self._rates}

    def dump(self) -> StoredPart:
        debts = {name: rate.debt for name, rate in self._rates.items()}
        scores = {name: np.array(rate.scores, float) for name, rate in self._rates.items()}
        header: dict[str, Any] = {"positive": self._settings.positive, "debts": debts}
        header["value"] = self._settings.value
        header["values"] = [self._values_seen, self._values_sum]
        return StoredPart(self.version, header, scores)

    def restore(self, stored: StoredPart) -> None:
        rate, debts = self._settings.flag_rate, stored.header["debts"]
        if stored.header.get("value") != self._settings.value:
            return
        self._values_seen, self._values_sum = stored.header.get("values", (0, 0.0))
        if rate is not None and stored.header["positive"] == self._settings.positive:
            for name in self._rates.keys() & debts.keys():
                self._rates[name] = _FlagRate(rate, stored.arrays[name].tolist(), debts[name])
