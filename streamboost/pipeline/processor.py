"""An event's one way, whether it comes from a topic or a file:

decode → per-key windows → predict → decide → (wait for its label) → score → learn
"""

import itertools
import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamboost.core.jit import Floats
from streamboost.pipeline import outputs
from streamboost.pipeline.classes import ClassLimits
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.events import EventBatch, RejectedError
from streamboost.pipeline.features.selection import Selection
from streamboost.pipeline.features.windows import Windows
from streamboost.pipeline.inputs import Input, Inputs, Taken
from streamboost.pipeline.join import Joined, LabelJoin, Waiting
from streamboost.pipeline.models import Models
from streamboost.pipeline.parts import Part, StoredPart, restore_part
from streamboost.pipeline.predictor import Predictor
from streamboost.pipeline.remarks import partitions_added, remarks
from streamboost.pipeline.settings import Decision, Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.watch import DriftWatch
from streamboost.scoring import Scoreboard

# A quiet stream's clock is worth a snapshot this often.
_QUIET_SECONDS = 60.0
_offset, _key, _timestamp = map(operator.attrgetter, ("offset", "key", "timestamp"))


@dataclass
class Outcome:
    """What one call of `Processor.advance` has to send, to count and to say."""

    predictions: list[outputs.Message] = field(default_factory=list)
    dead_letters: list[outputs.Message] = field(default_factory=list)
    event_times: list[int] = field(default_factory=list)  # the predicted records' timestamps
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    scored: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: all, and correct
    seconds: dict[str, float] = field(default_factory=dict)  # by model
    waiting: Counter[str] = field(default_factory=Counter)  # by outcome in the join
    odd_times: int = 0
    window_drops: int = 0
    remarks: dict[str, str] = field(default_factory=dict)  # warnings for a person, by their kind


