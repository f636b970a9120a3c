"""A stored pipeline keeps its shards and its way of learning, unless its file names others."""

from contextlib import suppress

import msgspec

from streamboost.core.errors import FormatError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store


def any_snapshot(store: Store) -> Snapshot | None:
    """The first that opens, to be looked at. Restoring will complain of one that does not."""
    for number in store.shards():
        with suppress(FormatError):
            if snapshot := store.latest(number, segments=False):
                return snapshot
    return None


def with_shards(pipeline: Pipeline, shards: int | None) -> Pipeline:
    """With so many shards, or with one for each partition."""
    learning = None if shards else "partition"
    return msgspec.structs.replace(pipeline, shards=shards, learning=learning)


def with_stored_layout(pipeline: Pipeline) -> Pipeline:
    if pipeline.shards or pipeline.learning:
        return pipeline
    snapshot = any_snapshot(Store(pipeline))
    stored = with_shards(pipeline, snapshot.origin.shards if snapshot else 1)
    if snapshot and not (snapshot.models or stored.shares_models or stored.gossip):
        return msgspec.structs.replace(stored, learning="shared")
    return stored
