"""Builds each shard that a worker is assigned, from its snapshot or afresh."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.transport import BatchConsumer
from streamboost.stream.runtime.assignment import Assignment, OwnedShard
from streamboost.stream.runtime.health import RETRY_SECONDS, Health
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.layout import any_snapshot
from streamboost.stream.state.recovery import Logs, PartitionLog, StateError, recover
from streamboost.stream.state.resharding import reshard
from streamboost.stream.state.retired import retire
from streamboost.stream.state.snapshot import Origin, Snapshot
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)

_LAYOUT_POLL_SECONDS = 0.5


@dataclass
class Restorer:
    pipeline: Pipeline
    definitions: ModelDefinitions
    cluster: Cluster
    group: str
    consumer: BatchConsumer
    store: Store
    assignment: Assignment
    health: Health
    metrics: Metrics
    build: Callable[[Origin, Snapshot | None], Shard]
    before_resharding: Callable[[], None]

    async def run(self) -> None:
        """Run until cancelled, or until a snapshot and its topics disagree."""
        changed = self.assignment.changed
        while True:
            await changed.wait()
            changed.clear()
            try:
                await self._restore_missing()
                self.health.report("restore snapshots", None)
            except (StoreError, BrokerError, KafkaError) as error:
                self.metrics.count("snapshot_failures", isinstance(error, StoreError))
                self.health.report("restore snapshots", str(error))
                await asyncio.sleep(RETRY_SECONDS)
                changed.set()

    async def _restore_missing(self) -> None:
        assigned = self.assignment.numbers
        if not (missing := self.assignment.missing):
            if assigned is not None and not assigned:
                log.info("Standing by, as other workers have every shard")
            return
        logs = await self._describe()
        stored = await asyncio.to_thread(any_snapshot, self.store)
        if not stored or stored.is_bootstrapped:
            await asyncio.to_thread(self._require_own_name)
        if stored and stored.origin.shards != self.pipeline.fixed_shards:
            if self.assignment.numbers is not assigned:
                return
            if 0 not in missing:  # the group gives that to one worker only
                await asyncio.sleep(_LAYOUT_POLL_SECONDS)
                self.assignment.changed.set()
                return
            await asyncio.to_thread(self.before_resharding)
            await asyncio.to_thread(
                reshard, self.pipeline, self.definitions, self.store, stored.origin, logs
            )
        for number in missing:
            owned = await asyncio.to_thread(self._load, number, logs)
            if self.assignment.numbers is not assigned:  # another worker may have had it since
                return
            self.assignment.add(owned)
            log.info(
                "Shard %d has scored %d events, and reads %s",
                number,
                owned.shard.scored_events,
                _reading(owned.shard),
            )

    def _require_own_name(self) -> None:
        """Two pipelines of one name would write to the same topics, even from two stores."""
        name, own = self.pipeline.name, commit_note(self.pipeline)
        notes = self.cluster.commit_notes(self.group) - {own}
        if others := [n for n in notes if n.startswith(own.removesuffix(self.pipeline.topic))]:
            topic = others[0].rpartition(" ")[2]
            raise StateError(
                f"a pipeline named {name!r} has read the topic {topic!r}, and its output would "
                f"mix with this one's. Give this pipeline another name, or delete the consumer "
                f"group {self.group!r} if that one is gone."
            )

    async def _describe(self) -> Logs:
        logs = {}
        for name in self.pipeline.inputs:
            topic = await asyncio.to_thread(self.cluster.describe, name)
            if topic is None:
                raise BrokerError(f"the topic {name!r} does not exist")
            tps = [TP(name, partition) for partition in range(topic.partitions)]
            committed, first, end = await asyncio.gather(
                self.consumer.committed_offsets(tps),
                self.consumer.first_offsets(tps),
                self.consumer.end_offsets(tps),
            )
            for tp in tps:
                facts = topic.id, topic.partitions, first[tp], end[tp], committed.get(tp)
                logs[name, tp.partition] = PartitionLog(*facts)
        return logs

    def _load(self, number: int, logs: Logs) -> OwnedShard:
        origin, snapshot = recover(self.pipeline, self.store, number, logs)
        shard, witnesses = self.build(origin, snapshot), {}
        shard.topic_partitions = logs[self.pipeline.topic, 0].partitions
        for name, source in shard.inputs.items():
            tp = TP(source.topic, source.partition)
            source.saw_end(logs[tp].end if tp in logs else None)
            if witness := origin.positions[name].witness:
                witnesses[tp] = witness
        if snapshot:
            retire(self.store, snapshot, keep=shard.models)
        if (
            shard.revision
            or not snapshot
            or (snapshot.origin, [*snapshot.models]) != (origin, [*shard.models])
        ):
            # At once, or a restart would skip to a later "latest" offset.
            snapshot = shard.snapshot()
            self.store.save(snapshot)
        return OwnedShard(shard, shard.revision, snapshot.model_bytes, witnesses)


def commit_note(pipeline: Pipeline) -> str:
    """It goes with the offsets that are committed."""
    return f"streamboost {pipeline.name} reads {pipeline.topic}"


def _reading(shard: Shard) -> str:
    """For each topic its offset, or the sum of its partitions' offsets."""
    topics = {
        topic: [s.offset for s in shard.inputs.values() if s.topic == topic]
        for topic in shard.pipeline.inputs
    }
    return ", ".join(
        f"{topic} at {sum(offsets)}" + f" in {len(offsets)} partitions" * (len(offsets) > 1)
        for topic, offsets in topics.items()
    )
