"""How one model ranks one class against the rest, kept as histograms."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.labels import NO_LABEL
from streamboost.scoring.histogram import BANDS, Ints, ProbabilityHistogram, bins_of, ratio
from streamboost.scoring.predictions import ClassPredictions, Flags

# With this many positives, the standard error of a PR AUC is about 0.03.
_BLOCK_POSITIVES = 200


@dataclass
class Ranking:
    """The histograms of one model and class. Those of partitions add up.

    The recent events are two blocks. The newer takes the older's place once it has 200 events of
    the class, 200 of the rest and a window's worth in all, so that a rare class is still in them.
    The early estimate has two such blocks, of the examples that are learned before they settle.
    """

    predicted: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    scored: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    fair: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    older: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    newer: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    early_older: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    early_newer: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)
    # The flagged events of the early estimate. Its rows are the older block and the newer.
    early_flagged: ProbabilityHistogram = field(default_factory=ProbabilityHistogram)

    def __add__(self, other: "Ranking") -> "Ranking":
        return Ranking(*map(ProbabilityHistogram.__add__, self._histograms(), other._histograms()))

    def copy(self) -> "Ranking":
        return Ranking(
            *(ProbabilityHistogram(histogram.counts.copy()) for histogram in self._histograms())
        )

    def of_unseen_class(self) -> "Ranking":
        """The same events as they count for a class that none had, and that had no probability."""
        unseen = Ranking()
        unseen.predicted.counts[0, 0] = self.predicted.events
        unseen.scored.counts[0, 0] = self.scored.events
        unseen.fair.counts[0, 0] = self.fair.events
        unseen.newer.counts[0, 0] = self.recent.events
        return unseen

    @property
    def recent(self) -> ProbabilityHistogram:
        return (self.older + self.newer).without_deficits()

    @property
    def early(self) -> ProbabilityHistogram:
        return (self.early_older + self.early_newer).without_deficits()

    @property
    def flag_rate(self) -> float | None:
        return ratio(self.predicted.flagged, self.predicted.events)

    def observe(self, predictions: ClassPredictions, index: int) -> None:
        """Counts predictions, without labels, for the class with this index."""
        self.predicted.add(np.zeros(len(predictions), bool), *_bins_and_flags(predictions, index))

    def score(
        self,
        labels: NDArray[np.intp],
        predictions: ClassPredictions,
        index: int,
        answered: Flags,
        fair: Flags,
        window: int,
    ) -> None:
        columns = (labels == index, *_bins_and_flags(predictions, index))
        self.scored.add(*columns)
        self.fair.add(*(column[fair] for column in columns))
        rest = [column[answered] for column in columns]
        while len(rest[0]):
            positives = self.newer.positives + rest[0].cumsum()
            events = self.newer.events + np.arange(1, len(positives) + 1)
            rarer = np.minimum(positives, events - positives)
            last = int(max(rarer.searchsorted(_BLOCK_POSITIVES), events.searchsorted(window)))
            self.newer.add(*(column[: last + 1] for column in rest))
            if last < len(events):
                self.older, self.newer = self.newer, ProbabilityHistogram()
            rest = [column[last + 1 :] for column in rest]

    def unscore(
        self,
        labels: NDArray[np.intp],
        predictions: ClassPredictions,
        index: int,
        answered: Flags,
        fair: Flags,
    ) -> None:
        positive, (bins, flags) = labels == index, _bins_and_flags(predictions, index)
        self.scored.add(positive, bins, flags, amount=-1)
        for histogram, rows in ((self.fair, fair), (self.newer, answered)):
            histogram.add(positive[rows], bins[rows], flags[rows], amount=-1)

    def estimate(
        self, added: Ints, removed: Ints, predictions: ClassPredictions, index: int, window: int
    ) -> None:
        """Each event counts once more for the class `added`, and once less for `removed`."""
        bins, flags = _bins_and_flags(predictions, index)
        start = 0
        while start < len(bins):
            gains, losses = added[start:], removed[start:]
            positives = np.cumsum((gains == index) * 1 - (losses == index))
            events = np.cumsum((gains != NO_LABEL) * 1 - (losses != NO_LABEL))
            positives += self.early_newer.positives
            events += self.early_newer.events
            full = (np.minimum(positives, events - positives) >= _BLOCK_POSITIVES) & (
                events >= window
            )
            stop = start + (int(full.argmax()) + 1 if full.any() else len(full))
            for labels, amount in ((added, 1), (removed, -1)):
                rows = start + np.flatnonzero(labels[start:stop] != NO_LABEL)
                self.early_newer.add(labels[rows] == index, bins[rows], flags[rows], amount=amount)
                np.add.at(self.early_flagged.counts[1], bins[rows[flags[rows]]], amount)
            if full.any():
                self.early_older, self.early_newer = self.early_newer, ProbabilityHistogram()
                self.early_flagged.counts[0] = self.early_flagged.counts[1]
                self.early_flagged.counts[1] = 0
            start = stop

    def restart_comparison(self) -> None:
        self.fair, self.early_flagged = ProbabilityHistogram(), ProbabilityHistogram()
        self.early_older, self.early_newer = ProbabilityHistogram(), ProbabilityHistogram()

    def scores(self) -> dict[str, Any]:
        recent, early = self.recent, self.early
        columns = (self.predicted.bands()[0], *self.scored.bands())
        return {
            **self.scored.scores(),
            "flag_rate": self.flag_rate,
            "recent": {"events": recent.events, "positives": recent.positives, **recent.scores()},
            "early": {"events": early.events, "positives": early.positives, **early.scores()},
            "bands": [
                {
                    "from": start,
                    "predicted": predicted,
                    "events": events,
                    "positives": positives,
                    "mean_probability": ratio(expected, events),
                }
                for start, predicted, events, positives, expected in zip(
                    BANDS, *(column.tolist() for column in columns), strict=True
                )
                if predicted or events
            ],
        }

    def dump(self) -> Ints:
        """The places and the counts of the cells in use, which are few."""
        counts = np.stack([histogram.counts for histogram in self._histograms()]).ravel()
        used = np.flatnonzero(counts)
        return np.stack((used, counts[used]))

    @classmethod
    def restore(cls, cells: Ints) -> "Ranking":
        counts = np.stack([histogram.counts for histogram in cls()._histograms()])
        counts.put(*cells)
        return cls(*map(ProbabilityHistogram, counts))

    def _histograms(self) -> list[ProbabilityHistogram]:
        return [getattr(self, f.name) for f in fields(self)]


def _bins_and_flags(predictions: ClassPredictions, index: int) -> tuple[NDArray[np.intp], Flags]:
    if index >= predictions.n_classes:  # the class has yet to come
        return np.zeros(len(predictions), np.intp), np.zeros(len(predictions), bool)
    return bins_of(predictions.probabilities[:, index]), predictions.chose(index)
