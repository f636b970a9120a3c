"""Runs one of River's own classifiers over steps, one at a time."""

import inspect
import logging
from collections.abc import Mapping
from typing import Any

from streamboost.core.batches import takes_weight
from streamboost.core.errors import StreamboostError
from streamboost.core.labels import ClassIndex
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import Predictions

log = logging.getLogger(__name__)


class RiverRunner:
    def __init__(self) -> None:
        self._unweighted: set[str] = set()

    def run(self, name: str, model: Any, steps: Steps, classes: ClassIndex) -> Predictions:
        """The predictions of the steps that are asked. Every row must have its event."""
        answers: list[tuple[Any, Mapping[Any, float]]] = []
        columns = steps.rows.events, steps.ask.tolist(), steps.labels, steps.weights.tolist()
        try:
            for event, ask, label, weight in zip(*columns, strict=True):
                # River's own models take a missing value as an absent key, and fail on None.
                x = {field: value for field, value in (event or {}).items() if value is not None}
                if ask:
                    answers.append(_ask(model, x))
                    classes.encode([answers[-1][0], *answers[-1][1]])
                if label is not None and weight:
                    self._learn(name, model, x, label, weight)
        except (StreamboostError, MemoryError):
            raise
        except Exception as error:  # on a value that it cannot take
            raise StreamboostError(
                f"the model {name!r} failed on an event with {error!r}. Keep such values from "
                "it with `keep`, `ignore` or a decoder"
            ) from error
        predictions = Predictions.blank(len(answers), 1, len(classes))
        predictions.asked[:] = True
        for i, (answer, proba) in enumerate(answers):
            if answer is not None:
                predictions.answered[i], predictions.choice[i] = True, classes.add(answer)
            known = classes.encode(list(proba))
            predictions.known[i, 0, known] = True
            predictions.probabilities[i, 0, known] = list(proba.values())
        return predictions

    def _learn(self, name: str, model: Any, x: dict[str, Any], label: Any, weight: float) -> None:
        if weight != 1 and name not in self._unweighted:
            if _passes_weight(model):
                model.learn_one(x, label, w=weight)
                return
            self._unweighted.add(name)
            log.warning("The model %r takes no weight, so it learns all events alike", name)
        model.learn_one(x, label)


def _ask(model: Any, x: dict[str, Any]) -> tuple[Any, Mapping[Any, float]]:
    try:
        proba = model.predict_proba_one(x)
    except NotImplementedError:
        return model.predict_one(x), {}
    return max(proba, key=proba.__getitem__, default=None), proba


def _passes_weight(model: Any) -> bool:
    """River's wrappers and ensembles hand their keyword arguments on to their `model`."""
    hands_on = "kwargs" in inspect.signature(model.learn_one).parameters and hasattr(model, "model")
    return takes_weight(model) or (hands_on and _passes_weight(model.model))
