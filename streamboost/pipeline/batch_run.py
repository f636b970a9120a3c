"""Runs the steps that one batch of records has brought about: predict, write, score and learn."""

import operator
from dataclasses import dataclass, field

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.pipeline import outputs
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.predictor import Predictor
from streamboost.pipeline.steps import Steps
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
    predictor: Predictor
    board: Scoreboard
    watch: DriftWatch
    thinning: Thinning | None
    writes_predictions: bool
    _answered: int = field(default=0, init=False)

    @property
    def stops_events(self) -> bool:
        return self.predictor.settings.let_through is not None

    def predict(self, steps: Steps, learned: int) -> tuple[Predictions, Ints]:
        """Run steps, by which so many events count as `learned` if the models take them all.

        For those that are asked, returns the predictions of every model and baseline, and how many
        events each stands for.
        """
        board, events = self.board, self._next_events(int(np.count_nonzero(steps.ask)))
        offered = int(np.count_nonzero(steps.lessons()))
        if self.thinning:
            steps = self.thinning.thinned(steps, board.index.encode(steps.labels))
        forecast, taken = self.predictor.run(steps, board.index)
        if not self.predictor.models.paused:
            self.outcome.learned += learned + taken - offered
        labels = board.index.encode(steps.labels)
        predictions = board.with_baselines(forecast.predictions, labels, steps.ask)
        if events.size:
            board.observe(predictions)
            scores = self._watched_scores(predictions)
            self.watch.observe(steps.asked_rows(), np.array(events.times, float), scores)
            if self.writes_predictions:
                offsets = list(map(_offset, events.records))
                records = self.predictor.records(events, offsets, forecast, board.classes)
                keys, values = map(_key, events.records), map(outputs.encode, records)
                self.outcome.predictions += zip(keys, values, strict=True)
        return predictions, self.predictor.multiples(events.ids, forecast, board.classes)

    def score(self, labels: Ints, predictions: Predictions) -> None:
        """`predictions` are those that were made, in their time, for the events of these labels."""
        self.board.score(labels, predictions)
        outcome = self.outcome
        outcome.labelled += len(labels)
        asked, correct = predictions.asked.sum(0), predictions.chose(labels[:, None]).sum(0)
        for name, n, right in zip(self.board.names, asked.tolist(), correct.tolist(), strict=True):
            before = outcome.scored.get(name, (0, 0))
            outcome.scored[name] = before[0] + n, before[1] + right

    def _next_events(self, count: int) -> EventBatch:
        start, self._answered = self._answered, self._answered + count
        return self.events if count == self.events.size else self.events.cut(start, self._answered)

    def _watched_scores(self, predictions: Predictions) -> Floats:
        """The champion's probability of the positive class, or else of the first class."""
        decider = self.predictor.decider
        k = decider.positive(self.board.classes) if decider else 0
        if k is None or k >= predictions.n_classes:
            return np.full(len(predictions), np.nan)
        return np.where(predictions.known[:, 0, k], predictions.probabilities[:, 0, k], np.nan)
