"""The prequential scores of regressors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring.amount_counts import AmountTotals, error_terms
from streamboost.scoring.amount_tally import AmountTally
from streamboost.scoring.baselines import AMOUNT_BASELINES, AmountBaselines
from streamboost.scoring.predictions import AmountPredictions, Floats
from streamboost.scoring.scoreboard import Arrays, Scoreboard, under_prefix, with_prefix


@dataclass
class _AmountScorecard:
    tally: AmountTally = field(default_factory=AmountTally)
    fair: AmountTally = field(default_factory=AmountTally)

    def restart_comparison(self) -> None:
        self.fair = AmountTally()

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        (header, arrays), (fair_header, fair_arrays) = self.tally.dump(), self.fair.dump()
        return header | {"fair": fair_header}, arrays | with_prefix("fair", fair_arrays)


class AmountScoreboard(Scoreboard[AmountPredictions]):
    """A label is a number, or NaN for none."""

    baselines, task, version = AMOUNT_BASELINES, "regression", 1

    def __init__(
        self, models: Iterable[str], window: int = 1000, levels: tuple[float, ...] = ()
    ) -> None:
        self._levels, self._baselines = levels, AmountBaselines()
        super().__init__(models, window)

    @property
    def levels(self) -> tuple[float, ...]:
        """Of the quantiles, rising. A change restarts the pinball loss and the coverage."""
        return self._levels

    @levels.setter
    def levels(self, levels: tuple[float, ...]) -> None:
        if levels != self._levels:
            self._count()
            self._levels = levels
            for card in self._cards.values():
                card.tally.forget_quantiles()
                card.fair.forget_quantiles()
            for board in self.segments.boards():
                board.levels = levels

    def encode(self, labels: Sequence[Any]) -> Floats:
        return np.array(labels, float)

    def blank(self, events: int) -> AmountPredictions:
        return AmountPredictions.blank(events, len(self.names), self._levels)

    def _new_card(self, name: str) -> _AmountScorecard:
        return _AmountScorecard()

    def _new_segment(self) -> Self:
        return type(self)(self.models, self.window, self._levels)

    def _run_baselines(self, labels: Floats) -> AmountPredictions:
        return self._baselines.run(labels, self._levels)

    def _count_scored(self, labels: Floats, predictions: AmountPredictions, amount: int) -> None:
        predictions = predictions.at_levels(self._levels)
        fair = predictions.answered.all(axis=1)
        for position, card in enumerate(self._cards.values()):
            own = predictions[:, position]
            terms = error_terms(labels, own)
            card.tally.update(terms[own.answered], self.window, amount)
            card.fair.update(terms[fair], self.window, amount)

    def _totals(self) -> AmountTotals:
        return AmountTotals(
            counts={name: card.tally.counts() for name, card in self._cards.items()},
            fair={name: card.fair.counts() for name, card in self._cards.items()},
            levels=self._levels,
        )

    def _dump_own(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {"levels": list(self._levels), "baselines": dict(vars(self._baselines))}, {}

    def _restore_own(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        self._levels = tuple(header["levels"])
        self._baselines = AmountBaselines(**header["baselines"])

    def _restore_card(self, header: Mapping[str, Any], arrays: Arrays, version: int) -> Any:
        fair = AmountTally.restore(header["fair"], under_prefix("fair", arrays))
        return _AmountScorecard(AmountTally.restore(header, arrays), fair)
