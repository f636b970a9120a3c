"""Events by the probability that a model gave to one class, and the scores that follow."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring.predictions import Floats

Ints = NDArray[np.int64]

# The lower ends of the wide bands that are shown and exported. Stored counts depend on them.
BANDS = (
    *(0, 0.0001, 0.0003, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1),
    *(0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99, 0.999),
)


def _edges() -> Floats:
    """The lower ends of the bins. Stored counts depend on these too.

    A bin is 0.016 wide in log-odds near 1/2, where a vote's scores crowd, and 0.05 at 1 in 400.
    Bins go on widening to the ends of float64, which naive Bayes reaches. 0 and 1 have their own.
    """
    log_odds = 2 * np.sinh(np.arange(-840, 458) / 128)
    grid = 1 / (1 + np.exp(-log_odds))
    return np.unique([*BANDS, np.nextafter(0, 1), *grid, 1])


_EDGES = _edges()
_MIDDLES = np.r_[0, (_EDGES[1:-1] + _EDGES[2:]) / 2, 1]
_BAND_STARTS = _EDGES.searchsorted(BANDS)
N_BINS = len(_EDGES)


def bins_of(probabilities: Floats) -> NDArray[np.intp]:
    """NaN, which a model of River's may give, counts as 0."""
    return _EDGES[1:].searchsorted(np.fmax(probabilities, 0), "right")


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True, eq=False)
class ProbabilityHistogram:
    """`counts[positive, bin]`, and in one more column those of each row that were flagged.

    Events whose label is not known are all in the first row.
    """

    counts: Ints = field(default_factory=lambda: np.zeros((2, N_BINS + 1), np.int64))

    def __add__(self, other: "ProbabilityHistogram") -> "ProbabilityHistogram":
        return ProbabilityHistogram(self.counts + other.counts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ProbabilityHistogram) and np.array_equal(self.counts, other.counts)

    def add(
        self, positive: NDArray[Any], bins: NDArray[Any], flagged: NDArray[Any], *, amount: int = 1
    ) -> None:
        starts, cells = positive * (N_BINS + 1), self.counts.reshape(-1)
        np.add.at(cells, starts + bins, amount)
        np.add.at(cells, starts[flagged] + N_BINS, amount)

    def without_deficits(self) -> "ProbabilityHistogram":
        """A bin that has lost more events than it had takes them from the less likely bins."""
        if self.counts.min() >= 0:
            return self
        from_top = np.maximum.accumulate(self.counts[:, -2::-1].cumsum(axis=1).clip(0), axis=1)
        bins = np.diff(from_top, prepend=0)[:, ::-1]
        return ProbabilityHistogram(np.hstack([bins, self.counts[:, -1:].clip(0)]))

    @property
    def events(self) -> int:
        return int(self.counts[:, :-1].sum())

    @property
    def positives(self) -> int:
        return int(self.counts[1, :-1].sum())

    @property
    def flagged(self) -> int:
        return int(self.counts[:, -1].sum())

    @property
    def flagged_positives(self) -> int:
        return int(self.counts[1, -1])

    @property
    def expected(self) -> float:
        """The sum of its events' probabilities."""
        return max(float(self.bands()[2].sum()), 0.0)

    def bands(self) -> tuple[Ints, Ints, Floats]:
        """For each of `BANDS`: its events, its positives, and the sum of its probabilities."""
        events, positives = self.counts[:, :-1].sum(axis=0), self.counts[1, :-1]
        return (
            np.add.reduceat(events, _BAND_STARTS),
            np.add.reduceat(positives, _BAND_STARTS),
            np.add.reduceat(events * _MIDDLES, _BAND_STARTS),
        )

    def scores(self) -> dict[str, float | None]:
        """The ratios, None where one is not defined. Events of one bin count as tied."""
        negative, positive = self.counts[:, -2::-1].astype(float)  # the likeliest first
        true, false = positive.cumsum(), negative.cumsum()
        positives, negatives = float(true[-1]), float(false[-1])
        scores = {
            "pr_auc": None,
            "roc_auc": None,
            "precision": ratio(self.flagged_positives, self.flagged),
            "recall": ratio(self.flagged_positives, positives),
            "calibration": None,
        }
        # A model that gives no probabilities has every event in the last bin.
        if positives and negatives and true[-2] + false[-2]:
            precisions = true / np.maximum(true + false, 1)
            pairs_in_order = (negative * (true - positive / 2)).sum()
            scores["pr_auc"] = float((positive * precisions).sum()) / positives
            scores["roc_auc"] = float(pairs_in_order) / (positives * negatives)
            scores["calibration"] = self.expected / positives
        return scores
