"""A processor's models, and the one place that runs a model over a batch."""

import inspect
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamboost.core.batches import peek_batch, run_batch, takes_weight
from streamboost.core.classifier import Classifier
from streamboost.core.errors import StreamboostError
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.features.classifier import RawClassifier, needed_kinds
from streamboost.features.reading import FieldKinds, read_events
from streamboost.pipeline.definitions import ModelDefinitions, StoredModel
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import NO_ANSWER, widened

log = logging.getLogger(__name__)

_CONTROLS = ("paused", "command", "rolled_back_at")


class Models(dict[str, Any]):
    """By name, the champion first. `seconds` is each one's CPU time here, and is not stored."""

    version = 1

    def __init__(self, definitions: ModelDefinitions) -> None:
        super().__init__(definitions.restore({}))
        self.definitions = definitions
        self.paused = False
        self.command = 0  # the id of the last one obeyed
        self.rolled_back_at = 0.0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._unweighted: set[str] = set()

    @property
    def champion(self) -> Any:
        return next(iter(self.values()))

    def run(self, steps: Steps, classes: ClassIndex) -> Floats:
        """Predictions as [row, model, 1 + class]: see `scoring.predictions`. Classes are added."""
        if self.paused:
            steps = replace(steps, weights=[0.0] * len(steps))
        rows = self._prepare(steps.features, classes)
        taught = classes.encode(steps.labels)
        weights, ask = np.array(steps.weights), np.array(steps.ask)
        taught[weights == 0] = NO_LABEL

        def compiled(model: Classifier) -> Floats:
            known = len(model.classes)
            proba = run_batch(model, rows, steps.labels, weights, ask)
            out, columns = _lay_out(proba, model, classes)
            for position, column in enumerate(columns[known:], known):
                unaware = slice(int(np.argmax(taught == column)) + 1)
                out[unaware, 1 + column] = np.nan
                if position == 0:
                    out[unaware, 0] = NO_ANSWER
            return out

        return self._each(compiled, steps, classes)

    def peek(self, features: list[dict[str, Any]], classes: ClassIndex) -> Floats:
        """As `run` for unlabelled steps, but a model that remembers its predictions does not."""
        n, rows = len(features), self._prepare(features, classes)
        steps = Steps([0] * n, features, [None] * n, [0.0] * n, [True] * n)
        return self._each(lambda m: _lay_out(peek_batch(m, rows), m, classes)[0], steps, classes)

    def _prepare(self, features: list[dict[str, Any]], classes: ClassIndex) -> Any:
        """The batch as `run_batch` takes it, converted once for all of our models."""
        ours = [model for model in self.values() if isinstance(model, Classifier)]
        for model in ours:  # one that was trained elsewhere brings classes
            classes.encode(model.classes)
        kinds = FieldKinds()
        for model in ours:
            if isinstance(model, RawClassifier):
                kinds |= needed_kinds(model)
        return read_events(features, kinds)

    def _each(
        self, compiled: Callable[[Classifier], Floats], steps: Steps, classes: ClassIndex
    ) -> Floats:
        results = []
        for name, model in self.items():
            started, ours = time.thread_time(), isinstance(model, Classifier)
            results.append(compiled(model) if ours else self._run_row_by_row(name, steps, classes))
            self.seconds[name] += time.thread_time() - started
        return np.stack([widened(result, len(classes)) for result in results], axis=1)

    def _run_row_by_row(self, name: str, steps: Steps, classes: ClassIndex) -> Floats:
        answers: dict[int, tuple[Any, Mapping[Any, float]]] = {}
        try:
            for i, features in enumerate(steps.features):
                # River's own models take a missing value as an absent key, and fail on None.
                x = {field: value for field, value in features.items() if value is not None}
                if steps.ask[i]:
                    answers[i] = _ask(self[name], x)
                    classes.encode([answers[i][0], *answers[i][1]])
                if steps.labels[i] is not None and steps.weights[i]:
                    self._learn(name, x, steps.labels[i], steps.weights[i])
        except (StreamboostError, MemoryError):
            raise
        except Exception as error:  # on a value that it cannot take
            raise StreamboostError(
                f"the model {name!r} failed on an event with {error!r}. Keep such values from "
                "it with `keep`, `ignore` or a decoder"
            ) from error
        out = np.full((len(steps), 1 + len(classes)), np.nan)
        for i, (answer, proba) in answers.items():
            numbers = classes.encode([answer, *proba])
            out[i, 0] = numbers[0]
            out[i, 1 + numbers[1:]] = list(proba.values())
        return out

    def _learn(self, name: str, x: dict[str, Any], label: Any, weight: float) -> None:
        model = self[name]
        if weight != 1 and name not in self._unweighted:
            if _passes_weight(model):
                model.learn_one(x, label, w=weight)
                return
            self._unweighted.add(name)
            log.warning("The model %r takes no weight, so it learns all events alike", name)
        model.learn_one(x, label)

    def dump(self) -> StoredPart:
        stored = store_models({name: self.definitions.dump(model) for name, model in self.items()})
        stored.header.update({name: getattr(self, name) for name in _CONTROLS})
        return stored

    def restore(self, stored: StoredPart) -> None:
        self.update(self.definitions.restore(stored_models(stored)))
        for name in stored.header.keys() & _CONTROLS:
            setattr(self, name, stored.header[name])


def store_models(models: Mapping[str, StoredModel]) -> StoredPart:
    header = {"models": [(name, model.pickled_as) for name, model in models.items()]}
    return StoredPart(Models.version, header, {n: as_array(m.data) for n, m in models.items()})


def stored_models(stored: StoredPart) -> dict[str, StoredModel]:
    return {
        name: StoredModel(stored.arrays[name].data, pickled_as)
        for name, pickled_as in stored.header["models"]
    }


def _lay_out(proba: Floats, model: Classifier, classes: ClassIndex) -> tuple[Floats, Ints]:
    """A model's probabilities as predictions over `classes`, and where its own classes went."""
    columns = classes.encode(model.classes)
    out = np.full((len(proba), 1 + len(classes)), np.nan)
    out[:, 0] = columns[proba.argmax(axis=1)] if len(columns) else NO_ANSWER
    out[:, 1 + columns] = proba
    return out, columns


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
