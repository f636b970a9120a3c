"""Changes the number of shards in the store. No worker may hold a shard meanwhile.

The new snapshots are a generation of their own, so a crash on the way leaves the old ones in force.
"""

import logging
import time

from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.inputs import input_name, topic_and_partition
from streamboost.pipeline.resharding.shards import Resharder
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.layout import with_shards
from streamboost.stream.state.recovery import Logs, reads, recover
from streamboost.stream.state.retired import retire
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.store import Store

log = logging.getLogger(__name__)


def reshard(
    pipeline: Pipeline, definitions: ModelDefinitions, store: Store, stored: Origin, logs: Logs
) -> None:
    """From the layout of `stored` to the pipeline's."""
    before, partitions = with_shards(pipeline, stored.shards), logs[pipeline.topic, 0].partitions
    olds = [recover(before, store, n, logs) for n in range(before.shard_count(partitions))]
    snapshots = {origin.partition: snapshot for origin, snapshot in olds if snapshot}
    positions = {origin.partition: _by_partition(origin) for origin, _ in olds}
    count, generation = pipeline.shard_count(partitions), stored.generation + 1
    log.info("Changing from %d to %d shards", len(olds), count)
    resharder = Resharder(
        pipeline,
        definitions,
        {number: snapshot.parts for number, snapshot in snapshots.items()},
        {origin.partition: _offsets(origin) for origin, _ in olds},
        count,
    )
    store.remove_other_generations(stored.generation)
    used = {resharder.best} if pipeline.shares_models else set(map(resharder.base_of, range(count)))
    for number in snapshots.keys() - used:
        retire(store, snapshots[number])
    for number in reversed(range(count)):
        # Labels are read on from where the slowest was. Those that come again are duplicates.
        starts: dict[tuple[str, int], Position] = {}
        for place, position in (item for some in positions.values() for item in some.items()):
            if place in logs and reads(pipeline, number, *place):
                starts[place] = min(starts.get(place, position), position, key=lambda p: p.offset)
        base = positions[resharder.base_of(number)]  # whose tables it gets
        starts |= {place: base[place] for place in starts if place[0] in pipeline.table_topics}
        named = {input_name(*place, number): position for place, position in starts.items()}
        origin = Origin(
            pipeline.topic, number, partitions, named, pipeline.fixed_shards, generation
        )
        parts = resharder.parts_of(number, _offsets(origin))
        if pipeline.shares_models:
            parts = {name: parts[name] for name in parts.keys() - {"models", "probation"}}
        store.save(Snapshot(origin, time.time(), parts))
    store.remove_other_generations(generation)


def _by_partition(origin: Origin) -> dict[tuple[str, int], Position]:
    return {topic_and_partition(n, origin.partition): at for n, at in origin.positions.items()}


def _offsets(origin: Origin) -> dict[str, int]:
    return {name: position.offset for name, position in origin.positions.items()}
