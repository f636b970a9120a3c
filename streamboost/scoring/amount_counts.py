"""A regressor's sums of errors, which add up across shards, and the scores that follow."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamboost.scoring.baselines import AMOUNT_BASELINES
from streamboost.scoring.histogram import ratio
from streamboost.scoring.predictions import AmountPredictions, Floats
from streamboost.scoring.totals import Totals


class ErrorSums(NamedTuple):
    """Over some answers. The last five depend on the levels of the quantiles."""

    events: Any = 0.0
    error: Any = 0.0  # the answer less the label
    absolute_error: Any = 0.0
    squared_error: Any = 0.0
    pinball_events: Any = 0.0
    pinball: Any = 0.0  # of an event, the mean over the levels
    intervals: Any = 0.0  # from the lowest quantile to the highest
    covered: Any = 0.0
    width: Any = 0.0

    def plus(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(*(a + b for a, b in zip(self, other, strict=True)))

    def scores(self) -> dict[str, Any]:
        """The ratios, None where one is not defined."""
        mean_square = ratio(self.squared_error, self.events)
        return {
            "events": round(self.events),
            "rmse": None if mean_square is None else math.sqrt(mean_square),
            "mae": ratio(self.absolute_error, self.events),
            "bias": ratio(self.error, self.events),
            "pinball": ratio(self.pinball, self.pinball_events),
            "coverage": ratio(self.covered, self.intervals),
            "width": ratio(self.width, self.intervals),
        }


FIRST_OF_QUANTILES = ErrorSums._fields.index("pinball_events")


def error_terms(labels: Floats, made: AmountPredictions) -> Floats:
    """For each of one model's answers, a row of what it adds to `ErrorSums`."""
    error, levels = made.value - labels, np.array(made.levels)
    usable: Any = ~np.isnan(made.quantiles).any(axis=1)
    quantiles = np.where(usable[:, None], made.quantiles, labels[:, None])
    shortfall, low, high = labels[:, None] - quantiles, quantiles[:, 0], quantiles[:, -1]
    pinball = np.maximum(levels * shortfall, (levels - 1) * shortfall).mean(axis=1)
    intervals = usable & made.has_quantiles & (len(levels) > 1)
    covered, width = intervals & (low <= labels) & (labels <= high), intervals * (high - low)
    of_value = np.ones(len(labels)), error, abs(error), error * error
    return np.stack(ErrorSums(*of_value, usable, pinball, intervals, covered, width), axis=1)


@dataclass
class AmountCounts:
    """One model's sums: since its start, and over the latest events."""

    total: ErrorSums = field(default_factory=ErrorSums)
    window: ErrorSums = field(default_factory=ErrorSums)

    def __add__(self, other: "AmountCounts") -> "AmountCounts":
        return AmountCounts(self.total.plus(other.total), self.window.plus(other.window))

    def without_window(self) -> "AmountCounts":
        return AmountCounts(self.total)

    def scores(self) -> dict[str, Any]:
        recent = {f"window_{name}": value for name, value in self.window.scores().items()}
        return self.total.scores() | recent


@dataclass
class AmountTotals(Totals):
    baselines = AMOUNT_BASELINES

    levels: tuple[float, ...] = ()

    @property
    def target_coverage(self) -> float | None:
        return round(self.levels[-1] - self.levels[0], 12) if len(self.levels) > 1 else None

    def __add__(self, other: Self) -> Self:
        """Sums over other levels than its own cannot be added to them."""
        return super().__add__(other if other.levels == self.levels else other._of_values_only())

    def headlines(self) -> dict[str, tuple[float, float]]:
        found = {name: counts.scores() for name, counts in self.counts.items()}
        return {n: (s["rmse"], s["window_rmse"]) for n, s in found.items() if s["window_events"]}

    def _of_values_only(self) -> Self:
        def cut(counts: AmountCounts) -> AmountCounts:
            sums = counts.total, counts.window
            return AmountCounts(*(ErrorSums(*some[:FIRST_OF_QUANTILES]) for some in sums))

        return replace(
            self,
            counts={name: cut(counts) for name, counts in self.counts.items()},
            fair={name: cut(counts) for name, counts in self.fair.items()},
        )

    def _scores_of(self, part: Self) -> dict[str, Any]:
        rows = {n: c.scores() | {"fair": part.fair[n].scores()} for n, c in part.counts.items()}
        return {
            "events": part.events,
            "rejected": part.rejected,
            "quantiles": list(self.levels),
            "target_coverage": self.target_coverage,
            "models": {name: row for name, row in rows.items() if name not in AMOUNT_BASELINES},
            "baselines": {name: rows[name] for name in AMOUNT_BASELINES},
        }
