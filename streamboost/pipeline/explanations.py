"""What a prediction record says of why: its reasons, and the features that a pipeline has added."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamboost.boosters.stream_boost import StackModel, largest_reasons
from streamboost.core.batch import Batch
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats
from streamboost.core.loop import Tripwire
from streamboost.pipeline.features.selection import Selection
from streamboost.pipeline.join.rates import RATE_SUFFIX
from streamboost.pipeline.models import Models
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import Task
from streamboost.scoring.predictions import find_class

Reasons = list[dict[str, Any]]
_REASONS_OF_A_FLAG = 5


def require_reasons(champion: Any, count: int | None) -> None:
    if count and not isinstance(champion, StackModel):
        raise InputError(
            "reasons need a first model that gives them, as StreamBoost and StreamBoostRegressor "
            f"do and {type(champion).__name__} does not"
        )


class Explainer:
    """Reasons are the champion's, and are found for events by their position in a batch."""

    def __init__(self, pipeline: Pipeline, models: Models) -> None:
        self._models, self._windows = models, pipeline.features.keys()
        self._tables = tuple(f"{name}." for name in pipeline.tables)
        self._selection = Selection(pipeline.events)

    @property
    def has_reasons(self) -> bool:
        return isinstance(self._models.champion, StackModel)

    def reasons(
        self, rows: Batch, task: Task[Any], count: int = _REASONS_OF_A_FLAG
    ) -> list[Reasons]:
        """The fields that most move a mean, or the log-odds of the positive or predicted class."""
        if not len(rows):
            return []
        name, model = next(iter(self._models.items()))
        k = None if task.positive is None else find_class(model.classes, task.positive)
        label = None if k is None else model.classes[k]
        found = largest_reasons(model, self._models.rows_for(name, rows), label, count)
        return [[{"field": str(n), task.reason_key: size} for n, size in row] for row in found]

    def tripwire(
        self, task: Task[Any], least: Floats, found: dict[int, Reasons], steps: Steps
    ) -> Tripwire:
        """Explains each event whose probability reaches `least`, before the model learns more."""
        limits, positions = np.full(len(steps), np.inf), (steps.ask.cumsum() - 1).tolist()
        limits[steps.ask] = least

        def explain(step: int) -> None:
            (found[positions[step]],) = self.reasons(steps.rows.cut(step, step + 1), task)

        return Tripwire(task.positive, limits, explain)

    def features(self, fields: dict[str, Any], rows: Batch, row: int, model: str) -> dict[str, Any]:
        """The windows, label rates and tables' fields that a model got for one event."""
        numbers = self._models.rows_for(model, rows.cut(row, row + 1)).numbers_of(0)
        added = {str(name): value for name, value in numbers.items() if self._is_added(name)}
        tables = [name for name in fields if name.startswith(self._tables)]
        return added | {n: fields[n] for n in tables if not self._selection.is_left_out(n)}

    def _is_added(self, name: Hashable) -> bool:
        return name in self._windows or str(name).endswith(RATE_SUFFIX)
