"""What one partition does with its records: decode, predict, score, learn. It does no I/O."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from streamboost.pipeline import outputs
from streamboost.pipeline.classes import ClassLimits
from streamboost.pipeline.decoding import Decoder, Event, Record, RejectedError
from streamboost.pipeline.models import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.waiting import Waiting, WaitingRoom
from streamboost.scoring import Scoreboard
from streamboost.scoring.predictions import ClassIndex, Floats
from streamboost.stream.runtime.inputs import Input, merge
from streamboost.stream.state.snapshot import Origin, Position, Snapshot


@dataclass
class Steps:
    """Work for the models, in order: predict row i if `ask[i]`, then learn it if it has a label."""

    features: list[dict[str, Any]] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    ask: list[bool] = field(default_factory=list)
    asked: list[tuple[Record, Any]] = field(default_factory=list)  # each one's record and id
    remembered: list[tuple[int, Waiting]] = field(default_factory=list)
    recalled: list[tuple[int, Waiting]] = field(default_factory=list)

    def add(self, features: dict[str, Any], label: Any, weight: float, ask: bool) -> None:
        self.features.append(features)
        self.labels.append(label)
        self.weights.append(weight)
        self.ask.append(ask)


@dataclass
class Outcome:
    """What one call of `Partition.advance` has to send, and to count."""

    predictions: list[outputs.Message] = field(default_factory=list)
    dead_letters: list[outputs.Message] = field(default_factory=list)
    event_times: list[int] = field(default_factory=list)  # of the events predicted
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    scored: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: all, and correct
    seconds: dict[str, float] = field(default_factory=dict)  # by model
    waiting: Counter[str] = field(default_factory=Counter)  # by outcome in the waiting room


class Partition:
    """The models, scores, waiting events and offsets of one partition.

    Between calls they all describe the same moment, so a snapshot may be taken at any of those.
    After an exception they may not, and the object must be dropped unsaved.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        decoder: Decoder,
        origin: Origin,
        snapshot: Snapshot | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.number = origin.partition
        self.revision = 0  # raised whenever a snapshot would differ from the last
        self._offsets_seen = {name: origin.positions[name].offset for name in pipeline.inputs}
        self.inputs = {name: Input(name, origin.positions[name].offset) for name in pipeline.inputs}
        self.models = definitions.restore(snapshot.models if snapshot else {})
        self.board = snapshot.scoreboard() if snapshot else Scoreboard(())
        stored_names = self.board.names
        self.board.set_models(definitions.names)
        self.board.window = pipeline.window
        self.room = WaitingRoom(pipeline.labels) if pipeline.labels else None
        if self.room and snapshot and snapshot.waiting:
            predictions = self.board.align(snapshot.waiting_predictions, stored_names)
            self.room.restore(snapshot.waiting, predictions)
        self._definitions, self._decoder, self._origin = definitions, decoder, origin
        self._limits = ClassLimits(self.models.values(), self.board.classes)

    @property
    def offsets(self) -> dict[str, int]:
        return {name: source.offset for name, source in self.inputs.items()}

    def advance(self) -> Outcome:
        """Take every record in `inputs` whose turn has come."""
        steps, outcome = Steps(), Outcome()
        if self.room and self.pipeline.labels:
            before = self.room.counts.copy()
            events, labels = self.inputs.values()
            idle_seconds = self.pipeline.labels.idle_seconds
            for source, record, clock in merge(events, labels, self.room, idle_seconds):
                self.room.expire(clock)
                self._take(source, record, steps, outcome)
            outcome.waiting = self.room.counts - before
        else:
            (source,) = self.inputs.values()
            while source.records:
                self._take(source, source.records.popleft(), steps, outcome)
        self.board.rejected += outcome.rejected.total()
        if self.offsets != self._offsets_seen:
            self._offsets_seen = self.offsets
            self.revision += 1
        if steps.labels:
            self._finish(steps, self.run(steps), outcome)
        return outcome

    def run(self, steps: Steps) -> Floats:
        """Predict and learn. The result is as `Scoreboard.run` gives it."""
        weights = np.array(steps.weights) if self.pipeline.events.weight else None
        ask = np.array(steps.ask) if steps.recalled else None
        return self.board.run(self.models, steps.features, steps.labels, weights, ask)

    def snapshot(self) -> Snapshot:
        positions = dict(self._origin.positions)
        for name, offset in self.offsets.items():
            positions[name] = Position(offset, positions[name].topic_id)
        waiting, predictions = self.room.dump() if self.room else (b"", [])
        return Snapshot(
            msgspec.structs.replace(self._origin, positions=positions),
            time.time(),
            {name: self._definitions.dump(model) for name, model in self.models.items()},
            self.board.dump(),
            waiting,
            self.board.stack(predictions),
        )

    def _take(self, source: Input, record: Record, steps: Steps, outcome: Outcome) -> None:
        try:
            event = self._decoder.event(record)
            if event.label is not None and not self._limits.fits(event.label):
                raise RejectedError(
                    "too_many_classes",
                    f"the label {event.label!r} would be a class past a model's max_classes",
                )
            if source.topic == self.pipeline.topic:
                self._take_event(record, event, steps)
            elif self.room:
                self._take_label(self.room, record, event, steps)
        except RejectedError as error:
            outcome.rejected[error.reason] += 1
            outcome.dead_letters.append(
                outputs.dead_letter(record, error, source.topic, self.number)
            )

    def _take_event(self, record: Record, event: Event, steps: Steps) -> None:
        identity, features, label, weight = event
        if self.room and label is not None:
            if identity is not None:
                self.room.settle(str(identity))
        elif self.room:
            key = self._key(event)
            label = self.room.claim_label(key, self._limits.fits)
            if label is None:
                waiting = Waiting(record.timestamp, msgspec.json.encode(features), weight)
                self.room.add_event(key, waiting)
                steps.remembered.append((len(steps.labels), waiting))
        if label is not None:
            self._limits.add(label, weight)
        steps.add(features, label, weight, True)
        steps.asked.append((record, identity))

    def _take_label(self, room: WaitingRoom, record: Record, event: Event, steps: Steps) -> None:
        if event.label is None:
            raise RejectedError("bad_label", f"there is no {self.pipeline.events.label!r} field")
        if waiting := room.add_label(self._key(event), record.timestamp, event.label):
            self._limits.add(event.label, waiting.weight)
            steps.recalled.append((len(steps.labels), waiting))
            steps.add(msgspec.json.decode(waiting.features), event.label, waiting.weight, False)

    def _key(self, event: Event) -> str:
        if event.id is None:
            field = self.pipeline.events.id
            raise RejectedError("bad_id", f"there is no {field!r} field to match event and label")
        return str(event.id)

    def _finish(self, steps: Steps, answers: Floats, outcome: Outcome) -> None:
        """Score each label against the predictions that were made when its event came."""
        board = self.board
        for step, waiting in steps.remembered:
            waiting.predictions = answers[step].copy()
        for step, waiting in steps.recalled:
            answers[step, :, : waiting.predictions.shape[1]] = waiting.predictions
        board.score(steps.labels, answers)

        truth = ClassIndex(board.classes).encode(steps.labels)
        truth, choices = truth[truth >= 0], answers[truth >= 0, :, 0]
        scored, correct = (~np.isnan(choices)).sum(0), (choices == truth[:, None]).sum(0)
        outcome.learned = len(truth)
        outcome.scored = {n: (int(scored[i]), int(correct[i])) for i, n in enumerate(board.names)}
        outcome.seconds = dict(board.seconds)
        board.seconds.clear()
        outcome.event_times = [record.timestamp for record, _ in steps.asked]
        if self.pipeline.predictions:
            champion = answers[np.array(steps.ask), 0]
            outcome.predictions = outputs.predictions(
                steps.asked, champion, board.classes, board.names[0], self.number
            )
