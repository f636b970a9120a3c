"""Holds a worker's partitions: restores those it is given, snapshots them, and gives them up.

Each event is learned exactly once because the snapshot is the truth, and is written in this order:

1. Take the state between two batches, with the offsets that it has reached.
2. Wait until the broker has every prediction and dead letter made so far.
3. Write the snapshot.
4. Commit its offsets, for lag tools and to notice lost snapshots. Nothing ever seeks to them.

Whatever fails or dies on the way, the next owner replays from the last snapshot that got written.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.transport import BatchConsumer
from streamboost.stream.runtime.held import Held
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.state.recovery import Log, recover
from streamboost.stream.state.snapshot import Origin, Snapshot
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
_BROKER_SECONDS = 10.0  # for one request
_PARTING_SECONDS = 20.0  # for the last snapshots, well within a rebalance's 60 s


@dataclass
class Keeper:
    pipeline: Pipeline
    cluster: Cluster
    store: Store
    metrics: Metrics
    consumer: BatchConsumer
    held: dict[int, Held]
    lock: threading.Lock  # guards `held` and its partitions against the threads that scrape
    build: Callable[[Origin, Snapshot | None], Partition]
    flush_outputs: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        self._assigned: frozenset[int] | None = None  # None while the group rebalances
        self._changed = asyncio.Event()
        self._troubles: dict[str, str] = {}

    def problem(self) -> str | None:
        """What keeps the partitions from being served and saved."""
        assigned = self._assigned
        if troubles := self._troubles.copy():
            return f"cannot {' or '.join(troubles)}"
        if assigned is None:
            return "not in the consumer group yet"
        return None if assigned <= self.held.copy().keys() else "restoring snapshots"

    def assign(self, assigned: Iterable[TP]) -> None:
        tps = list(assigned)
        numbers = [{tp.partition for tp in tps if tp.topic == t} for t in self.pipeline.inputs]
        self._assigned = frozenset(set.intersection(*numbers))
        unpaired = sorted(set.union(*numbers) - self._assigned)
        cause = f"partitions {unpaired} came for one topic only; both need the same count"
        self._report("pair events with labels", cause if unpaired else None)
        self._changed.set()

    async def release(self) -> bool:
        """Snapshot and drop every partition. Returns whether all of them were saved."""
        self._assigned = None
        with self.lock:
            parting = list(self.held.values())
            self.held.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await self._save(parting)
        unsaved = [held.partition.number for held in parting if held.unsaved]
        if unsaved:
            log.warning("Partitions %s will be replayed from their last snapshots", unsaved)
        return not unsaved

    async def restore_forever(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self._restore()
                self._report("restore snapshots", None)
            except (StoreError, BrokerError, KafkaError, TimeoutError) as error:
                self.metrics.count("snapshot_failures", isinstance(error, StoreError))
                self._report("restore snapshots", str(error) or "the broker does not answer")
                await asyncio.sleep(_RETRY_SECONDS)
                self._changed.set()

    async def save_forever(self) -> None:
        while True:
            await asyncio.sleep(self.pipeline.snapshot_seconds)
            await self._save(list(self.held.values()))

    async def watch_forever(self) -> None:
        """Keep the lag true while nothing is fetched, and notice a broker that has gone."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            inputs = {
                TP(topic, number): source
                for number, held in self.held.items()
                for topic, source in held.partition.inputs.items()
            }
            try:
                async with asyncio.timeout(_BROKER_SECONDS):
                    ends = await self.consumer.end_offsets(list(inputs)) if inputs else {}
            except (KafkaError, TimeoutError) as error:
                self._report("reach the broker", type(error).__name__)
                continue
            self._report("reach the broker", None)
            for tp, end in ends.items():
                inputs[tp].saw_end(end)

    async def _restore(self) -> None:
        assigned = self._assigned
        if not (missing := sorted((assigned or set()) - self.held.keys())):
            return
        logs = await self._describe(missing)
        for number in missing:
            held = await asyncio.to_thread(self._load, number, logs[number])
            if self._assigned is not assigned:
                return
            with self.lock:
                self.held[number] = held
            where = ", ".join(f"{topic} at {offset}" for topic, offset in held.saved.items())
            learned = held.partition.board.events
            log.info("Partition %d has learned %d events, and reads %s", number, learned, where)

    async def _describe(self, numbers: list[int]) -> dict[int, dict[str, Log]]:
        logs: dict[int, dict[str, Log]] = {number: {} for number in numbers}
        for name in self.pipeline.inputs:
            topic = await asyncio.to_thread(self.cluster.describe, name)
            if topic is None:
                raise BrokerError(f"the topic {name!r} does not exist")
            tps = [TP(name, number) for number in numbers]
            async with asyncio.timeout(_BROKER_SECONDS):
                committed, first, end = await asyncio.gather(
                    asyncio.gather(*map(self.consumer.committed_offset, tps)),
                    self.consumer.first_offsets(tps),
                    self.consumer.end_offsets(tps),
                )
            for tp, at in zip(tps, committed, strict=True):
                logs[tp.partition][name] = Log(topic.id, topic.partitions, first[tp], end[tp], at)
        return logs

    def _load(self, number: int, logs: dict[str, Log]) -> Held:
        origin, snapshot = recover(self.pipeline, self.store, number, logs)
        partition = self.build(origin, snapshot)
        for topic, source in partition.inputs.items():
            source.saw_end(logs[topic].end)
        if snapshot:
            self._retire(snapshot, partition)
        if not snapshot or (snapshot.origin, [*snapshot.models]) != (origin, [*partition.models]):
            # At once, or a restart would skip to a later "latest" offset.
            snapshot = partition.snapshot()
            self.store.save(snapshot)
        held = Held(partition)
        held.note(snapshot, time.monotonic())
        return held

    def _retire(self, snapshot: Snapshot, partition: Partition) -> None:
        """Set aside the models that the pipeline no longer names, in case that is a slip."""
        for name, model in snapshot.models.items():
            if name not in partition.models:
                kind = "pickle" if model.pickled_as else "model"
                file = f"retired/{name}.{partition.number}.{snapshot.progress}.{kind}"
                self.store.write(file, model.data)
                location = self.store.location
                log.warning("The model %r has left the pipeline: see %s/%s", name, location, file)

    async def _save(self, partitions: list[Held]) -> None:
        offsets, failure = {}, None
        for held in partitions:
            if not held.unsaved:
                continue
            taken_at = time.monotonic()
            snapshot = held.partition.snapshot()
            await self.flush_outputs()
            try:
                await asyncio.to_thread(self.store.save, snapshot)
            except StoreError as error:
                self.metrics.count("snapshot_failures")
                failure = str(error)
                continue
            self.metrics.count("snapshots")
            held.note(snapshot, taken_at)
            offsets.update({TP(topic, snapshot.partition): at for topic, at in held.saved.items()})
        self._report("write snapshots", failure)
        if offsets:
            try:
                async with asyncio.timeout(_BROKER_SECONDS):
                    await self.consumer.commit_offsets(offsets)
            except (KafkaError, TimeoutError) as error:
                log.info(
                    "Offsets were not committed, which loses nothing: %s", type(error).__name__
                )

    def _report(self, task: str, trouble: str | None) -> None:
        """Log a trouble when it starts or changes, and when it ends."""
        if trouble is None:
            if self._troubles.pop(task, None):
                log.info("Able to %s again", task)
        elif self._troubles.get(task) != trouble:
            self._troubles[task] = trouble
            log.error("Unable to %s, and will keep trying: %s", task, trouble)