class Processor:
    """The state of one partition or file, as named parts. Any split into batches gives the same.

    Put decoded records into `inputs`, and call `advance`. Between calls all parts describe the
    same moment, so they may be dumped then. After an exception they may not, and the object must
    be dropped unsaved.

    `shared` are models that others teach and store. Set `predictor.divert` to hand them the steps.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        offsets: Mapping[str, int],
        stored: Mapping[str, StoredPart] | None = None,
        number: int = 0,
        shared: Models | None = None,
    ) -> None:
        self.pipeline, self.number = pipeline, number
        self.revision = 0  # raised whenever a snapshot would differ from the last
        self.topic_partitions = 1
        self._stored = dict(stored or {})
        self._parts: dict[str, Part] = {}
        self._selection = Selection(pipeline.events)
        self._ticked = self._quiet = 0.0
        self._advanced_to = dict(offsets)

        self.inputs = Inputs({topic: Input(topic, offsets[topic]) for topic in pipeline.inputs})
        self.add_part("inputs", self.inputs)
        self.models, scores = shared or Models(definitions), _Scores(Scoreboard(()))
        if not shared:
            self.add_part("models", self.models)
        self.add_part("scores", scores)
        self.board = scores.board
        self.board.set_models(definitions.names)
        self.board.window = pipeline.window
        self.board.positive = pipeline.decision.positive if pipeline.decision else None
        self.watch = DriftWatch(lambda: getattr(self.models.champion, "feature_importances", {}))
        self.add_part("watch", self.watch)
        self._limits = ClassLimits(self.models.values(), self.board.classes)
        self.windows = Windows(pipeline.features, pipeline.events.id)
        if self.windows:
            self.add_part("windows", self.windows)
        self.join: LabelJoin | None = None
        if pipeline.labels:
            self.join = LabelJoin(
                pipeline.labels, pipeline.events.time, self.board.names, self._limits
            )
            self.add_part("join", self.join)
        self.predictor = Predictor(self.models, pipeline.decision or Decision(), number)
        self.decider = self.predictor.decider
        if self.decider:
            self.add_part("decision", self.decider)

    def add_part(self, name: str, part: Part) -> None:
        """Have a part dumped with the others. It takes over what was stored under its name."""
        self._parts[name] = part
        if name in self._stored:
            restore_part(name, part, self._stored.pop(name))

    def dump(self) -> dict[str, StoredPart]:
        self._stored.clear()
        return {name: part.dump() for name, part in self._parts.items()}

    @property
    def offsets(self) -> dict[str, int]:
        return {topic: source.offset for topic, source in self.inputs.items()}

    def replace_model(self, name: str, model: Any) -> None:
        self.models[name] = model
        self.revision += 1

    def models_changed(self, replaced: bool) -> None:
        """Say that a command has changed the models, and whether they are other ones now."""
        self.revision += 1
        if replaced and self.decider:
            self.decider.forget()

    def see_partitions(self, count: int) -> str | None:
        """Say how many partitions the topics have now. Returns a warning, if that calls for one."""
        self.topic_partitions = count
        if self.join and self.join.see_partitions(count) and (stranded := self.join.stranded):
            self.revision += 1
            return partitions_added(self.pipeline, stranded)
        return None

    @property
    def has_news(self) -> bool:
        """Whether `advance` may have something to do."""
        return any(source.pending.size for source in self.inputs.values())

    @property
    def unfinished_from(self) -> int:
        """No event before this offset will ever be learned that has not been."""
        if self.join and self.join.events:
            return self.join.events.oldest().number
        return self.inputs[self.pipeline.topic].offset

    def answer(self, events: EventBatch, reasons: int) -> list[outputs.Prediction]:
        """The record that each of these events would get if it came next. Nothing changes."""
        features = self._features(events, count=False)
        if self.join and self.join.rates:
            features = [x | self.join.rates.describe(x) for x in features]
        return self.predictor.peek(events.ids, features, self.board.index.labels, reasons)

    def advance(self, most: int | None = None) -> Outcome:
        """Take the records in `inputs` whose turn has come, or at `most` so many of them."""
        outcome, dropped = Outcome(), self.windows.dropped
        taken = self.inputs.take(timed=bool(self.join or self.windows), most=most)
        outcome.odd_times = taken.odd_times
        if self.join:
            events, joined = self._join(self.join, taken, outcome)
        else:
            events = self._admit(taken.events, outcome)
            offsets, ask = list(map(_offset, events.records)), [True] * events.size
            joined = Joined(
                Steps(offsets, self._features(events), events.labels, events.weights, ask)
            )
        outcome.window_drops = self.windows.dropped - dropped
        self.board.rejected += outcome.rejected.total()
        if self.offsets != self._advanced_to:
            self._advanced_to = self.offsets
            self.revision += 1
        return self._finish(events, joined, outcome)

    def tick(self, seconds: float, now: float) -> Outcome | None:
        """Let wall time pass. Returns what came of it, if anything did."""
        if not (self.join and self.pipeline.labels):
            return None
        self._ticked += seconds
        events, labels = self.inputs.values()
        for source in (events, labels):
            source.settle(self._ticked, self.pipeline.labels.idle_seconds)
        self.join.tick(seconds, labels.exhausted, events.exhausted, now)
        self._quiet += seconds * bool(self.join.events)
        if not self.join.has_news and self._quiet < _QUIET_SECONDS:
            return None
        self._quiet = 0.0
        self.revision += 1
        return self._finish(EventBatch.empty(), self.join.take(), Outcome())

    def _admit(self, events: EventBatch, outcome: Outcome) -> EventBatch:
        """The events that are no dead letters."""
        if not any(events.rejections) and self._limits.all_known(events.labels):
            return events
        rows = []
        for row in range(events.size):
            if self._accepts(events, row, self.pipeline.topic, outcome):
                self._limits.add(events.labels[row], events.weights[row])
                rows.append(row)
        return events.select(rows)

    def _accepts(self, batch: EventBatch, row: int, topic: str, outcome: Outcome) -> bool:
        error, label = batch.rejections[row], batch.labels[row]
        if error is None:
            if self._limits.fits(label):
                return True
            why = f"the label {label!r} would be a class past max_classes={self._limits.limit}"
            error = RejectedError("too_many_classes", why)
        outcome.rejected[error.reason] += 1
        outcome.dead_letters.append(
            outputs.dead_letter(batch.records[row], error, topic, self.number)
        )
        return False

    def _features(self, events: EventBatch, count: bool = True) -> list[dict[str, Any]]:
        described = self.windows.describe(events, count) if self.windows else ()
        features = self._selection.features(events.fields)
        for x, more in zip(features, described, strict=False):
            x |= more
        return features

    def _join(self, join: LabelJoin, taken: Taken, outcome: Outcome) -> tuple[EventBatch, Joined]:
        events, labels = taken.events, taken.labels
        decoded = [row for row, error in enumerate(events.rejections) if error is None]
        features = dict(zip(decoded, self._features(events.select(decoded)), strict=True))
        rows, next_event, next_label = [], itertools.count(), itertools.count()
        for position, is_label in enumerate(taken.order):
            settled = position < taken.settled
            if is_label:
                row = next(next_label)
                if self._accepts(labels, row, self.pipeline.inputs[1], outcome):
                    join.add_label(
                        labels.join_keys[row], taken.label_times[row], labels.labels[row], settled
                    )
            elif self._accepts(events, row := next(next_event), self.pipeline.topic, outcome):
                event = Waiting(events.records[row].offset, features[row], events.weights[row])
                join.add_event(
                    events.join_keys[row], events.times[row], event, events.labels[row], settled
                )
                rows.append(row)
        return events if len(rows) == events.size else events.select(rows), join.take()

    def _finish(self, events: EventBatch, joined: Joined, outcome: Outcome) -> Outcome:
        """Predict `events`, learn, and score each label against the predictions of its time."""
        steps, board = joined.steps, self.board
        if steps:
            results, reasons = self.predictor.run(steps, board.index)
            answers = board.predictions(results, steps.labels, steps.ask)
            asked = answers if len(steps) == events.size else answers[np.array(steps.ask)]
            thresholds = self.decider.decide(asked, board.classes) if self.decider else None
            if events.size:
                self._observe(events, steps, asked)
            outcome.event_times = list(map(_timestamp, events.records))
            if self.pipeline.predictions and events.size:
                offsets = list(map(_offset, events.records))
                records = self.predictor.records(
                    events.ids, offsets, asked, board.classes, thresholds, reasons
                )
                values = map(outputs.encode, records)
                outcome.predictions = list(zip(map(_key, events.records), values, strict=True))
            if asked is not answers:
                answers[np.array(steps.ask)] = asked
            for step, event in joined.predicted:
                event.predictions = answers[step].copy()
            for step, event in joined.labelled:
                answers[step, :, : event.predictions.shape[1]] = event.predictions
            board.score(steps.labels, answers)
            self._count(steps, answers, outcome)
        if self.join:
            self.join.events.pack()
            outcome.waiting = joined.counts
        outcome.remarks = remarks(self, events, outcome)
        return outcome

    def _observe(self, events: EventBatch, steps: Steps, asked: Floats) -> None:
        """Count what needs no label. Without a decision, the score is that of the first class."""
        self.board.observe(asked)
        k = self.decider.positive(self.board.classes) if self.decider else 0
        scores = np.full(events.size, np.nan)
        if k is not None and k < len(self.board.index):
            scores = asked[:, 0, 1 + k]
        features = list(itertools.compress(steps.features, steps.ask))
        self.watch.observe(features, events.times, scores)

    def _count(self, steps: Steps, answers: Floats, outcome: Outcome) -> None:
        truth = self.board.index.encode(steps.labels)
        truth, choices = truth[truth >= 0], answers[truth >= 0, :, 0]
        scored, correct = (~np.isnan(choices)).sum(0), (choices == truth[:, None]).sum(0)
        outcome.learned = len(truth)
        outcome.scored = dict(
            zip(self.board.names, zip(scored.tolist(), correct.tolist(), strict=True), strict=True)
        )
        outcome.seconds = dict(self.models.seconds)
        self.models.seconds.clear()


@dataclass
class _Scores:
    """The scoreboard as a part. It keeps a version of its own, in its header."""

    board: Scoreboard
    version = 1

    def dump(self) -> StoredPart:
        return StoredPart(self.version, *self.board.dump())

    def restore(self, stored: StoredPart) -> None:
        self.board = Scoreboard.restore(stored.header, stored.arrays)
