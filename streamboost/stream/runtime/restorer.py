"""Builds each partition that a worker is assigned, from its snapshot or afresh."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.transport import BatchConsumer
from streamboost.stream.runtime.assignment import Assignment, OwnedPartition
from streamboost.stream.runtime.health import RETRY_SECONDS, Health
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.state.recovery import PartitionLog, recover
from streamboost.stream.state.snapshot import Origin, Snapshot
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)


@dataclass
class Restorer:
    pipeline: Pipeline
    cluster: Cluster
    consumer: BatchConsumer
    store: Store
    assignment: Assignment
    health: Health
    metrics: Metrics
    build: Callable[[Origin, Snapshot | None], Partition]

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
            return
        logs = await self._describe(missing)
        for number in missing:
            owned = await asyncio.to_thread(self._load, number, logs[number])
            if self.assignment.numbers is not assigned:  # another worker may have had it since
                return
            self.assignment.add(owned)
            partition = owned.partition
            where = ", ".join(f"{topic} at {at}" for topic, at in partition.offsets.items())
            learned = partition.board.events
            log.info("Partition %d has learned %d events, and reads %s", number, learned, where)

    async def _describe(self, numbers: list[int]) -> dict[int, dict[str, PartitionLog]]:
        logs: dict[int, dict[str, PartitionLog]] = {number: {} for number in numbers}
        for name in self.pipeline.inputs:
            topic = await asyncio.to_thread(self.cluster.describe, name)
            if topic is None:
                raise BrokerError(f"the topic {name!r} does not exist")
            tps = [TP(name, number) for number in numbers]
            committed, first, end = await asyncio.gather(
                asyncio.gather(*map(self.consumer.committed_offset, tps)),
                self.consumer.first_offsets(tps),
                self.consumer.end_offsets(tps),
            )
            for tp, at in zip(tps, committed, strict=True):
                logs[tp.partition][name] = PartitionLog(
                    topic.id, topic.partitions, first[tp], end[tp], at
                )
        return logs

    def _load(self, number: int, logs: dict[str, PartitionLog]) -> OwnedPartition:
        origin, snapshot = recover(self.pipeline, self.store, number, logs)
        partition = self.build(origin, snapshot)
        for topic, source in partition.inputs.items():
            source.saw_end(logs[topic].end)
        if grown := partition.see_partitions(logs[self.pipeline.topic].partitions):
            log.warning("Partition %d: %s", number, grown)
        if snapshot:
            self._retire(snapshot, partition)
        if (
            partition.revision
            or not snapshot
            or (snapshot.origin, [*snapshot.models]) != (origin, [*partition.models])
        ):
            # At once, or a restart would skip to a later "latest" offset.
            snapshot = partition.snapshot()
            self.store.save(snapshot)
        witnesses = {topic: at.witness for topic, at in origin.positions.items() if at.witness}
        topic_ids = {topic: facts.topic_id for topic, facts in logs.items()}
        return OwnedPartition(
            partition, partition.revision, snapshot.model_bytes, witnesses, topic_ids
        )

    def _retire(self, snapshot: Snapshot, partition: Partition) -> None:
        """Set aside the models that the pipeline no longer names, in case that is a slip."""
        for name, model in snapshot.models.items():
            if name not in partition.models:
                kind = "pickle" if model.pickled_as else "model"
                file = f"retired/{name}.{partition.number}.{snapshot.progress}.{kind}"
                self.store.write(file, bytes(model.data))
                location = self.store.location
                log.warning("The model %r has left the pipeline: see %s/%s", name, location, file)
