"""Classification: probabilities, laid out by a shard's own order of the classes."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.batches import peek_batch, run_batch
from streamboost.core.classifier import Classifier
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import ClassIndex
from streamboost.core.loop import Tripwire
from streamboost.pipeline.outputs import ClassRecord, PredictionRecord
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks.base import Task
from streamboost.scoring import class_names
from streamboost.scoring.predictions import ClassPredictions, find_class, plain

_RiverAnswer = tuple[Any, Mapping[Any, float]]


@dataclass
class ClassTask(Task[ClassPredictions]):
    """New classes are added to `classes`."""

    classes: ClassIndex
    positive: Any = None

    reason_key = "log_odds"

    @property
    def positive_column(self) -> int | None:
        return None if self.positive is None else find_class(self._labels, self.positive)

    @property
    def _labels(self) -> tuple[Any, ...]:
        return plain(self.classes.labels)

    def for_requests(self) -> Self:
        return replace(self, classes=ClassIndex(self.classes.labels))

    def meet(self, models: Iterable[Any], labels: Sequence[Any]) -> None:
        """A model that was trained elsewhere brings some classes."""
        for model in models:
            if isinstance(model, Classifier):
                self.classes.encode(model.classes)
        self.classes.encode(labels)

    def adopt(self, made: ClassPredictions, other: Self) -> ClassPredictions:
        columns = self.classes.encode(other.classes.labels)
        new = ClassPredictions.blank(len(made), made.asked.shape[1], len(self.classes))
        new.asked[:], new.answered[:] = made.asked, made.answered
        new.choice[made.answered] = columns[made.choice[made.answered]]
        used = columns[: made.n_classes]
        new.known[..., used], new.probabilities[..., used] = made.known, made.probabilities
        return new

    def blank(self, events: int) -> ClassPredictions:
        return ClassPredictions.blank(events, 1, len(self.classes))

    def run(self, model: Classifier, steps: Steps, tripwire: Tripwire | None) -> ClassPredictions:
        before = len(model.classes)
        proba = run_batch(model, steps.rows, steps.labels, steps.weights, steps.ask, tripwire)
        predictions = self._lay_out(proba if steps.ask.all() else proba[steps.ask], model)
        for position, label in enumerate(model.classes[before:], before):
            # Up to the step that taught it the class, the model did not know it.
            unaware = slice(int(np.count_nonzero(steps.ask[: steps.labels.index(label) + 1])))
            predictions.known[unaware, 0, self.classes.add(label)] = False
            predictions.probabilities[unaware, 0, self.classes.add(label)] = 0.0
            if position == 0:
                predictions.answered[unaware], predictions.choice[unaware] = False, 0
        return predictions

    def peek(self, model: Classifier, rows: Batch) -> ClassPredictions:
        return self._lay_out(peek_batch(model, rows), model)

    def ask_river(self, model: Any, x: dict[str, Any]) -> _RiverAnswer:
        try:
            proba = model.predict_proba_one(x)
            answer = max(proba, key=proba.__getitem__, default=None)
        except NotImplementedError:
            answer, proba = model.predict_one(x), {}
        self.classes.encode([answer, *proba])
        return answer, proba

    def from_river(self, answers: Sequence[_RiverAnswer]) -> ClassPredictions:
        predictions = self.blank(len(answers))
        predictions.asked[:] = True
        for i, (answer, proba) in enumerate(answers):
            if answer is not None:
                predictions.answered[i], predictions.choice[i] = True, self.classes.add(answer)
            known = self.classes.encode(list(proba))
            predictions.known[i, 0, known] = True
            predictions.probabilities[i, 0, known] = list(proba.values())
        return predictions

    def records(
        self, ids: Sequence[Any], made: ClassPredictions, *rest: Iterable[Any]
    ) -> list[PredictionRecord]:
        chosen = np.where(made.answered, made.choice, -1).tolist()
        labels = map([*self._labels, None].__getitem__, chosen)
        return list(map(ClassRecord, ids, labels, self.summaries(made), *rest))

    def summaries(self, made: ClassPredictions) -> list[dict[str, float]]:
        """By the names of the classes that the model knew at the time."""
        used = np.flatnonzero(made.known.any(axis=0))
        names = list(map(list(class_names(self._labels).values()).__getitem__, used.tolist()))
        known, values = made.known[:, used], made.probabilities[:, used].tolist()
        pairs: Iterable[Any] = map(zip, itertools.repeat(names), values)
        if not known.all():
            pairs = map(itertools.compress, pairs, known.tolist())
        return list(map(dict, pairs))

    def groups(self, labels: Sequence[Any]) -> Ints:
        return self.classes.encode(labels)

    def watched(self, made: ClassPredictions) -> Floats:
        """The probability of the positive class, or else of the first class."""
        k = 0 if self.positive is None else self.positive_column
        if k is None or k >= made.n_classes:
            return np.full(len(made), np.nan)
        return np.where(made.known[:, k], made.probabilities[:, k], np.nan)

    def scored_and_right(self, labels: Ints, made: ClassPredictions) -> tuple[Ints, Ints]:
        return made.asked.sum(axis=0), made.chose(labels[:, None]).sum(axis=0)

    def _lay_out(self, proba: Floats, model: Classifier) -> ClassPredictions:
        """A model's probabilities are by its own classes."""
        columns = self.classes.encode(model.classes)
        predictions = self.blank(len(proba))
        predictions.asked[:] = True
        if len(columns):
            predictions.answered[:], predictions.choice[:, 0] = True, columns[proba.argmax(axis=1)]
            predictions.known[:, 0, columns], predictions.probabilities[:, 0, columns] = True, proba
        if len(set(columns.tolist())) < len(columns):  # a stored model that has both 1 and "1"
            predictions.probabilities[:, 0] = proba @ np.eye(len(self.classes))[columns]
            predictions.choice[:, 0] = predictions.probabilities[:, 0].argmax(axis=1)
        return predictions
