"""Checks that a batch goes on from what its partition has read, in the same log."""

import asyncio
import logging
from dataclasses import dataclass, field

from aiokafka.errors import KafkaError

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.transport import Batch, BatchConsumer
from streamboost.stream.runtime.assignment import OwnedPartition
from streamboost.stream.state.recovery import replaced_topic

log = logging.getLogger(__name__)


@dataclass
class Continuity:
    pipeline: Pipeline
    cluster: Cluster
    consumer: BatchConsumer
    _last_failure: str = field(default="", init=False)

    async def holds(self, owned: OwnedPartition, batch: Batch) -> bool:
        """False if the batch must be fetched again. It raises if the log is another one."""
        if owned.partition.inputs[batch.tp.topic].position != batch.start:
            return False
        try:
            evidence = await self._evidence(owned, batch)
        except (KafkaError, BrokerError) as error:
            if (cause := str(error)) != self._last_failure:
                log.warning("Cannot tell yet whether %s has changed: %s", batch.tp.topic, cause)
            self._last_failure = cause
            return False
        if evidence:
            raise replaced_topic(self.pipeline, batch.tp.topic, evidence)
        return True

    async def _evidence(self, owned: OwnedPartition, batch: Batch) -> str | None:
        topic, number = batch.tp
        if (batch.records[0].offset if batch.records else batch.stop) < batch.start:
            return f"partition {number} no longer reaches offset {batch.start}"
        if not (batch.resumed or batch.expired):
            return None
        witness = owned.witnesses.get(topic)
        if witness and (found := await self.consumer.witness_at(batch.tp, witness[0])):
            changed = f"partition {number} has another record at offset {witness[0]}"
            return None if found == witness else changed
        described = await asyncio.to_thread(self.cluster.describe, topic)
        if described is None:
            raise BrokerError(f"the topic {topic!r} does not exist")
        return None if described.id == owned.topic_ids[topic] else "its id has changed"
