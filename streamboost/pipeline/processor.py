"""An event's one way, whether it comes from a topic or a file:

decode → tables → per-key windows → predict → decide → (wait for its label) → score → learn
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Ints
from streamboost.pipeline.admission import Admission, Admitted
from streamboost.pipeline.batch_run import BatchRun
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.features.known import KnownFields
from streamboost.pipeline.features.reader import EventReader
from streamboost.pipeline.features.selection import Selection
from streamboost.pipeline.features.tables import Tables
from streamboost.pipeline.features.windows import Windows
from streamboost.pipeline.inputs import Inputs
from streamboost.pipeline.inputs.numbering import Numbering
from streamboost.pipeline.join import LabelJoin
from streamboost.pipeline.label_gates import AmountGate, ClassGate, LabelGate
from streamboost.pipeline.models import Models
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.outputs import PredictionRecord
from streamboost.pipeline.overlap import OVERLAP, HistoryOverlap
from streamboost.pipeline.parts import Gauge, Part, StoredPart, restore_part
from streamboost.pipeline.predictor import Predictor
from streamboost.pipeline.remarks import Remarks
from streamboost.pipeline.repeats import Repeats, can_tell_repeats
from streamboost.pipeline.scores import ScoresPart
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import task_of
from streamboost.pipeline.thinning import Thinning
from streamboost.pipeline.watch import DriftWatch

# A quiet stream's clock is worth a snapshot this often.
_QUIET_SECONDS = 60.0
_timestamp = operator.attrgetter("timestamp")


class Processor:
    """The state of one shard or file, as named parts. Any split into batches gives the same.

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
        self.topic_partitions = 1  # of the events
        self._stored = dict(stored or {})
        self._parts: dict[str, Part] = {}
        self._selection = Selection(pipeline.events, replaced=pipeline.features)
        self._ticked = self._quiet = 0.0
        self._advanced_to = dict(offsets)

        self._overlap = HistoryOverlap(pipeline) if OVERLAP in self._stored else None
        if self._overlap:
            self.add_part(OVERLAP, self._overlap)
        sift = self._overlap.sift if self._overlap else None
        self.inputs = Inputs(pipeline, offsets, number, sift)
        self.add_part("inputs", self.inputs)
        self.numbering = Numbering(number, self.inputs.events[0].offset)
        self.add_part("numbering", self.numbering)
        self.add_part("scores", scores := ScoresPart(pipeline, definitions.names))
        self.board: Any = scores.board
        self.task = task_of(pipeline, self.board)
        self.models = shared or Models(definitions)
        for name, part in () if shared else self.models.parts.items():
            self.add_part(name, part)
        self.watch = DriftWatch(
            lambda: getattr(self.models.champion, "feature_importances", {}),
            probabilities=not pipeline.predicts_amounts,
        )
        self.add_part("watch", self.watch)
        self._reader = EventReader(self.models, pipeline.events, pipeline.gossip is not None)
        self.add_part("reader", self._reader)
        self._known_fields = KnownFields()
        self.add_part("fields", self._known_fields)
        self.tables = Tables(pipeline)
        if self.tables:
            self.add_part("tables", self.tables)
        self._thinning = Thinning(pipeline.learn_share) if pipeline.learn_share < 1 else None
        if self._thinning:
            self.add_part("thinning", self._thinning)
        self.windows = Windows(pipeline.features, pipeline.events.id)
        if self.windows:
            self.add_part("windows", self.windows)
        self.join: LabelJoin | None = None
        self._repeats: Repeats | None = None
        if not pipeline.labels and can_tell_repeats(pipeline):
            self._repeats = Repeats(timed=bool(pipeline.events.time))
            self.add_part("repeats", self._repeats)
        if pipeline.labels:
            self.join = LabelJoin(pipeline, self.board, self._reader.read)
            self.add_part("join", self.join)
        gate = self._new_gate(definitions)
        self._admission = Admission(gate, pipeline.inputs, self.looks_after, pipeline.labels)
        self.predictor = Predictor(pipeline, self.models)
        self.decider = self.predictor.decider
        if self.decider:
            self.add_part("decision", self.decider)
        self.remarks = Remarks(pipeline, self.board, self.join, self.windows)

    def _new_gate(self, definitions: ModelDefinitions) -> LabelGate:
        """Without a stored one, the classes are all the labels that have been let in so far."""
        if (register := definitions.class_register(self.models)) is None:
            return AmountGate()
        if "admission" not in self._stored:
            waiting = self.join.coding.classes.labels if self.join else ()
            register.admit([*self.board.classes, *waiting])
        self.add_part("admission", gate := ClassGate(register))
        return gate

    def add_part(self, name: str, part: Part) -> None:
        """Have a part dumped with the others. It takes over what was stored under its name."""
        self._parts[name] = part
        if name in self._stored:
            restore_part(name, part, self._stored.pop(name))

    def dump(self) -> dict[str, StoredPart]:
        self._stored.clear()
        return {name: part.dump() for name, part in self._parts.items()}

    def gauges(self) -> Iterator[Gauge]:
        yield from self.models.gauges()
        yield from self.tables.gauges()
        yield from self._overlap.gauges() if self._overlap else ()
        yield from self.watch.gauges(champion=self.board.names[0])
        yield from self.decider.gauges() if self.decider else ()
        yield from self.join.gauges() if self.join else LabelJoin.GAUGES_WITHOUT

    @property
    def offsets(self) -> dict[str, int]:
        return {name: source.offset for name, source in self.inputs.items()}

    def replace_model(self, name: str, model: Any) -> None:
        self.models[name] = model
        self.models.serial += 1
        self.revision += 1

    def models_changed(self, replaced: bool) -> None:
        """Say that a command has changed the models, and whether they are other ones now."""
        self.revision += 1
        if replaced:
            self._admission.gate.reset()
            if self.decider:
                self.decider.forget()

    def follow_classes(self, classes: Collection[Any]) -> None:
        """Admit labels by these classes, which other shards have given the shared models."""
        self._admission.gate.follow(classes)

    @property
    def shard_count(self) -> int:
        return self.pipeline.shard_count(self.topic_partitions)

    def looks_after(self, partition: int) -> bool:
        """Whether it speaks for a partition of a topic that all shards read."""
        return partition % self.shard_count == self.number

    @property
    def has_news(self) -> bool:
        """Whether `advance` may have something to do."""
        return any(source.pending.size for source in self.inputs.values())

    def answer(self, events: EventBatch, reasons: int | None) -> list[PredictionRecord]:
        """The record that each of these events would get if it came next. Nothing changes."""
        for fields in events.fields:
            self._known_fields.require_any(fields)
        self.tables.add_fields(events)
        rows = self._read(events, new=None)
        if self.join and self.join.rates:
            rows = self.join.rates.describe(rows)
        return self.predictor.answer(events, rows, self.task, reasons)

    def advance(self, most: int | None = None, now: float = 0.0) -> Outcome:
        """Take the records in `inputs` whose turn has come, or at `most` so many of them.

        `now` is the wall time, by which a roll-back knows the labels that came after it.
        """
        outcome, dropped = Outcome(), self.windows.dropped
        self._follow_rollbacks(outcome)
        taken = self.inputs.take(timed=bool(self.join or self.windows), most=most)
        outcome.odd_times = taken.odd_times
        admitted = self._admission.admit(taken, self._has_event, outcome)
        self._known_fields.note(admitted.events.fields)
        if self.tables:
            topics = {name: table.settings.topic for name, table in self.tables.items()}
            self.tables.follow(
                self._admission.admit_rows(taken.tables, topics, outcome), admitted.events
            )
        self.board.rejected += outcome.rejected.total()
        if self.offsets != self._advanced_to:
            self._advanced_to = self.offsets
            self.revision += 1
        events = admitted.events
        numbers = self.numbering.assign(events, self.join)
        new = self._find_new(admitted, numbers, outcome, now)
        rows, weights = self._read(events, new), np.array(events.weights, float)
        outcome.window_drops = self.windows.dropped - dropped
        outcome.event_times = list(map(_timestamp, events.records))
        outcome.event_partitions = events.partitions
        run = self._run(events, outcome)
        if self.join:
            self.join.add_rows(rows, weights)
            outcome.waiting += self.join.run(run)
        elif events.size:
            steps = Steps(numbers, rows, events.labels, weights, np.ones(events.size, bool))
            run.predict_and_score(steps)
        return self._finish(events, outcome)

    def tick(self, seconds: float, now: float) -> Outcome | None:
        """Let wall time pass. Returns what came of it, if anything did."""
        # After history from files, time stands still until the stream goes on.
        if not self.join or (self._overlap and not self._overlap.has_resumed):
            return None
        outcome, revision = Outcome(), self.revision
        self._follow_rollbacks(outcome)
        self._ticked += seconds
        self.inputs.settle(self._ticked)
        self.join.tick(seconds, self.inputs.labels_read, self.inputs.events_read, now)
        self._quiet += seconds * bool(self.join.waiting_events)
        if not self.join.has_news and self._quiet < _QUIET_SECONDS and self.revision == revision:
            return None
        self._quiet = 0.0
        self.revision += 1
        none = EventBatch.empty()
        outcome.waiting += self.join.run(self._run(none, outcome))
        return self._finish(none, outcome)

    def _has_event(self, key: int) -> bool:
        return self.join is not None and self.join.knows(key)

    def _find_new(self, admitted: Admitted, numbers: Ints, outcome: Outcome, now: float) -> Flags:
        """The events that were not sent before, and that are not older than their wait."""
        if self.join:
            return self.join.match(self.join.arrivals(admitted, numbers), now)
        new = self._repeats.sift(admitted.events) if self._repeats else np.ones(len(numbers), bool)
        outcome.waiting += Counter(repeated=len(new) - int(np.count_nonzero(new)))
        return new

    def _read(self, events: EventBatch, new: Flags | None) -> Batch:
        """The `new` events count for those that follow. With None, nothing changes."""
        rows = self._reader.read(self._selection.features(events.fields), new is not None)
        if not self.windows:
            return rows
        return rows.with_numbers(list(self.windows), self.windows.describe(events, new))

    def _run(self, events: EventBatch, outcome: Outcome) -> BatchRun:
        parts = self.task, self.predictor, self.board, self.watch, self._thinning
        return BatchRun(events, outcome, *parts, bool(self.pipeline.predictions))

    def _follow_rollbacks(self, outcome: Outcome) -> None:
        if self.join and self.join.set_aside(self.models.suspect_labels):
            self.revision += 1
            outcome.waiting += self.join.run(self._run(EventBatch.empty(), outcome))

    def _finish(self, events: EventBatch, outcome: Outcome) -> Outcome:
        outcome.learned = max(outcome.learned, 0)
        outcome.seconds = dict(self.models.seconds)
        self.models.seconds.clear()
        outcome.remarks = dict(self.remarks.on(events, outcome, self.shard_count))
        outcome.remarks.update(self._overlap.remarks(events) if self._overlap else ())
        return outcome
