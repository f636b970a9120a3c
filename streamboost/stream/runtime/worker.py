"""One process's share of a pipeline: the Faust agent, and what runs beside it."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import faust
from faust.types import TP

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.models import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Totals
from streamboost.stream.http.endpoint import Endpoint
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.kafka import transport
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.kafka.outbox import Outbox
from streamboost.stream.kafka.topics import prepare_topics
from streamboost.stream.runtime.held import Held
from streamboost.stream.runtime.keeper import Keeper
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.state.recovery import replaced_topic
from streamboost.stream.state.store import Store

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_STUCK_SECONDS = 300.0


class Worker:
    """Building one checks the settings and touches nothing. `attach` puts it to work.

    A subclass may set `partition_class`, and register more metrics in `metrics.registry`.
    """

    partition_class = Partition

    def __init__(
        self,
        pipeline: Pipeline,
        cluster: Cluster | None = None,
        definitions: ModelDefinitions | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.cluster = cluster or Cluster.of(pipeline)
        self.definitions = definitions or ModelDefinitions(pipeline)
        self.decoder = decoder or Decoder(pipeline.events)
        self.store = Store(pipeline)
        self.held: dict[int, Held] = {}
        self.lock = threading.Lock()  # held while a partition changes, since scrapes have threads
        self.metrics = Metrics(
            pipeline.name, self.definitions.names, self._visit, lambda: not self.unready()
        )
        self.endpoint: Endpoint | None = None
        self.saved_all = True  # whether the last partitions it gave up are all in the store
        self.on_failure: Callable[[Exception], Awaitable[None]] | None = None  # else it crashes
        self._keeper: Keeper | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._ticked: float | None = None
        self._prepared = self._warned_of_labels = False

    def attach(self, app: faust.App) -> None:
        """Add the agent to a Faust app. The worker then starts and stops with its consumer."""
        self._app = app
        self._outbox = Outbox(
            transport.client_arguments(app), partial(self.metrics.count, "output_failures")
        )
        topic = transport.read_in_batches(app, self.pipeline.inputs, self)

        async def learn(batches: AsyncIterable[transport.Batch]) -> None:
            """Predict, score and learn each event."""
            async for batch in batches:
                await self._or_crash(self._receive(batch))
                batch.taken.set()

        app.agent(topic, name=f"streamboost.{self.pipeline.name}")(learn)
        app.on_partitions_assigned.connect(self._on_assigned)
        app.on_partitions_revoked.connect(self._on_revoked)

    def prepare(self) -> None:
        """All that is slow or can be refused, done before the worker joins its group."""
        if self._prepared:
            return
        if isinstance(self.pipeline.metrics, str):
            checks = {"/health": self.unhealthy, "/ready": self.unready}
            self.endpoint = Endpoint(self.pipeline.metrics, self.metrics.registry, checks)
        prepare_topics(self.pipeline, self.cluster)
        self.store.check_writable()
        if self.endpoint:
            log.info("Metrics are at %s/metrics", self.endpoint.url)
        log.info(
            "Compiling %s, which is slow only the first time", ", ".join(self.definitions.names)
        )
        self.definitions.compile()
        self._prepared = True

    def close(self) -> None:
        if self.endpoint:
            self.endpoint.close()
            self.endpoint = None

    @contextmanager
    def _visit(self) -> Iterator[Mapping[int, Held]]:
        with self.lock:
            yield self.held

    def totals(self) -> Totals:
        """The counts of the partitions that it holds now. Any thread may ask."""
        with self.lock:
            return sum((held.partition.board.totals() for held in self.held.values()), Totals())

    def unhealthy(self) -> str | None:
        """Why a restart might help, or None. Trouble with the broker or the store is no reason."""
        if self._ticked and time.monotonic() - self._ticked > _STUCK_SECONDS:
            return "the event loop is stuck"
        return None

    def unready(self) -> str | None:
        if self._keeper is None:
            return "starting"
        if self._outbox.failing:
            return "cannot write predictions or dead letters"
        return self.unhealthy() or self._keeper.problem()

    async def start(self, consumer: transport.BatchConsumer) -> None:
        await asyncio.to_thread(self.prepare)
        self._keeper = keeper = Keeper(
            self.pipeline,
            self.cluster,
            self.store,
            self.metrics,
            consumer,
            self.held,
            self.lock,
            partial(self.partition_class, self.pipeline, self.definitions, self.decoder),
            self._outbox.flush,
        )
        loops = [keeper.restore_forever(), keeper.save_forever(), keeper.watch_forever()]
        loops += [self._outbox.deliver(), self._tick_forever()]
        self._tasks = [asyncio.create_task(self._or_crash(loop)) for loop in loops]

    async def stop(self) -> None:
        await self._on_revoked()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.close()

    async def fail(self, error: Exception) -> None:
        """Save the partitions that are intact, and end the app."""
        await self._on_revoked()
        await (self.on_failure or self._app.crash)(error)

    async def positions(self) -> Mapping[TP, int]:
        if self._outbox.full:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outbox.room(), _TICK_SECONDS)
        return {
            TP(topic, number): source.position
            for number, held in self.held.items()
            for topic, source in held.partition.inputs.items()
            if source.hungry and not self._outbox.full
        }

    async def _on_assigned(self, *_: Any, **__: Any) -> None:
        if self._keeper:
            self._keeper.assign(self._app.consumer.assignment())

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        if self._keeper:
            self.saved_all = not self.held  # in case the wait is cut short
            self.saved_all = await self._keeper.release()

    async def _receive(self, batch: transport.Batch) -> None:
        topic, number = batch.tp
        held = self.held.get(number)
        if held is None or held.partition.inputs[topic].position != batch.start:
            return
        if (batch.records[0].offset if batch.records else batch.stop) < batch.start:
            evidence = f"partition {number} no longer reaches offset {batch.start}"
            raise replaced_topic(self.pipeline, topic, evidence)
        if batch.expired:
            self.metrics.count("offsets_skipped", batch.expired)
            log.warning(
                "Retention deleted offsets %d to %d of %s, partition %d, before they were learned",
                *(batch.start, batch.stop - 1, topic, number),
            )
        with self.lock:
            held.partition.inputs[topic].extend(batch.records, batch.stop, batch.end)
        self._advance(held)

    def _advance(self, held: Held) -> None:
        partition = held.partition
        with self.lock:
            try:
                outcome = partition.advance()
            except BaseException:
                held.broken = True
                del self.held[partition.number]
                raise
            self.metrics.record(outcome)
            if held.unsaved_since is None and held.unsaved:
                held.unsaved_since = time.monotonic()
        self._outbox.put(self.pipeline.predictions_topic, partition.number, outcome.predictions)
        self._outbox.put(self.pipeline.dead_letters_topic, partition.number, outcome.dead_letters)
        unlabelled = outcome.event_times and not (partition.board.events or partition.room)
        if unlabelled and not self._warned_of_labels:
            self._warned_of_labels = True
            log.warning(
                "Events have no %r field, so they are predicted but not learned. "
                "Set `label` under [events], or a topic under [labels].",
                self.pipeline.events.label,
            )

    async def _tick_forever(self) -> None:
        """Let held-back records go. Idle time is counted in ticks, so a stall is not idleness."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._ticked = time.monotonic()
            for held in [] if self._outbox.full else list(self.held.values()):
                inputs = held.partition.inputs.values()
                for source in inputs:
                    source.quiet_seconds += _TICK_SECONDS
                if any(source.records for source in inputs):
                    self._advance(held)

    async def _or_crash(self, work: Awaitable[None]) -> None:
        """Left to itself, Faust would skip the batch that failed and restart the agent."""
        try:
            await work
        except Exception as error:
            await self.fail(error)
