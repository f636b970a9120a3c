"""What a person should be told of a batch: signs that a pipeline is not learning as meant."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streamboost.core.values import as_text
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.features.unmatched import SettingsCheck
from streamboost.pipeline.features.windows import Windows
from streamboost.pipeline.join import LabelJoin
from streamboost.pipeline.label_gates import AMOUNTS_ADVICE, looks_like_amount
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import ClassScoreboard, Scoreboard

Remark = tuple[str, str]  # its kind, and its text

# Labelled events of one class, after which a second is overdue. Fewer do if most are unlabelled.
_ONE_CLASS, _ONE_CLASS_AMONG_SILENCE = 5000, 10
_MANY_NUMBERS = 20  # as classes, which may then be amounts


@dataclass
class Remarks:
    pipeline: Pipeline
    board: Scoreboard[Any]
    join: LabelJoin | None
    windows: Windows

    def __post_init__(self) -> None:
        self.settings = SettingsCheck(self.pipeline)

    def on(self, events: EventBatch, outcome: Outcome, shards: int) -> Iterator[Remark]:
        """A kind comes again with every batch that shows it, but for those on settings."""
        yield from self.settings.on(events)
        yield from self._on_labels(events, outcome)
        yield from self.windows.remarks(outcome.window_drops)
        if outcome.odd_times:
            time = self.pipeline.events.time
            text = (
                f"Some records have a {f'{time!r} field' if time else 'timestamp'} that is "
                "unusable, or over a minute out of order. They are taken to have come when their "
                "neighbours did. Times must be ISO 8601 or Unix time, and roughly in order."
            )
            yield "odd times", text
        if outcome.waiting["repeated"]:
            text = (
                f"Some events have the {self.pipeline.events.id!r} of an earlier one. They are "
                "taken as sent again: predicted, but not learned or counted in a window again."
            )
            yield "repeated", text
        if outcome.waiting["stale"]:
            text = (
                "Some events are older than max_wait_seconds when they come. They are predicted, "
                "but not learned or counted in a window. Send history in the order of its times."
            )
            yield "stale", text
        if events.size and shards > 1:
            yield from self._on_window_keys(events)

    def _on_labels(self, events: EventBatch, outcome: Outcome) -> Iterator[Remark]:
        labels, board, join = self.pipeline.labels, self.board, self.join
        if events.size and not (board.events or join):
            text = (
                f"Events have no {self.pipeline.events.label!r} field, so they are predicted but "
                "not learned. Set `label` under [events], or a topic under [labels]."
            )
            yield "unlabelled", text
        if outcome.labelled and isinstance(board, ClassScoreboard):
            yield from self._on_classes(board, outcome)
        if join and labels and labels.default is not None and join.labels_stopped:
            text = (
                f"Labels that were due have not come on {labels.topic}. Until they do, silence is "
                "not taken for a label, and events wait on."
            )
            yield "labels stopped", text
        if outcome.waiting["evicted"] and labels:
            text = (
                f"More than max_waiting = {labels.max_waiting} events wait for labels, so the "
                "oldest are pushed out and never learned. Raise it to the events that a shard "
                "gets in max_wait_seconds."
            )
            yield "evicted", text

    def _on_classes(self, board: ClassScoreboard, outcome: Outcome) -> Iterator[Remark]:
        labels, join, classes = self.pipeline.labels, self.join, board.classes
        if len(classes) == 1:
            silent = join.waiting_events + join.counts["expired"] if join else 0
            one_sided = bool(labels and labels.default is None and silent > board.events)
            if board.events >= (_ONE_CLASS_AMONG_SILENCE if one_sided else _ONE_CLASS):
                advice = " If silence means a class too, name that in `default` under [labels]."
                text = (
                    f"Only one class, {classes[0]!r}, has ever been learned, so the models "
                    f"cannot tell events apart.{advice * one_sided}"
                )
                yield "one class", text
        varied = outcome.rejected["too_many_classes"] or len(classes) > board.events / 2
        if varied and len(classes) > _MANY_NUMBERS and all(map(looks_like_amount, classes)):
            yield (
                "amounts",
                f"{len(classes)} numbers have been taken for classes. {AMOUNTS_ADVICE}.",
            )

    def _on_window_keys(self, events: EventBatch) -> Iterator[Remark]:
        key, fields = events.records[0].key, events.fields[0]
        for by in {feature.by for feature in self.pipeline.features.values()} & fields.keys():
            if (key or b"").strip(b'"') != as_text(fields[by]).encode():
                text = (
                    f"The field {by!r} is not the record's key, so its events are spread over "
                    "shards, and each window by it counts only its own shard's share."
                )
                yield f"window key {by}", text
