"""Predicts, decides and explains, and puts that into prediction records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters.stream_boost import StreamBoost, largest_reasons
from streamboost.core.batch import Batch
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import ClassIndex
from streamboost.pipeline import outputs
from streamboost.pipeline.decision import Decider, let_through_multiples
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.models import Models
from streamboost.pipeline.settings import Decision
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import Predictions, find_class, plain

Reasons = list[dict[str, Any]]


def require_reasons(champion: Any, count: int) -> None:
    if count and not isinstance(champion, StreamBoost):
        raise InputError(
            "reasons need a first model that gives them, as StreamBoost does and "
            f"{type(champion).__name__} does not"
        )


class Forecast(NamedTuple):
    """All that is said of some events."""

    predictions: Predictions  # of every model. With a decision, `choice` follows that
    thresholds: Floats | None  # by event and model
    reasons: list[Reasons]  # the champion's, or empty if none are wanted

    def answers(self) -> tuple[Ints, Predictions]:
        """For each event the model whose answer goes out, and that answer.

        It is the champion, unless that knows one class or none and a later model knows more.
        """
        models = np.minimum(self.predictions.known.sum(axis=2), 2).argmax(axis=1)
        if not models.any():
            return models, self.predictions[:, 0]
        return models, self.predictions[np.arange(len(models)), models]


@dataclass
class Predictor:
    models: Models
    settings: Decision
    # If set, it is given every step, and the models here only predict.
    divert: Callable[[Steps], None] | None = None

    def __post_init__(self) -> None:
        decides = self.settings.positive is not None
        self.decider = Decider(self.settings, tuple(self.models)) if decides else None
        require_reasons(self.models.champion, self.settings.reasons)

    def run(self, steps: Steps, classes: ClassIndex) -> tuple[Forecast, int]:
        """The forecast for the steps that are asked, and how many examples were learned."""
        count, models, before = self.settings.reasons, self.models, self.models.learned
        reasons: list[Reasons] = []
        if self.divert:
            self.divert(steps)
            rows = steps.asked_rows()
            predictions, reasons = models.peek(rows, classes), self._reasons(rows, count)
            classes.encode(steps.labels)
            learned = 0 if models.paused else int(np.count_nonzero(steps.lessons()))
        else:
            parts = []
            # A reason is the model's as it predicts, so nothing may be learned in between.
            for part in steps.between_lessons() if count else [steps]:
                reasons += self._reasons(part.asked_rows(), count) if count else ()
                parts.append(models.run(part, classes))
            predictions, learned = Predictions.concatenate(parts), models.learned - before
        return self._decided(predictions, classes, reasons, follow=True), learned

    def peek(
        self, events: EventBatch, rows: Batch, known: Sequence[Any], reasons: int
    ) -> list[outputs.Prediction]:
        """The records that these events would get now. Nothing changes."""
        require_reasons(self.models.champion, reasons)
        classes = ClassIndex(known)
        predictions = self.models.peek(rows, classes)
        forecast = self._decided(predictions, classes, self._reasons(rows, reasons), follow=False)
        return self.records(events, [None] * events.size, forecast, plain(classes.labels))

    def records(
        self,
        events: EventBatch,
        offsets: Sequence[int | None],
        forecast: Forecast,
        classes: Sequence[Any],
    ) -> list[outputs.Prediction]:
        names, (predictions, thresholds, reasons) = list(self.models), forecast
        models, answers = forecast.answers()
        authors = map(names.__getitem__, models.tolist())
        records = outputs.predictions(
            events.ids, offsets, answers, classes, authors, events.partitions
        )
        if thresholds is not None:
            positive = find_class(classes, self.settings.positive)
            flags = answers.chose(-1 if positive is None else positive).tolist()
            limits = np.minimum(thresholds[np.arange(len(models)), models], 1.0).tolist()
            for record, flag, threshold in zip(records, flags, limits, strict=True):
                record.flagged, record.threshold = flag, threshold
        if self.settings.let_through:
            for record, multiple in zip(
                records, self.multiples(events.ids, forecast, classes), strict=True
            ):
                record.let_through = bool(record.flagged and multiple)
        if self.settings.challengers:
            others = range(1, len(self.models))
            columns = (outputs.probabilities(predictions[:, i], classes) for i in others)
            for record, *theirs in zip(records, *columns, strict=True):
                record.challengers = dict(zip(names[1:], theirs, strict=True))
        for record, found in zip(records, reasons, strict=False):
            record.reasons = found if record.model == names[0] else []
        return records

    def multiples(self, ids: Sequence[Any], forecast: Forecast, classes: Sequence[Any]) -> Ints:
        """How many events each stands for: 1, or if flagged its `let_through_multiples`."""
        multiples, share = np.ones(len(ids), np.int64), self.settings.let_through
        if share and (positive := find_class(classes, self.settings.positive)) is not None:
            rows = np.flatnonzero(forecast.answers()[1].chose(positive))
            multiples[rows] = let_through_multiples([ids[row] for row in rows.tolist()], share)
        return multiples

    def _decided(
        self, predictions: Predictions, classes: ClassIndex, reasons: list[Reasons], follow: bool
    ) -> Forecast:
        predictions = predictions.widened(len(classes))
        if self.decider is None or not len(predictions):
            return Forecast(predictions, None, reasons)
        thresholds = self.decider.decide(predictions, plain(classes.labels), follow)
        return Forecast(predictions, thresholds, reasons)

    def _reasons(self, rows: Batch, count: int) -> list[Reasons]:
        """The fields that most move the log-odds of the positive class, or of the one predicted."""
        if not (count and len(rows)):
            return []
        model = self.models.champion
        k = None if self.decider is None else find_class(model.classes, self.settings.positive)
        found = largest_reasons(model, rows, None if k is None else model.classes[k], count)
        return [[{"field": str(name), "log_odds": amount} for name, amount in row] for row in found]
