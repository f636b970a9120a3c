"""An event's one way, whether it comes from a topic or a file:

decode → tables → per-key windows → predict → decide → (wait for its label) → score → learn
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Ints
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline import outputs
from streamboost.pipeline.admission import Admission, Admitted
from streamboost.pipeline.batch_run import BatchRun
from streamboost.pipeline.classes import ClassRegister
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.features.known import KnownFields
from streamboost.pipeline.features.reader import EventReader
from streamboost.pipeline.features.selection import Selection
from streamboost.pipeline.features.tables import Tables
from streamboost.pipeline.features.windows import Windows
from streamboost.pipeline.inputs import Inputs
from streamboost.pipeline.inputs.numbering import Numbering
from streamboost.pipeline.join import ARRIVAL, LabelJoin
from streamboost.pipeline.models import Models
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.parts import Gauge, Part, StoredPart, restore_part
from streamboost.pipeline.predictor import Predictor
from streamboost.pipeline.remarks import Remarks
from streamboost.pipeline.repeats import Repeats, can_tell_repeats
from streamboost.pipeline.settings import Decision, Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.thinning import Thinning
from streamboost.pipeline.watch import DriftWatch
from streamboost.scoring import Scoreboard

# A quiet stream's clock is worth a snapshot this often.
_QUIET_SECONDS = 60.0
_offset, _timestamp = map(operator.attrgetter, ("offset", "timestamp"))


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

        self.inputs = Inputs(pipeline, offsets, number)
        self.add_part("inputs", self.inputs)
        self.numbering = Numbering(number, self.inputs.events[0].offset)
        self.add_part("numbering", self.numbering)
        self.models, scores = shared or Models(definitions), _Scores(Scoreboard(()))
        if not shared:
            self.add_part("models", self.models)
            self.add_part("probation", self.models.probation)
        self.add_part("scores", scores)
        self.board = scores.board
        self.board.set_models(definitions.names)
        self.board.window = pipeline.window
        self.board.positive = pipeline.decision.positive if pipeline.decision else None
        self.watch = DriftWatch(lambda: getattr(self.models.champion, "feature_importances", {}))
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
            read = self._reader.read
            self.join = LabelJoin(pipeline.labels, pipeline.events.time, self.board, read)
            self.add_part("join", self.join)
        self._admission = self._new_admission(definitions)
        self.add_part("admission", self._admission)
        self.predictor = Predictor(self.models, pipeline.decision or Decision())
        self.decider = self.predictor.decider
        if self.decider:
            self.add_part("decision", self.decider)
        self.remarks = Remarks(pipeline, self.board, self.join, self.windows)

    def _new_admission(self, definitions: ModelDefinitions) -> Admission:
        """Without a stored one, the classes are all the labels that have been let in so far."""
        register = ClassRegister(self.models, definitions.named_classes, definitions.trusts_labels)
        if "admission" not in self._stored:
            register.admit([*self.board.classes, *(self.join.labels.labels if self.join else ())])
        return Admission(register, self.pipeline.inputs, self.looks_after, self.pipeline.labels)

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
        yield from self.watch.gauges(champion=self.board.names[0])
        yield from self.decider.gauges() if self.decider else ()
        yield from self.join.gauges() if self.join else LabelJoin.GAUGES_WITHOUT

    @property
    def offsets(self) -> dict[str, int]:
        return {name: source.offset for name, source in self.inputs.items()}

    def replace_model(self, name: str, model: Any) -> None:
        self.models[name] = model
        self.revision += 1

    def models_changed(self, replaced: bool) -> None:
        """Say that a command has changed the models, and whether they are other ones now."""
        self.revision += 1
        if replaced:
            self._admission.reset()
            if self.decider:
                self.decider.forget()

    def follow_classes(self, classes: Collection[Any]) -> None:
        """Admit labels by these classes, which other shards have given the shared models."""
        register = self._admission.register
        register.admit(classes)
        if not all(map(register.classes.__contains__, classes)):  # its own have taken their places
            self._admission.reset()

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

    def answer(self, events: EventBatch, reasons: int) -> list[outputs.Prediction]:
        """The record that each of these events would get if it came next. Nothing changes."""
        for fields in events.fields:
            self._known_fields.require_any(fields)
        self.tables.add_fields(events)
        rows = self._read(events, new=None)
        if self.join and self.join.rates:
            rows = self.join.rates.describe(rows)
        return self.predictor.peek(events, rows, self.board.index.labels, reasons)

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
            predictions, _ = run.predict(steps, int(np.count_nonzero(steps.lessons())))
            labels = self.board.index.encode(steps.labels)
            run.score(
                labels[labels != NO_LABEL], predictions.take(np.flatnonzero(labels != NO_LABEL))
            )
        return self._finish(events, outcome)

    def tick(self, seconds: float, now: float) -> Outcome | None:
        """Let wall time pass. Returns what came of it, if anything did."""
        if not (self.join and self.pipeline.labels):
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
            return self.join.match(_arrivals(admitted, numbers, self.join), now)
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
        parts = self.predictor, self.board, self.watch, self._thinning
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
        return outcome


def _arrivals(admitted: Admitted, numbers: Ints, join: LabelJoin) -> Any:
    """Events and labels in their merged order, as the join takes them."""
    is_label = admitted.is_label
    arrivals = np.zeros(len(is_label), ARRIVAL)
    arrivals["is_label"], arrivals["settled"] = is_label, admitted.settled
    arrivals["number"][~is_label] = numbers
    for rows, batch, times in (
        (~is_label, admitted.events, admitted.events.times),
        (is_label, admitted.labels, admitted.label_times),
    ):
        if batch.size:
            arrivals["key"][rows], arrivals["time"][rows] = batch.join_keys, times
            arrivals["label"][rows] = join.encode(batch.labels)
    return arrivals


@dataclass
class _Scores:
    """The scoreboard as a part. It keeps a version of its own, in its header."""

    board: Scoreboard
    version = 1

    def dump(self) -> StoredPart:
        return StoredPart(self.version, *self.board.dump())

    def restore(self, stored: StoredPart) -> None:
        self.board = Scoreboard.restore(stored.header, stored.arrays)
