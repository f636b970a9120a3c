"""Where a partition starts: at its newest snapshot if that still fits the topics, or afresh."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from streamboost.core.errors import FormatError, StreamboostError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.store import Store

log = logging.getLogger(__name__)


class StateError(StreamboostError):
    """The snapshots and the topics disagree, and only a person can say which is right."""


class PartitionLog(NamedTuple):
    """What the broker says of one partition of an input topic."""

    topic_id: str
    partitions: int
    first: int
    end: int
    committed: int | None


def replaced_topic(pipeline: Pipeline, topic: str, evidence: str) -> StateError:
    return StateError(
        f"the topic {topic!r} was deleted and made again, or has lost records: {evidence}. "
        f"The snapshots of {pipeline.name!r} do not fit it, so give the pipeline a new name. To "
        'keep a model, `streamboost export` it first and start from it with { load = "FILE" }.'
    )


def recover(
    pipeline: Pipeline, store: Store, number: int, logs: Mapping[str, PartitionLog]
) -> tuple[Origin, Snapshot | None]:
    """The offsets to go on from, and the state that belongs to them."""
    snapshot = _snapshot(pipeline, store, number, logs)
    if snapshot is None:
        latest = pipeline.start == "latest" and not _added_later(store, number)
        origin = Origin(pipeline.topic, number, logs[pipeline.topic].partitions, {})
    else:
        latest, origin = False, snapshot.origin
    if origin.topic != pipeline.topic:
        raise StateError(
            f"the snapshots in {store.location} are of the topic {origin.topic!r}, not "
            f"{pipeline.topic!r}. Give this pipeline another name."
        )
    positions = dict(origin.positions)
    for topic, facts in logs.items():
        start = Position(facts.end if latest else facts.first, facts.topic_id)
        position = positions.setdefault(topic, start)
        if position.topic_id and facts.topic_id and position.topic_id != facts.topic_id:
            raise replaced_topic(pipeline, topic, "its id has changed")
        # Without ids the offsets are all there is to go by. With them, the first fetch checks.
        if not facts.topic_id and position.offset > facts.end:
            evidence = f"partition {number} ends at {facts.end}, before offset {position.offset}"
            raise replaced_topic(pipeline, topic, evidence)
    return Origin(origin.topic, number, origin.topic_partitions, positions), snapshot


def _snapshot(
    pipeline: Pipeline, store: Store, number: int, logs: Mapping[str, PartitionLog]
) -> Snapshot | None:
    try:
        snapshot = store.latest(number)
        committed = logs[pipeline.topic].committed
        if snapshot or not committed:
            return snapshot
        loss = (
            f"the group {pipeline.name!r} has learned partition {number} up to offset "
            f"{committed}, but {store.location} holds no snapshot of it"
        )
    except FormatError as error:
        loss = str(error)
    if pipeline.if_state_lost == "refuse":
        raise StateError(
            f"{loss}. Point `state` at the snapshots, which all workers must share, or set "
            'if_state_lost = "start_over" to learn from the beginning.'
        )
    log.warning("Starting over: %s", loss)
    return None


def _added_later(store: Store, number: int) -> bool:
    """A partition that is added to a running pipeline has no history to skip."""
    first = store.latest(0, segments=False) if number else None
    return first is not None and first.origin.topic_partitions <= number
