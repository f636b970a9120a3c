"""Where a replica goes on in the examples topic, whatever has become of that or of the store.

Reading a record again does no harm, since a replica knows which events it has learned. So when in
doubt, it goes on from the topic's first offset.
"""

import logging
from typing import NamedTuple

from streamboost.core.errors import FormatError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.kafka.topics import require_examples_topic
from streamboost.stream.state.recovery import start_over_or_refuse
from streamboost.stream.state.shared import SharedStore
from streamboost.stream.state.snapshot import Position, Snapshot
from streamboost.stream.state.store import Store

log = logging.getLogger(__name__)


class Resumption(NamedTuple):
    snapshot: Snapshot | None
    # In the examples topic, and where earlier ones of that name were left, so progress never falls.
    positions: dict[str, Position]
    skipped: int = 0  # offsets that retention has deleted unread


def find_resumption(pipeline: Pipeline, cluster: Cluster, store: SharedStore) -> Resumption:
    name, topic = pipeline.examples_topic, require_examples_topic(pipeline, cluster)
    first, end = cluster.offset_range(name)  # before the store, so that no writer is overlooked

    def is_usable(snapshot: Snapshot) -> bool:
        position = snapshot.origin.positions[name]
        return position.topic_id == topic.id and position.offset >= first

    try:
        snapshot, loss = store.best(is_usable), f"{store.location} holds no snapshot"
    except FormatError as error:
        snapshot, loss = None, str(error)
    if snapshot is None:
        has_shards = bool(Store(pipeline).shards())
        if first if has_shards else end:  # or else the topic can make the models again
            start_over_or_refuse(pipeline, f"{name!r} has been learned from, but {loss}")
        return Resumption(None, {name: Position(first if has_shards else end, topic.id)})

    positions = dict(snapshot.origin.positions)
    position, positions[name] = positions[name], Position(first, topic.id)
    if position.topic_id != topic.id or end < position.offset > cluster.offset_range(name)[1]:
        log.warning(
            "%s was made again, or has lost its end. The shared models go on from its start, "
            "without any examples that the old one had after offset %d.",
            *(name, position.offset),
        )
        return Resumption(snapshot, positions | {f"{name} {len(positions)}": position})
    if position.offset < first:
        log.warning(
            "Retention deleted offsets %d to %d of %s before they were learned",
            *(position.offset, first - 1, name),
        )
        return Resumption(snapshot, positions, first - position.offset)
    return Resumption(snapshot, positions | {name: position})
