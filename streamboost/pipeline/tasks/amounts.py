"""Regression: a mean, and a quantile at each of a pipeline's levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.batches import peek_amounts, run_amounts
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import NO_LABEL
from streamboost.core.loop import Tripwire
from streamboost.core.regressor import Regressor
from streamboost.core.values import VALUE_LIMIT
from streamboost.pipeline.outputs import AmountRecord, PredictionRecord
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks.base import Task
from streamboost.scoring.predictions import AmountPredictions


@dataclass
class AmountTask(Task[AmountPredictions]):
    levels: tuple[float, ...]
    default: float | None = None  # what silence means

    reason_key = "amount"

    def blank(self, events: int) -> AmountPredictions:
        return AmountPredictions.blank(events, 1, self.levels)

    def run(self, model: Regressor, steps: Steps, tripwire: Tripwire | None) -> AmountPredictions:
        found = run_amounts(model, steps.rows, steps.labels, steps.weights, steps.ask, self.levels)
        return self._lay_out(found[steps.ask])

    def peek(self, model: Regressor, rows: Batch) -> AmountPredictions:
        return self._lay_out(peek_amounts(model, rows, self.levels))

    def ask_river(self, model: Any, x: dict[str, Any]) -> Any:
        return model.predict_one(x)

    def from_river(self, answers: Sequence[Any]) -> AmountPredictions:
        """A model that has diverged may give any number, whose square must still be finite."""
        values = np.array(answers, float).clip(-VALUE_LIMIT, VALUE_LIMIT)
        return AmountPredictions.of(values[:, None], self.levels)

    def records(
        self, ids: Sequence[Any], made: AmountPredictions, *rest: Iterable[Any]
    ) -> list[PredictionRecord]:
        return list(map(AmountRecord, ids, *self._columns(made), *rest))

    def summaries(self, made: AmountPredictions) -> list[dict[str, Any]]:
        pairs = zip(*self._columns(made), strict=True)
        return [{"value": value, "quantiles": quantiles} for value, quantiles in pairs]

    def groups(self, labels: Sequence[Any]) -> Ints:
        """The default is one group, and all other amounts are another."""
        amounts = np.array(labels, float)
        return np.where(np.isnan(amounts), NO_LABEL, amounts == self.default)

    def watched(self, made: AmountPredictions) -> Floats:
        return np.where(made.answered, made.value, np.nan)

    def scored_and_right(self, labels: Floats, made: AmountPredictions) -> tuple[Ints, Ints]:
        """An amount is right if it lies between the lowest quantile and the highest."""
        low, high, labels = made.quantiles[..., 0], made.quantiles[..., -1], labels[:, None]
        return made.answered.sum(0), (made.has_quantiles & (low <= labels) & (labels <= high)).sum(
            0
        )

    def _lay_out(self, found: Floats) -> AmountPredictions:
        return AmountPredictions.of(found[:, :1], self.levels, found[:, None, 1:])

    def _columns(self, made: AmountPredictions) -> tuple[list[Any], list[dict[str, float]]]:
        names = list(map(str, self.levels))
        values = zip(made.value.tolist(), made.answered.tolist(), strict=True)
        quantiles = zip(made.quantiles.tolist(), made.has_quantiles.tolist(), strict=True)
        return (
            [value if answered else None for value, answered in values],
            [dict(zip(names, row, strict=True)) if given else {} for row, given in quantiles],
        )
