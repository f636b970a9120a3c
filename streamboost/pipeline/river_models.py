"""Runs one of River's own models over steps, one at a time."""

import inspect
import logging
from typing import Any

from streamboost.core.batches import takes_weight
from streamboost.core.errors import StreamboostError
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import Task

log = logging.getLogger(__name__)


class RiverRunner:
    def __init__(self) -> None:
        self._unweighted: set[str] = set()

    def run(self, name: str, model: Any, steps: Steps, task: Task[Any]) -> Any:
        """The predictions of the steps that are asked. Every row must have its event."""
        answers = []
        columns = steps.rows.events, steps.ask.tolist(), steps.labels, steps.weights.tolist()
        try:
            for event, ask, label, weight in zip(*columns, strict=True):
                # River's own models take a missing value as an absent key, and fail on None.
                x = {field: value for field, value in (event or {}).items() if value is not None}
                if ask:
                    answers.append(task.ask_river(model, x))
                if label is not None and weight:
                    self._learn(name, model, x, label, weight)
        except (StreamboostError, MemoryError):
            raise
        except Exception as error:  # on a value that it cannot take
            raise StreamboostError(
                f"the model {name!r} failed on an event with {error!r}. Keep such values from "
                "it with `keep`, `ignore` or a decoder"
            ) from error
        return task.from_river(answers)

    def _learn(self, name: str, model: Any, x: dict[str, Any], label: Any, weight: float) -> None:
        if weight != 1 and name not in self._unweighted:
            if _passes_weight(model):
                model.learn_one(x, label, w=weight)
                return
            self._unweighted.add(name)
            log.warning("The model %r takes no weight, so it learns all events alike", name)
        model.learn_one(x, label)


def _passes_weight(model: Any) -> bool:
    """River's wrappers and ensembles hand their keyword arguments on to their `model`."""
    hands_on = "kwargs" in inspect.signature(model.learn_one).parameters and hasattr(model, "model")
    return takes_weight(model) or (hands_on and _passes_weight(model.model))
