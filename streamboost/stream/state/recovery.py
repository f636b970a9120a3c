"""Where a shard starts: at its newest snapshot if that still fits the topics, or afresh."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from streamboost.core.errors import FormatError, StreamboostError
from streamboost.pipeline.inputs import input_name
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


Logs = Mapping[tuple[str, int], PartitionLog]  # by topic and partition


def replaced_topic(pipeline: Pipeline, topic: str, evidence: str) -> StateError:
    if topic in pipeline.table_topics:
        return StateError(
            f"the table's topic {topic!r} was deleted and made again, or has lost records: "
            f"{evidence}. A restart reads a new topic from its start. If it is the same one, "
            "give the table a new name."
        )
    return StateError(
        f"the topic {topic!r} was deleted and made again, or has lost records: {evidence}. "
        f"The snapshots of {pipeline.name!r} do not fit it, so give the pipeline a new name. To "
        'keep a model, `streamboost export` it first and start from it with { load = "FILE" }.'
    )


def reads(pipeline: Pipeline, shard: int, topic: str, partition: int) -> bool:
    """A shard reads its own partitions of the events, and all partitions of other topics."""
    count = pipeline.fixed_shards
    return topic != pipeline.topic or (partition % count if count else partition) == shard


def recover(
    pipeline: Pipeline, store: Store, number: int, all_logs: Logs
) -> tuple[Origin, Snapshot | None]:
    """The offsets from which a shard goes on, and the state that belongs to them."""
    logs = {place: facts for place, facts in all_logs.items() if reads(pipeline, number, *place)}
    snapshot, partitions = (
        _snapshot(pipeline, store, number, logs),
        all_logs[pipeline.topic, 0].partitions,
    )
    if snapshot is None:
        origin = Origin(
            pipeline.topic, number, partitions, {}, pipeline.fixed_shards, store.generation()
        )
    else:
        origin = snapshot.origin
    require_topic_of(pipeline, store, origin)
    is_new = snapshot.is_bootstrapped if snapshot else not _added_later(store, number)
    latest = is_new and pipeline.start == "latest"
    positions = dict(origin.positions)
    for (topic, partition), facts in logs.items():
        start = facts.end if latest and topic not in pipeline.table_topics else facts.first
        name = input_name(topic, partition, number)
        if snapshot and name in positions and _is_new_table(pipeline, snapshot, topic, facts, name):
            positions[f"{topic} {len(positions)}"] = positions.pop(name)  # progress never falls
        if snapshot and _read_one_partition_of(snapshot, topic, facts) and facts.committed:
            start = facts.committed  # the labels before it were for that partition's own events
        position = positions.setdefault(name, Position(start, facts.topic_id))
        if position.topic_id and facts.topic_id and position.topic_id != facts.topic_id:
            raise replaced_topic(pipeline, topic, "its id has changed")
        # Without ids the offsets are all there is to go by. With them, the first fetch checks.
        if not facts.topic_id and position.offset > facts.end:
            evidence = f"partition {partition} ends at {facts.end}, before offset {position.offset}"
            raise replaced_topic(pipeline, topic, evidence)
    return msgspec.structs.replace(origin, positions=positions), snapshot


def require_topic_of(pipeline: Pipeline, store: Store, origin: Origin) -> None:
    if origin.topic != pipeline.topic:
        raise StateError(
            f"the snapshots in {store.location} are of the topic {origin.topic!r}, not "
            f"{pipeline.topic!r}. Give this pipeline another name."
        )


def _is_new_table(
    pipeline: Pipeline, snapshot: Snapshot, topic: str, facts: PartitionLog, name: str
) -> bool:
    """Whether a topic that has been read before must be read again, for a table."""
    inputs = snapshot.parts.get("inputs")
    stored = inputs.header.get("tables", {}) if inputs else {}
    names = [name for name, table in pipeline.tables.items() if table.topic == topic]
    remade = snapshot.origin.positions[name].topic_id != facts.topic_id
    return bool(names) and (remade or any(stored.get(table) != topic for table in names))


def _read_one_partition_of(snapshot: Snapshot, topic: str, facts: PartitionLog) -> bool:
    """Whether it is from when an event and its label had to be in partitions of one number."""
    inputs, origin = snapshot.parts.get("inputs"), snapshot.origin
    paired = topic in origin.positions and facts.partitions == origin.topic_partitions
    return paired and (inputs is None or inputs.version == 1)


def _snapshot(pipeline: Pipeline, store: Store, number: int, logs: Logs) -> Snapshot | None:
    try:
        snapshot = store.latest(number)
        committed, partition = max(
            (facts.committed or 0, p)
            for (topic, p), facts in logs.items()
            if topic == pipeline.topic
        )
        if snapshot or not committed:
            return snapshot
        loss = (
            f"the group {pipeline.name!r} has learned partition {partition} up to offset "
            f"{committed}, but {store.location} holds no snapshot of it"
        )
    except FormatError as error:
        loss = str(error)
    start_over_or_refuse(pipeline, loss)
    return None


def start_over_or_refuse(pipeline: Pipeline, loss: str) -> None:
    if pipeline.if_state_lost == "refuse":
        raise StateError(
            f"{loss}. Point `state` at the snapshots, which all workers must share, or set "
            'if_state_lost = "start_over" to learn from the beginning.'
        )
    log.warning("Starting over: %s", loss)


def _added_later(store: Store, number: int) -> bool:
    """A partition that is added to a running pipeline has no history to skip."""
    first = store.latest(0, segments=False) if number else None
    return first is not None and first.origin.topic_partitions <= number
