"""One process's share of a pipeline: the Faust agent, and what runs beside it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import faust
from faust.types import TP

from streamboost.core.logs import RateLimit
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.predictor import require_reasons
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Totals
from streamboost.stream.http.endpoint import Endpoint
from streamboost.stream.http.exposure import require_token
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.http.peers import Peers
from streamboost.stream.http.predictions import PredictionServer
from streamboost.stream.kafka import transport
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.decoders import topic_decoder
from streamboost.stream.kafka.outbox import Outbox
from streamboost.stream.kafka.topics import prepare_topics, replace_output
from streamboost.stream.runtime.answers import Answerer
from streamboost.stream.runtime.assignment import Assignment, OwnedPartition
from streamboost.stream.runtime.checkpointer import Checkpointer
from streamboost.stream.runtime.continuity import Continuity
from streamboost.stream.runtime.control import Control, poll
from streamboost.stream.runtime.end_offsets import watch_end_offsets
from streamboost.stream.runtime.health import Health
from streamboost.stream.runtime.intake import Intake
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.runtime.restorer import Restorer
from streamboost.stream.state.history import History
from streamboost.stream.state.snapshot import Origin, Snapshot
from streamboost.stream.state.store import Store
from streamboost.stream.state.stored import any_stored_models, shared_snapshot

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_REMARK_SECONDS = 600.0
_LONGEST_TICK = 0.25  # seconds; more than that is a stall of the worker, and no silence


class Worker:
    """Building one checks the settings and touches nothing. `attach` puts it to work.

    A subclass may extend `new_partition`, and register more metrics in `metrics.registry`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        cluster: Cluster | None = None,
        definitions: ModelDefinitions | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        require_token(pipeline)
        self.pipeline = pipeline
        self.cluster = cluster or Cluster.of(pipeline)
        self.definitions = definitions or ModelDefinitions(pipeline)
        if pipeline.decision:
            champion, *_ = self.definitions.restore({}).values()
            require_reasons(champion, pipeline.decision.reasons)
        self.decoder = decoder or topic_decoder(pipeline)
        self.store = Store(pipeline)
        self.assignment = Assignment()
        self.health = Health(self.assignment)
        self.metrics = Metrics(
            pipeline.name,
            self.definitions.names,
            self.assignment.visit,
            lambda: not self.health.unready(),
        )
        self.endpoint: Endpoint | None = None
        self.answerer = Answerer(pipeline, self.assignment, lambda: self.answering)
        self._server: PredictionServer | None = None
        self._own_models = Control(pipeline, self.store, self.assignment)
        self.saved_all = True  # whether the last partitions it gave up are all in the store
        self.on_failure: Callable[[Exception], Awaitable[None]] | None = None  # else it crashes
        self._checkpointer: Checkpointer | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._prepared = False
        self._remarks = RateLimit(_REMARK_SECONDS, repeats=1)

    def attach(self, app: faust.App) -> None:
        """Add the agent to a Faust app. The worker then starts and stops with its consumer."""
        self._app = app
        self._outbox = Outbox(
            transport.client_arguments(app),
            self._on_delivery,
            partial(self.metrics.count, "outputs_dropped"),
        )
        self.health.rejoin_seconds = 2 * app.conf.broker_rebalance_timeout
        topic = transport.read_in_batches(app, self.pipeline.inputs, self)

        async def learn(fetches: AsyncIterable[transport.Fetch]) -> None:
            """Predict, score and learn each event."""
            async for fetch in fetches:
                await self._or_crash(self._receive(fetch))
                fetch.taken.set()

        app.agent(topic, name=f"streamboost.{self.pipeline.name}")(learn)
        app.on_partitions_assigned.connect(self._on_assigned)
        app.on_partitions_revoked.connect(self._on_revoked)

    def prepare(self) -> None:
        """All that is slow or can be refused, done before the worker joins its group."""
        if self._prepared:
            return
        if isinstance(self.pipeline.metrics, str):
            checks = {"/health": self.health.unhealthy, "/ready": self.health.unready}
            self.endpoint = Endpoint(self.pipeline.metrics, self.metrics.registry, checks)
        if isinstance(self.pipeline.serve, str):
            self._server = PredictionServer(
                self.pipeline.name, self.pipeline.serve, self.answerer.answer
            )
            self.metrics.registry.register(self._server)
            self.answerer.peers = Peers(self.store, self._server)
            log.info("Predictions are at %s", self._server.url)
        prepare_topics(self.pipeline, self.cluster)
        self.store.check_writable()
        self.store.make_private()
        History(self.store, self.pipeline.history).trim()
        if self.definitions.is_default:
            self.definitions.follow(any_stored_models(self.pipeline))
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
        if self._server:
            self._server.close()

    def totals(self) -> Totals:
        """The counts of the partitions that it holds now. Any thread may ask."""
        with self.assignment.visit() as partitions:
            return sum((owned.partition.board.totals() for owned in partitions.values()), Totals())

    @property
    def answering(self) -> bool:
        """Whether its partitions' models are fit to be asked."""
        return True

    def build_partition(self, origin: Origin, snapshot: Snapshot | None) -> Partition:
        """It runs in a thread of its own."""
        partition = self.new_partition(origin, snapshot)
        self.answerer.adopt(partition)
        return partition

    def new_partition(self, origin: Origin, snapshot: Snapshot | None) -> Partition:
        if snapshot and not snapshot.models and (shared := shared_snapshot(self.pipeline)):
            parts = snapshot.parts | {"models": shared.parts["models"]}  # it was shared until now
            snapshot = Snapshot(snapshot.origin, snapshot.time, parts)
        self.definitions.note_ignored_files(snapshot.models if snapshot else {})
        partition = Partition(self.pipeline, self.definitions, origin, snapshot)
        if not self.pipeline.gossip:
            self._own_models.prepare(partition, snapshot)
        return partition

    async def _control(self) -> None:
        """Obey new commands, and keep the versions that are due."""
        if self._checkpointer and not self.pipeline.gossip:
            await self._own_models.work(self._checkpointer.checkpoint)

    async def start(self, consumer: transport.BatchConsumer) -> None:
        await asyncio.to_thread(self.prepare)
        pipeline, shared = self.pipeline, (self.store, self.assignment, self.health, self.metrics)
        self._checkpointer = Checkpointer(
            pipeline.snapshot_seconds, *shared, self._outbox.flush, consumer.commit_offsets
        )
        continuity = Continuity(pipeline, self.cluster, consumer)
        self._intake = Intake(self.decoder, continuity, self.assignment, self.metrics)
        self.run_beside(
            Restorer(pipeline, self.cluster, consumer, *shared, self.build_partition).run(),
            self._checkpointer.run(),
            watch_end_offsets(pipeline.inputs, consumer, self.assignment, self.health),
            self._outbox.deliver(self._mend_output),
            self._tick_forever(consumer),
            poll(self._control),
            *([self._server.run()] if self._server else []),
        )

    def run_beside(self, *jobs: Awaitable[None]) -> None:
        """Run jobs until the worker stops. If one fails, the worker does."""
        self._tasks += [asyncio.create_task(self._or_crash(job)) for job in jobs]

    async def stop(self) -> None:
        await self._on_revoked()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.answerer.peers:
            await self.answerer.peers.close()
        self.close()

    async def fail(self, error: Exception) -> None:
        """Save the partitions that are intact, and end the app."""
        await self._on_revoked()
        await (self.on_failure or self._app.crash)(error)

    async def positions(self) -> Mapping[TP, int]:
        if self._outbox.full:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outbox.room(), _TICK_SECONDS)
        if not any(s.lag for owned in self.assignment for s in owned.partition.inputs.values()):
            await self.answerer.give_way()
        return {
            TP(topic, owned.partition.number): source.position
            for owned in self.assignment
            for topic, source in owned.partition.inputs.items()
            if source.wants_more and not self._outbox.full and time.monotonic() >= owned.retry_at
        }

    async def _on_assigned(self, *_: Any, **__: Any) -> None:
        tps = self._app.consumer.assignment()
        numbers = [{tp.partition for tp in tps if tp.topic == t} for t in self.pipeline.inputs]
        paired = set.intersection(*numbers)
        unpaired = sorted(set.union(*numbers) - paired)
        cause = f"partitions {unpaired} came for one topic only; both need the same count"
        self.health.report("pair events with labels", cause if unpaired else None)
        self.assignment.assign(paired)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        if self._checkpointer:
            self.saved_all = not self.assignment  # in case the wait is cut short
            self.saved_all = await self._checkpointer.release()

    def _on_delivery(self, trouble: str | None) -> None:
        self.metrics.count("output_failures", trouble is not None)
        self.health.report("write predictions or dead letters", trouble)

    async def _mend_output(self, topic: str) -> None:
        with suppress(BrokerError):  # the outbox has reported its failure, and will fail again
            await asyncio.to_thread(replace_output, self.pipeline, self.cluster, topic)

    async def _receive(self, fetch: transport.Fetch) -> None:
        """Hand a partition the batches of all its topics, and only then let it advance."""
        owned = self.assignment.get(fetch.partition)
        if owned and await self._intake.receive(owned, fetch.batches):
            self.answerer.observe(owned.partition)
            self._advance(owned)

    def _advance(self, owned: OwnedPartition, most: int | None = None) -> None:
        with self.assignment.change(owned) as partition:
            outcome = partition.advance(most)
            self.metrics.record(outcome)
        self._send(partition.number, outcome)

    def _send(self, number: int, outcome: Outcome) -> None:
        self._outbox.put(self.pipeline.predictions_topic, number, outcome.predictions)
        self._outbox.put(self.pipeline.dead_letters_topic, number, outcome.dead_letters)
        for kind, remark in outcome.remarks.items():
            if self._remarks.admit(kind) is not None:
                log.warning("%s", remark)

    async def _tick_forever(self, consumer: transport.BatchConsumer) -> None:
        """Tell partitions that time passes, but only those whose topics could have been heard."""
        while True:
            self.health.beat(consumer.in_group)
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            seconds = min(time.monotonic() - before, _LONGEST_TICK)
            stalls = (cause for owned in self.assignment for cause in owned.stalls.values())
            self.health.report("decode records", next(stalls, None))
            for owned in () if self._outbox.full else self.assignment:
                number = owned.partition.number
                heard = all(consumer.hears(TP(topic, number)) for topic in self.pipeline.inputs)
                if heard and not (owned.receiving or owned.stalls):
                    self._tick(owned, seconds)

    def _tick(self, owned: OwnedPartition, seconds: float) -> None:
        with self.assignment.change(owned) as partition:
            if outcome := partition.tick(seconds, time.time()):
                self.metrics.record(outcome)
                self._send(partition.number, outcome)

    async def _or_crash(self, work: Awaitable[None]) -> None:
        """Left to itself, Faust would skip the batch that failed and restart the agent."""
        try:
            await work
        except Exception as error:
            await self.fail(error)
