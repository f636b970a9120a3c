"""All that is counted of one classifier or baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring import drift
from streamboost.scoring.baselines import CLASS_BASELINES
from streamboost.scoring.counts import Counts
from streamboost.scoring.histogram import Ints
from streamboost.scoring.predictions import ClassPredictions, Flags, Floats
from streamboost.scoring.ranking import Ranking
from streamboost.scoring.scoreboard import Arrays, under_prefix, with_prefix
from streamboost.scoring.strays import two_classes
from streamboost.scoring.tally import Tally


class Labelled(NamedTuple):
    """What the rows of a batch are to every model."""

    labels: NDArray[np.intp]
    informed: Flags  # predicted when two classes had been learned
    fair: Flags  # and every model and baseline had an answer

    @classmethod
    def of(cls, labels: NDArray[np.intp], predictions: ClassPredictions) -> "Labelled":
        """From the predictions of all models and baselines."""
        # NumPy reduces long rows several times as fast as many short ones.
        known_to_majority = np.ascontiguousarray(predictions.known[:, -len(CLASS_BASELINES)].T)
        informed = known_to_majority.sum(axis=0) > 1
        return cls(labels, informed, informed & predictions.answered.T.copy().all(axis=0))


class Scorecard:
    """`ranked` is always the index of each class that has a ranking, in the rankings' order."""

    def __init__(self, n_rankings: int) -> None:
        self._tally, self._fair = Tally(), Tally()
        # Row 0 has the labels, and row k the probabilities of class k. Class 0 needs none, as a
        # pair of classes is ranked by the later one's.
        self._window: Floats = np.zeros((2, 0))
        self._drift = drift.DriftAlarms()
        self.restart_rankings(n_rankings)

    def restart_rankings(self, n_rankings: int) -> None:
        self._rankings = [Ranking() for _ in range(n_rankings)]

    def add_classes(self, n_classes: int, n_rankings: int) -> None:
        """The last ranking is that of any class yet to come, so a new class starts from it."""
        while len(self._rankings) < n_rankings:
            self._rankings.append(self._rankings[-1].copy())
        if (missing := n_classes - len(self._window)) > 0:
            self._window = np.pad(self._window, ((0, missing), (0, 0)), constant_values=np.nan)

    def restart_comparison(self) -> None:
        self._fair = Tally()
        for ranking in self._rankings:
            ranking.restart_comparison()

    def observe(self, predictions: ClassPredictions, ranked: Sequence[int]) -> None:
        asked = predictions if predictions.asked.all() else predictions[predictions.asked]
        for ranking, index in zip(self._rankings, ranked, strict=True):
            ranking.observe(asked, index)

    def score(
        self,
        rows: Labelled,
        predictions: ClassPredictions,
        ranked: Sequence[int],
        window: int,
        decided: bool,
        amount: int = 1,
    ) -> None:
        """With `decided`, an answer is a decision, which need not be the likeliest class.

        An `amount` of -1 takes back what was scored.
        """
        (labels, informed, fair), asked = rows, predictions.asked
        if not asked.all():
            labels, informed, fair = labels[asked], informed[asked], fair[asked]
            predictions = predictions[asked]
        answered, hit = predictions.answered, predictions.chose(labels)
        of_label = np.arange(len(labels)), labels
        given, has_given = predictions.probabilities[of_label], predictions.known[of_label]
        self._tally.update(
            labels, predictions.choice[answered], hit, given[has_given], window, amount
        )

        # A baseline takes no decision, so it is fair to compare it with the likeliest class.
        likeliest = (_likeliest(predictions) if decided else predictions.choice)[fair]
        right = likeliest == labels[fair]
        self._fair.update(labels[fair], likeliest, right, given[fair & has_given], window, amount)
        if amount < 0:
            for ranking, index in zip(self._rankings, ranked, strict=True):
                ranking.unscore(labels, predictions, index, informed & answered, fair)
            return

        self._drift.update((~hit).astype(float).tolist())
        recent = predictions[-window:].widened(2)
        later_classes = np.where(recent.known, recent.probabilities, np.nan)[:, 1:]
        latest = np.vstack((labels[-window:].astype(float), later_classes.T))
        self._window = np.concatenate((self._window, latest), axis=1)[:, -window:]
        for ranking, index in zip(self._rankings, ranked, strict=True):
            ranking.score(labels, predictions, index, informed & answered, fair, window)

    def estimate(
        self, added: Ints, removed: Ints, made: ClassPredictions, ranked: Sequence[int], window: int
    ) -> None:
        for ranking, index in zip(self._rankings, ranked, strict=True):
            ranking.estimate(added, removed, made, index, window)

    def counts(self, classes: Sequence[Any]) -> Counts:
        counts = self._tally.counts(classes)
        pair = sorted(map(classes.index, two_classes(counts.actual)))
        wins, pairs = self._ranked_pairs(*pair) if len(pair) == 2 else (0.0, 0)
        return replace(
            counts,
            window_auc_wins=wins,
            window_auc_pairs=pairs,
            drift_alarms=self._drift.alarms,
        )

    def fair_counts(self, classes: Sequence[Any]) -> Counts:
        return self._fair.counts(classes)

    def rankings(self) -> list[Ranking]:
        return [ranking.copy() for ranking in self._rankings]

    def _ranked_pairs(self, earlier: int, later: int) -> tuple[float, int]:
        """The window's pairs of events of these classes: those ranked right (ties half), all."""
        labels, scores = self._window[[0, later]][:, ~np.isnan(self._window[later])]
        negative, positive = np.sort(scores[labels == earlier]), scores[labels == later]
        below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
        return float(below.sum()) / 2, len(negative) * len(positive)

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        (header, arrays), (fair_header, fair_arrays) = self._tally.dump(), self._fair.dump()
        return {
            **header,
            "fair": fair_header,
            "drift_alarms": self._drift.alarms,
            "drift_format": drift.STATE_FORMAT,
        }, {
            **arrays,
            **with_prefix("fair", fair_arrays),
            **{f"ranking.{i}": ranking.dump() for i, ranking in enumerate(self._rankings)},
            "window": self._window.copy(),
            "drift": np.frombuffer(self._drift.state(), np.uint8),
        }

    @classmethod
    def restore(
        cls, header: Mapping[str, Any], arrays: Arrays, n_rankings: int, version: int
    ) -> "Scorecard":
        card = cls(n_rankings)
        if version == 1:  # it has no rankings and no fair comparison, which start now
            arrays = {**arrays, "hits": arrays["window"][0], "window": arrays["window"][1:]}
        else:
            card._fair = Tally.restore(header["fair"], under_prefix("fair", arrays))
            if version == 2:
                card._rankings = _rankings_of_version_2(arrays, n_rankings)
            else:
                card._rankings = _stored_rankings(arrays, n_rankings)
        card._tally = Tally.restore(header, arrays)
        card._window = np.array(arrays["window"], np.float64)
        readable = header["drift_format"] == drift.STATE_FORMAT
        state = arrays["drift"].tobytes() if readable else None
        card._drift = drift.DriftAlarms(header["drift_alarms"], state)
        return card


def _stored_rankings(arrays: Arrays, count: int) -> list[Ranking]:
    return [Ranking.restore(arrays[f"ranking.{i}"]) for i in range(count)]


def _rankings_of_version_2(arrays: Arrays, n_rankings: int) -> list[Ranking]:
    """Without a decision it ranked the first two classes, and dropped both when a third came."""
    if n_rankings <= 2:
        return _stored_rankings(arrays, n_rankings)
    if n_rankings == 3:
        first, second = _stored_rankings(arrays, 2)
        return [first, second, first.of_unseen_class()]
    return [Ranking() for _ in range(n_rankings)]


def _likeliest(predictions: ClassPredictions) -> NDArray[np.intp]:
    """The answer stands where there are no probabilities."""
    best = predictions.probabilities.argmax(axis=1)
    highest = predictions.probabilities[np.arange(len(best)), best]
    return np.where(highest > 0, best, predictions.choice)
