"""Predicts, decides and explains, and puts that into prediction records."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.pipeline.decision import Decider, let_through_multiples
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.explanations import Explainer, Reasons, require_reasons
from streamboost.pipeline.models import Models
from streamboost.pipeline.outputs import PredictionRecord
from streamboost.pipeline.settings import Decision, Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import Task


@dataclass
class Forecast:
    """All that is said of some events."""

    rows: Batch
    predictions: Any  # of every model. With a decision, `choice` follows that
    serials: Ints  # of the models, at each event
    values: Floats  # see `Decider.values`
    thresholds: Floats  # by event and model. Empty without a decision
    reasons: dict[int, Reasons]  # the champion's, by event
    all_have_reasons: bool  # or else only those that are flagged

    @functools.cached_property
    def authors(self) -> Ints:
        """For each event the model whose answer goes out: the champion, if that can answer."""
        models: Ints = self.predictions.first_informed()
        return models

    @functools.cached_property
    def answers(self) -> Any:
        if not self.authors.any():
            return self.predictions[:, 0]
        return self.predictions[np.arange(len(self.authors)), self.authors]


class Predictor:
    def __init__(self, pipeline: Pipeline, models: Models) -> None:
        self.models, self.settings = models, pipeline.decision or Decision()
        # If set, it is given every step, and the models here only predict.
        self.divert: Callable[[Steps], None] | None = None
        # If set, it takes from the steps what the models here have learned already.
        self.sift: Callable[[Steps], Steps] | None = None
        decides = self.settings.positive is not None
        self.decider = Decider(self.settings, tuple(models)) if decides else None
        self._explainer = Explainer(pipeline, models)
        require_reasons(models.champion, self.settings.reasons)

    def run(
        self, steps: Steps, events: EventBatch, task: Task[Any], explains: bool
    ) -> tuple[Forecast, int]:
        """The forecast for `events`, whose steps are asked, and how many examples were learned."""
        models, count = self.models, self.settings.reasons if explains else 0
        if self.divert:
            self.divert(steps)
            forecast = self._peek(events, steps.asked_rows(), task, count, follow=True)
            task.meet((), steps.labels)
            return forecast, 0 if models.paused else int(np.count_nonzero(steps.lessons()))

        steps = self.sift(steps) if self.sift else steps
        values, serials, before = self._values(events, True), models.serials(steps), models.learned
        start, parts, thresholds, reasons = 0, [], [], dict[int, Reasons]()
        task.meet(models.values(), steps.labels)
        for run in self._split(steps, count):
            own = values[start : start + int(np.count_nonzero(run.ask))]
            predictions, found = self._run_models(run, task, own, count)
            parts.append(predictions)
            thresholds.append(self._decide(predictions, task, own, follow=True))
            reasons |= {start + row: some for row, some in found.items()}
            start += len(own)
        made = parts[0].concatenate(parts), serials, values, np.concatenate(thresholds)
        return Forecast(steps.asked_rows(), *made, reasons, bool(count)), models.learned - before

    def answer(
        self, events: EventBatch, rows: Batch, task: Task[Any], reasons: int | None
    ) -> list[PredictionRecord]:
        """The records that these events would get now. Nothing changes."""
        require_reasons(self.models.champion, reasons)
        task, count = task.for_requests(), self.settings.reasons if reasons is None else reasons
        forecast = self._peek(events, rows, task, count, follow=False)
        return self.records(events, [None] * events.size, forecast, task)

    def records(
        self, events: EventBatch, offsets: Sequence[int | None], forecast: Forecast, task: Task[Any]
    ) -> list[PredictionRecord]:
        names = list(self.models)
        authors, versions = map(names.__getitem__, forecast.authors.tolist()), forecast.serials
        records = task.records(
            events.ids, forecast.answers, authors, versions.tolist(), events.partitions, offsets
        )
        if self.decider:
            self._add_decisions(self.decider, records, events, forecast, task)
        if self.settings.challengers:
            columns = (task.summaries(forecast.predictions[:, i]) for i in range(1, len(names)))
            for record, *theirs in zip(records, *columns, strict=True):
                record.challengers = dict(zip(names[1:], theirs, strict=True))
        for row, reasons in forecast.reasons.items():
            if forecast.all_have_reasons or getattr(records[row], "flagged", False):
                records[row].reasons = [] if forecast.authors[row] else reasons
        return records

    def multiples(self, ids: Sequence[Any], forecast: Forecast, task: Task[Any]) -> Ints:
        """How many events each stands for: 1, or if flagged its `let_through_multiples`."""
        multiples = np.ones(len(ids), np.int64)
        if share := self.settings.let_through:
            rows = np.flatnonzero(_flags(forecast, task))
            multiples[rows] = let_through_multiples([ids[row] for row in rows.tolist()], share)
        return multiples

    def _peek(
        self, events: EventBatch, rows: Batch, task: Task[Any], count: int | None, follow: bool
    ) -> Forecast:
        """`count` reasons for every event, or with None some for those that are flagged."""
        predictions, values = self.models.peek(rows, task), self._values(events, follow)
        made = predictions, np.full(len(rows), self.models.serial), values
        thresholds = self._decide(predictions, task, values, follow)
        forecast = Forecast(rows, *made, thresholds, {}, bool(count))
        if count:
            forecast.reasons = dict(enumerate(self._explainer.reasons(rows, task, count)))
        elif self._explains_flags(count) and len(flagged := np.flatnonzero(_flags(forecast, task))):
            found = self._explainer.reasons(rows.take(flagged), task)
            forecast.reasons = dict(zip(flagged.tolist(), found, strict=True))
        return forecast

    def _explains_flags(self, count: int | None) -> bool:
        return count is None and self.decider is not None and self._explainer.has_reasons

    def _run_models(
        self, steps: Steps, task: Task[Any], values: Floats, count: int | None
    ) -> tuple[Any, dict[int, Reasons]]:
        """Their predictions, and reasons by event."""
        reasons, tripwire = dict[int, Reasons](), None
        if count:
            reasons.update(enumerate(self._explainer.reasons(steps.asked_rows(), task, count)))
        elif self.decider and self._explains_flags(count) and len(values):
            least = self.decider.least_probabilities(values)
            tripwire = functools.partial(self._explainer.tripwire, task, least, reasons)
        return self.models.run(steps, task, tripwire), reasons

    def _split(self, steps: Steps, count: int | None) -> Iterable[Steps]:
        """A reason is the model's as it predicts, so nothing may be learned in between."""
        if self.decider and self._explains_flags(count):
            return steps.in_runs_of(self.decider.foreseen)
        return steps.between_lessons() if count else [steps]

    def _values(self, events: EventBatch, follow: bool) -> Floats:
        return self.decider.values(events.fields, follow) if self.decider else np.ones(events.size)

    def _decide(self, predictions: Any, task: Any, values: Floats, follow: bool) -> Floats:
        if self.decider is None:
            return np.zeros((0, len(self.models)))
        return self.decider.decide(predictions, task.positive_column, values, follow)

    def _add_decisions(
        self,
        decider: Decider,
        records: list[Any],
        events: EventBatch,
        forecast: Forecast,
        task: Any,
    ) -> None:
        flags, column = _flags(forecast, task), task.positive_column
        thresholds = decider.shown(forecast.thresholds[np.arange(len(flags)), forecast.authors])
        for record, flag, threshold in zip(
            records, flags.tolist(), thresholds.tolist(), strict=True
        ):
            record.flagged, record.threshold = flag, threshold
        if self.settings.value:
            chances = 0.0 if column is None else forecast.answers.probabilities[:, column]
            for record, loss in zip(records, (chances * forecast.values).tolist(), strict=True):
                record.expected_loss = loss
        if self.settings.let_through:
            passed = flags & (self.multiples(events.ids, forecast, task) > 0)
            for record, is_passed in zip(records, passed.tolist(), strict=True):
                record.let_through = is_passed
        for row in np.flatnonzero(flags).tolist() if self.settings.features else ():
            record = records[row]
            record.features = self._explainer.features(
                events.fields[row], forecast.rows, row, record.model
            )


def _flags(forecast: Forecast, task: Any) -> Flags:
    column = task.positive_column
    flags: Flags = forecast.answers.chose(-1 if column is None else column)
    return flags
