"""Takes fetched records to their shards: checked, decoded, or held up until they can be."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from faust.types import TP

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.failures import TryAgain
from streamboost.pipeline.inputs import input_name
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka.fetcher import FetchedBatch, Wanted
from streamboost.stream.kafka.witness import witness_of
from streamboost.stream.runtime.assignment import Assignment, OwnedShard, Stall
from streamboost.stream.runtime.continuity import Continuity
from streamboost.stream.runtime.health import RETRY_SECONDS
from streamboost.stream.runtime.shard import Shard

log = logging.getLogger(__name__)


@dataclass
class Intake:
    """Whatever it does not hand over is fetched again, since the shard's position stays.

    `observe` is shown a sample of each shard's events.
    """

    decoder: Decoder
    continuity: Continuity
    assignment: Assignment
    metrics: Metrics
    observe: Callable[[Shard, EventBatch], None]
    receiving: bool = False  # records are on their way to the shards

    def wanted(self, blocked: bool) -> Iterator[Wanted]:
        """Where each shard stands in each partition. If `blocked`, none can take a record."""
        for owned in self.assignment:
            for source in owned.shard.inputs.values():
                tp = TP(source.topic, source.partition)
                space = 0 if blocked or _is_stalled(owned, tp) else source.space
                yield Wanted(tp, source.position, space, owned.witnesses.get(tp))

    async def receive(self, batches: list[FetchedBatch]) -> list[OwnedShard]:
        """Returns the shards that were handed something."""
        batches = [batch for batch in batches if self._takers(batch)]
        if not batches:
            return []
        self.receiving = True
        batches = await self.continuity.checked(self._takers(batches[0])[0].shard, batches)
        decoded = [(batch, *await self._decode(batch)) for batch in batches]
        self.receiving = False
        samples: dict[OwnedShard, EventBatch] = {}
        for batch, events, stall in decoded:
            for owned in self._takers(batch):
                self._hand_over(owned, batch, events, stall)
                samples.setdefault(owned, EventBatch.empty())
                if events.size and batch.tp.topic == owned.shard.pipeline.topic:
                    samples[owned] = events
        for owned, events in samples.items():
            self.observe(owned.shard, events)
        return list(samples)

    def _takers(self, batch: FetchedBatch) -> list[OwnedShard]:
        """The shards whose reading it continues, as far as they have room."""
        return [
            owned
            for owned in self.assignment
            if (source := owned.shard.inputs.find(*batch.tp)) and source.position == batch.start
            if source.space and not _is_stalled(owned, batch.tp)
        ]

    async def _decode(self, batch: FetchedBatch) -> tuple[EventBatch, Stall | None]:
        """After a passing failure, the batch is cut short before the record that met it."""
        topic, stall = batch.tp.topic, None
        while batch.records:
            try:
                if self.decoder.blocks:
                    return await asyncio.to_thread(self.decoder.decode, topic, batch.records), None
                return self.decoder.decode(topic, batch.records), None
            except TryAgain as error:
                batch.stop = batch.records[error.index].offset if error.index else batch.start
                del batch.records[error.index :]
                stall = Stall(str(error), time.monotonic() + RETRY_SECONDS)
        return EventBatch.empty(), stall

    def _hand_over(
        self, owned: OwnedShard, batch: FetchedBatch, events: EventBatch, stall: Stall | None
    ) -> None:
        topic, partition = batch.tp
        if batch.expired and owned.shard.looks_after(partition):
            self.metrics.count("offsets_skipped", batch.expired)
            log.warning(
                "Retention deleted offsets %d to %d of %s, partition %d, before they were learned",
                *(batch.start, batch.stop - 1, topic, partition),
            )
        if stall:
            owned.stalls[batch.tp] = stall
        elif batch.stop > batch.start:
            owned.stalls.pop(batch.tp, None)
        if batch.records:
            owned.unsaved_records += len(batch.records)
            owned.witnesses[batch.tp] = witness_of(batch.records[-1])
        with self.assignment.change(owned) as shard:
            shard.inputs[input_name(topic, partition, shard.number)].extend(
                events, batch.stop, batch.end
            )


def _is_stalled(owned: OwnedShard, tp: TP) -> bool:
    return tp in owned.stalls and time.monotonic() < owned.stalls[tp].retry_at
