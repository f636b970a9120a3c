"""Runs the steps that one batch of records has brought about: predict, write, score and learn."""

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamboost.core.jit import Ints
from streamboost.core.loop import Labels
from streamboost.pipeline import outputs
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.predictor import Predictor
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import Task
from streamboost.pipeline.thinning import Thinning
from streamboost.pipeline.watch import DriftWatch
from streamboost.scoring import Scoreboard
from streamboost.scoring.predictions import Predictions

_offset, _key = map(operator.attrgetter, ("offset", "key"))


@dataclass
class BatchRun:
    """The steps that are asked are those of `events`, in order, however they are split."""

    events: EventBatch
    outcome: Outcome
    task: Task[Any]
    predictor: Predictor
    board: Scoreboard[Any]
    watch: DriftWatch
    thinning: Thinning | None
    writes_predictions: bool
    _answered: int = field(default=0, init=False)

    @property
    def stops_events(self) -> bool:
        return self.predictor.settings.let_through is not None

    def predict(self, steps: Steps, learned: int) -> tuple[Predictions, Ints, Ints]:
        """Run steps, by which so many events count as `learned` if the models take them all.

        For those that are asked, returns the predictions of every model and baseline, how many
        events each stands for, and the keys of its segments.
        """
        board, task, predictor = self.board, self.task, self.predictor
        events = self._next_events(int(np.count_nonzero(steps.ask)))
        offered = int(np.count_nonzero(steps.lessons()))
        if self.thinning:
            steps = self.thinning.thinned(steps, task.groups(steps.labels))
        forecast, taken = predictor.run(steps, events, task, self.writes_predictions)
        if not predictor.models.paused:
            self.outcome.learned += learned + taken - offered
        labels, segments = board.encode(steps.labels), board.segments.keys_of(events.fields)
        predictions = board.with_baselines(forecast.predictions, labels, steps.ask)
        if events.size:
            board.observe(predictions, segments)
            scores = task.watched(predictions[:, 0])
            self.watch.observe(forecast.rows, np.array(events.times, float), scores)
            if self.writes_predictions:
                offsets = list(map(_offset, events.records))
                records = predictor.records(events, offsets, forecast, task)
                keys, values = map(_key, events.records), map(outputs.encode, records)
                self.outcome.predictions += zip(keys, values, strict=True)
        return predictions, predictor.multiples(events.ids, forecast, task), segments

    def predict_and_score(self, steps: Steps) -> None:
        """For events that bring their own labels."""
        predictions, _, segments = self.predict(steps, int(np.count_nonzero(steps.lessons())))
        rows = np.flatnonzero(steps.labelled())
        self.score(self.board.encode(steps.labels)[rows], predictions.take(rows), segments[rows])

    def score(self, labels: Labels, predictions: Predictions, segments: Ints) -> None:
        """`predictions` are those that were made, in their time, for the events of these labels."""
        self.board.score(labels, predictions, segments)
        outcome = self.outcome
        outcome.labelled += len(labels)
        scored, correct = self.task.scored_and_right(labels, predictions)
        for name, n, right in zip(self.board.names, scored.tolist(), correct.tolist(), strict=True):
            before = outcome.scored.get(name, (0, 0))
            outcome.scored[name] = before[0] + n, before[1] + right

    def _next_events(self, count: int) -> EventBatch:
        start, self._answered = self._answered, self._answered + count
        return self.events if count == self.events.size else self.events.cut(start, self._answered)
