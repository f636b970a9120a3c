"""Takes fetched records to their partition: checked, decoded, or held up until they can be."""

import asyncio
import logging
import time
from dataclasses import dataclass

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.failures import TryAgain
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka.transport import Batch
from streamboost.stream.kafka.witness import witness_of
from streamboost.stream.runtime.assignment import Assignment, OwnedPartition
from streamboost.stream.runtime.continuity import Continuity
from streamboost.stream.runtime.health import RETRY_SECONDS

log = logging.getLogger(__name__)


@dataclass
class Intake:
    """Whatever it does not hand over is fetched again, since the partition's position stays."""

    decoder: Decoder
    continuity: Continuity
    assignment: Assignment
    metrics: Metrics

    async def receive(self, owned: OwnedPartition, batches: list[Batch]) -> bool:
        """Returns whether the partition is still this worker's, and may advance."""
        if time.monotonic() < owned.retry_at:
            return False
        owned.receiving = True
        decoded = [
            (batch, await self._decode(owned, batch))
            for batch in batches
            if await self.continuity.holds(owned, batch)
        ]
        owned.receiving = False
        if owned is not self.assignment.get(owned.partition.number):
            return False
        for batch, events in decoded:
            self._hand_over(owned, batch, events)
        return True

    async def _decode(self, owned: OwnedPartition, batch: Batch) -> EventBatch:
        """After a passing failure, the batch is cut short before the record that met it."""
        topic = batch.tp.topic
        while True:
            try:
                if self.decoder.blocks:
                    return await asyncio.to_thread(self.decoder.decode, topic, batch.records)
                return self.decoder.decode(topic, batch.records)
            except TryAgain as error:
                batch.stop = batch.records[error.index].offset if error.index else batch.start
                del batch.records[error.index :]
                if not batch.records:
                    owned.stalls[topic] = str(error)
                    owned.retry_at = time.monotonic() + RETRY_SECONDS

    def _hand_over(self, owned: OwnedPartition, batch: Batch, events: EventBatch) -> None:
        topic, number = batch.tp
        if batch.expired:
            self.metrics.count("offsets_skipped", batch.expired)
            log.warning(
                "Retention deleted offsets %d to %d of %s, partition %d, before they were learned",
                *(batch.start, batch.stop - 1, topic, number),
            )
        if batch.stop > batch.start:
            owned.stalls.pop(topic, None)
        if batch.records:
            owned.unsaved_records += len(batch.records)
            owned.witnesses[topic] = witness_of(batch.records[-1])
        with self.assignment.change(owned) as partition:
            partition.inputs[topic].extend(events, batch.stop, batch.end)
