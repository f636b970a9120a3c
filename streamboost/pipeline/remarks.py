"""What a person should be told of a batch: signs that a pipeline is not learning as meant."""

from typing import TYPE_CHECKING

from streamboost.core.values import as_text
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.settings import Pipeline

if TYPE_CHECKING:
    from streamboost.pipeline.processor import Outcome, Processor

# Learned events of one class, after which a second is overdue. Fewer do if most are unlabelled.
_ONE_CLASS, _ONE_CLASS_AMONG_SILENCE = 5000, 10


def remarks(processor: "Processor", events: EventBatch, outcome: "Outcome") -> dict[str, str]:
    """By kind. A kind comes again with every batch that shows it."""
    pipeline, board, join = processor.pipeline, processor.board, processor.join
    found = {}
    if events.size and not (board.events or join):
        found["unlabelled"] = (
            f"Events have no {pipeline.events.label!r} field, so they are predicted but not "
            "learned. Set `label` under [events], or a topic under [labels]."
        )
    if outcome.learned and len(board.classes) == 1:
        silent = len(join.events) + join.counts["expired"] if join else 0
        one_sided = bool(
            pipeline.labels and pipeline.labels.default is None and silent > board.events
        )
        if board.events >= (_ONE_CLASS_AMONG_SILENCE if one_sided else _ONE_CLASS):
            advice = " If silence means a class too, name that in `default` under [labels]."
            found["one class"] = (
                f"Only one class, {board.classes[0]!r}, has ever been learned, so the models "
                f"cannot tell events apart.{advice * one_sided}"
            )
    if outcome.waiting["evicted"] and pipeline.labels:
        found["evicted"] = (
            f"More than max_waiting = {pipeline.labels.max_waiting} events wait for labels, so the "
            "oldest are pushed out and never learned. Raise it to the events that a partition "
            "gets in max_wait_seconds."
        )
    if outcome.odd_times:
        source = f"{pipeline.events.time!r} field" if pipeline.events.time else "timestamp"
        found["odd times"] = (
            f"Some records have a {source} that is unusable, or over a minute out of order. They "
            "are taken to have come when their neighbours did. Times must be ISO 8601 or Unix "
            "time, and roughly in order."
        )
    if outcome.window_drops:
        full = ", ".join(name for name, window in processor.windows.items() if window.dropped)
        found["window"] = (
            f"The window of {full} holds max_events, and so is shorter than `seconds`."
        )
    if events.size and processor.topic_partitions > 1:
        key, fields = events.records[0].key, events.fields[0]
        for by in {feature.by for feature in pipeline.features.values()} & fields.keys():
            if (key or b"").strip(b'"') != as_text(fields[by]).encode():
                found[f"window key {by}"] = (
                    f"The field {by!r} is not the record's key, so its events are spread over "
                    "partitions, and each window by it counts only its own partition's share."
                )
    return found


def partitions_added(pipeline: Pipeline, stranded: int) -> str:
    silence = (
        ", and are not given the default"
        if pipeline.labels and pipeline.labels.default is not None
        else ""
    )
    return (
        f"partitions were added while {stranded:,} events waited here. Most keys now lead to "
        f"another partition, where their labels become orphans; those events then expire{silence}. "
        "To save them, send their labels to this partition by its number."
    )
