"""A processor's models, and the one place that runs a model over a batch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.batches import peek_batch, run_batch
from streamboost.core.classifier import Classifier
from streamboost.core.jit import Floats
from streamboost.core.labels import ClassIndex
from streamboost.features.classifier import RawClassifier
from streamboost.pipeline.classes import ClassRegister
from streamboost.pipeline.definitions import ModelDefinitions, StoredModel
from streamboost.pipeline.parts import Gauge, StoredPart, as_array
from streamboost.pipeline.probation import Probation
from streamboost.pipeline.river_models import RiverRunner
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import Predictions

_CONTROLS = ("paused", "command", "rolled_back_at", "suspect_from", "suspect_to")


class Models(dict[str, Any]):
    """By name, the champion first. `probation` is a part of its own.

    `seconds` is each model's CPU time here, and `learned` counts the examples. Neither is stored.
    """

    version = 1

    def __init__(self, definitions: ModelDefinitions) -> None:
        super().__init__(definitions.restore({}))
        self.definitions = definitions
        self.paused = False
        self.command = 0  # the id of the last one obeyed
        self.rolled_back_at = 0.0
        self.suspect_from = self.suspect_to = 0.0
        self.learned = 0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        register = ClassRegister(self, definitions.named_classes, definitions.trusts_labels)
        self.probation = Probation(register)
        self._river = RiverRunner()

    @property
    def champion(self) -> Any:
        return next(iter(self.values()))

    @property
    def suspect_labels(self) -> tuple[float, float]:
        """The wall times between which the labels were read that the last roll-back has undone."""
        return float(self.suspect_from), float(self.suspect_to)

    def replace(self, models: Mapping[str, Any]) -> None:
        """Put these in the place of the models of the same names."""
        if models:
            self.update(models)
            self.probation.reset()

    def run(self, steps: Steps, classes: ClassIndex) -> Predictions:
        """The predictions of the steps that are asked. New classes are added to `classes`."""
        self._add_own_classes(classes)
        classes.encode(steps.labels)
        if self.paused:
            steps = replace(steps, weights=np.zeros(len(steps)))
        steps = self.probation.filter(steps)
        self.learned += len(steps) - steps.labels.count(None)
        return self._each(_run, steps, classes)

    def peek(self, rows: Batch, classes: ClassIndex) -> Predictions:
        """As `run` for unlabelled steps, but a model that remembers its predictions does not."""
        self._add_own_classes(classes)
        return self._each(_peek, Steps.unlabelled(rows), classes)

    def _add_own_classes(self, classes: ClassIndex) -> None:
        """A model that was trained elsewhere brings some."""
        for model in self.values():
            if isinstance(model, Classifier):
                classes.encode(model.classes)

    def _each(
        self,
        run: Callable[[Classifier, Steps, ClassIndex], Predictions],
        steps: Steps,
        classes: ClassIndex,
    ) -> Predictions:
        results = []
        for name, model in self.items():
            started, own = time.thread_time(), steps
            # An event that was read before this model joined may lack the strings that it needs.
            if not isinstance(model, RawClassifier) and None in steps.rows.events:
                own = steps.select(steps.rows.has_events())
            if isinstance(model, Classifier):
                result = run(model, own, classes)
            else:
                result = self._river.run(name, model, own, classes)
            if own is not steps:
                some, result = result, Predictions.blank(int(steps.ask.sum()), 1, len(classes))
                result[steps.rows.has_events()[steps.ask]] = some
            results.append(result)
            self.seconds[name] += time.thread_time() - started
        return Predictions.concatenate(results, axis=1)

    def gauges(self) -> Iterator[Gauge]:
        yield "paused", self.paused, {}
        yield "rollback_time_seconds", self.rolled_back_at, {}

    def dump(self) -> StoredPart:
        stored = store_models({name: self.definitions.dump(model) for name, model in self.items()})
        stored.header.update({name: getattr(self, name) for name in _CONTROLS})
        return stored

    def restore(self, stored: StoredPart) -> None:
        self.replace(self.definitions.restore(stored_models(stored)))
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


def _run(model: Classifier, steps: Steps, classes: ClassIndex) -> Predictions:
    before = len(model.classes)
    proba = run_batch(model, steps.rows, steps.labels, steps.weights, steps.ask)
    predictions = _lay_out(proba if steps.ask.all() else proba[steps.ask], model, classes)
    for position, label in enumerate(model.classes[before:], before):
        # Up to the step that taught it the class, the model did not know it.
        unaware = slice(int(np.count_nonzero(steps.ask[: steps.labels.index(label) + 1])))
        predictions.known[unaware, 0, classes.add(label)] = False
        predictions.probabilities[unaware, 0, classes.add(label)] = 0.0
        if position == 0:
            predictions.answered[unaware], predictions.choice[unaware] = False, 0
    return predictions


def _peek(model: Classifier, steps: Steps, classes: ClassIndex) -> Predictions:
    return _lay_out(peek_batch(model, steps.rows), model, classes)


def _lay_out(proba: Floats, model: Classifier, classes: ClassIndex) -> Predictions:
    """A model's probabilities, which are by its own classes, as predictions over `classes`."""
    columns = classes.encode(model.classes)
    predictions = Predictions.blank(len(proba), 1, len(classes))
    predictions.asked[:] = True
    if len(columns):
        predictions.answered[:], predictions.choice[:, 0] = True, columns[proba.argmax(axis=1)]
        predictions.known[:, 0, columns], predictions.probabilities[:, 0, columns] = True, proba
    if len(set(columns.tolist())) < len(columns):  # a stored model that has both 1 and "1"
        predictions.probabilities[:, 0] = proba @ np.eye(len(classes))[columns]
        predictions.choice[:, 0] = predictions.probabilities[:, 0].argmax(axis=1)
    return predictions
