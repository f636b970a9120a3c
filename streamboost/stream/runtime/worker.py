"""One process's share of a pipeline: the Faust agent, and what runs beside it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import faust
from faust.types import TP

from streamboost.core.logs import RateLimit
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.explanations import require_reasons
from streamboost.pipeline.features.selection import withheld_fields
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.outputs import Message
from streamboost.pipeline.scores import new_scoreboard
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Totals, add_up
from streamboost.stream.http.endpoint import Endpoint
from streamboost.stream.http.exposure import require_token
from streamboost.stream.http.metrics import Metrics
from streamboost.stream.http.peers import Peers
from streamboost.stream.http.predictions import PredictionServer
from streamboost.stream.kafka import transport
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.decoders import topic_decoder
from streamboost.stream.kafka.fetcher import FetchedBatch
from streamboost.stream.kafka.outbox import Outbox
from streamboost.stream.kafka.topics import prepare_topics
from streamboost.stream.runtime.answers import Answerer
from streamboost.stream.runtime.assignment import Assignment, OwnedShard
from streamboost.stream.runtime.checkpointer import Checkpointer
from streamboost.stream.runtime.continuity import Continuity
from streamboost.stream.runtime.health import Health
from streamboost.stream.runtime.intake import Intake
from streamboost.stream.runtime.learning.base import Learning
from streamboost.stream.runtime.restorer import Restorer, commit_note
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.runtime.topic_watch import watch_topics
from streamboost.stream.state.history import History
from streamboost.stream.state.layout import with_stored_layout
from streamboost.stream.state.snapshot import Origin, Snapshot
from streamboost.stream.state.store import Store, StoreError
from streamboost.stream.state.stored import any_stored_models

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_CONTROL_SECONDS = 1.0
_REMARK_SECONDS = 600.0
_LONGEST_TICK = 0.25  # seconds; more than that is a stall of the worker, and no silence
# On a live stream, predictions get this long to go out before the next records are taken. Sending
# takes several turns of the event loop, and a batch in each of them would multiply the latency.
_SENDING_SECONDS = 0.01
_DROPPED_SECONDS = 1.0  # after which a fetch counts as dropped, as Faust does around a rebalance
_JOINING = "join the group"


@dataclass
class _Fetch:
    """The one event that the agent gets for all that a fetch has brought."""

    batches: list[FetchedBatch]
    taken: asyncio.Event = field(default_factory=asyncio.Event)


class Worker:
    """Building one checks the settings and touches nothing. `attach` puts it to work.

    `learning` makes its way of learning, once `prepare` has found the pipeline's layout.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        learning: Callable[["Worker"], Learning],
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
        self.store = Store(pipeline)
        self.assignment = Assignment()
        self.health = Health(self.assignment)
        self.metrics = Metrics(
            pipeline.name,
            self.definitions.names,
            new_scoreboard(pipeline).baselines,
            self.assignment.visit,
            lambda: not self.health.unready(),
        )
        self.endpoint: Endpoint | None = None
        self.answerer = Answerer(
            pipeline,
            self.assignment,
            lambda: self.learning.answering,
            decoder.deserializer if decoder else None,
        )
        self.learning = Learning(self)
        self.saved_all = True  # whether the last shards it gave up are all in the store
        self.on_failure: Callable[[Exception], Awaitable[None]] | None = None  # else it crashes
        self._new_learning = learning
        self._intake = Intake(
            decoder or topic_decoder(pipeline),
            Continuity(pipeline, self.cluster),
            self.assignment,
            self.metrics,
            self.answerer.observe,
        )
        self._server: PredictionServer | None = None
        self._checkpointer: Checkpointer | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._prepared = False
        self._remarks = RateLimit(_REMARK_SECONDS, repeats=1)

    def attach(self, app: faust.App) -> None:
        """Add the agent to a Faust app. The worker then starts and stops with its consumer."""
        self._app, self.client_arguments = app, transport.client_arguments(app)
        self.outbox = Outbox(
            self.client_arguments, self._on_delivery, partial(self.metrics.count, "outputs_dropped")
        )
        self.health.rejoin_seconds = 2 * app.conf.broker_rebalance_timeout
        transport.read_in_batches(app, self.pipeline.inputs, self)
        self._fetches = app.channel(maxsize=1)

        async def learn(fetches: AsyncIterable[_Fetch]) -> None:
            """Predict, score and learn each event."""
            async for fetch in fetches:
                await self._or_crash(self._receive(fetch.batches))
                fetch.taken.set()

        app.agent(self._fetches, name=f"streamboost.{self.pipeline.name}")(learn)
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
        self.pipeline = with_stored_layout(self.pipeline)
        if self.definitions.is_default:
            self.definitions.follow(any_stored_models(self.pipeline))
        if self.endpoint:
            log.info("Metrics are at %s/metrics", self.endpoint.url)
        log.info("%s", withheld_fields(self.pipeline.events))
        log.info(
            "Compiling %s, which is slow only the first time", ", ".join(self.definitions.names)
        )
        self.definitions.compile()
        self.learning = self._new_learning(self)
        self.learning.prepare()
        self._prepared = True

    def close(self) -> None:
        if self.endpoint:
            self.endpoint.close()
            self.endpoint = None
        if self._server:
            self._server.close()

    def totals(self) -> Totals | None:
        """The counts of the shards that it holds now, if any. Any thread may ask."""
        with self.assignment.visit() as shards:
            return add_up(owned.shard.totals() for owned in shards.values()) if shards else None

    def build_shard(self, origin: Origin, snapshot: Snapshot | None) -> Shard:
        """It runs in a thread of its own."""
        shard = self.learning.build(origin, snapshot)
        self.answerer.adopt(shard)
        return shard

    def advance(self, owned: OwnedShard, most: int | None = None) -> None:
        """Have a shard take the records whose turn has come, or at `most` so many."""
        self._change(owned, lambda shard: shard.advance(most, time.time()))

    async def checkpoint(self, shards: Iterable[OwnedShard]) -> None:
        if self._checkpointer:
            await self._checkpointer.checkpoint(shards)

    @property
    def group_protocol(self) -> str | None:
        shards = self.pipeline.fixed_shards
        return f"streamboost:{self.pipeline.topic}:shards={shards}" if shards else None

    def kept_out(self) -> None:
        self.health.report(
            _JOINING,
            f"the workers of {self.pipeline.name!r} that are running have another topic or number "
            "of shards. Stop them all to change it, or give this pipeline another name",
        )

    async def start(self, consumer: transport.BatchConsumer) -> None:
        await asyncio.to_thread(self.prepare)
        pipeline, shared = self.pipeline, (self.store, self.assignment, self.health, self.metrics)
        self._checkpointer = Checkpointer(
            pipeline.snapshot_seconds,
            *shared,
            self.outbox.flush,
            partial(consumer.commit_offsets, note=commit_note(pipeline)),
        )
        restorer = Restorer(
            pipeline,
            self.definitions,
            self.cluster,
            self._app.conf.id,
            consumer,
            *shared,
            self.build_shard,
            self.learning.take_over,
        )
        jobs = (
            restorer.run(),
            self._checkpointer.run(),
            watch_topics(pipeline.inputs, consumer, self.assignment, self.health),
            self.outbox.deliver(self._mend_output),
            self._fetch_forever(consumer),
            self._tick_forever(consumer),
            self._control_forever(),
            *([self._server.run()] if self._server else []),
            *self.learning.jobs(),
        )
        self._tasks = [asyncio.create_task(self._or_crash(job)) for job in jobs]

    async def stop(self) -> None:
        await self._on_revoked()
        if self._tasks:
            await self.learning.finish()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.learning.close()
        if self.answerer.peers:
            await self.answerer.peers.close()
        self.close()

    async def fail(self, error: Exception) -> None:
        """Save the shards that are intact, and end the app."""
        await self._on_revoked()
        await (self.on_failure or self._app.crash)(error)

    async def _on_assigned(self, *_: Any, **__: Any) -> None:
        tps, count = self._app.consumer.assignment(), self.pipeline.fixed_shards
        numbers = [tp.partition for tp in tps if tp.topic == self.pipeline.topic]
        self.health.report(_JOINING, None)
        self.assignment.assign(number for number in numbers if not count or number < count)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        if self._checkpointer:
            self.saved_all = not self.assignment  # in case the wait is cut short
            self.saved_all = await self._checkpointer.release()

    def _on_delivery(self, trouble: str | None) -> None:
        self.metrics.count("output_failures", trouble is not None)
        self.health.report("write predictions or dead letters", trouble)

    async def _mend_output(self, topic: str) -> None:
        with suppress(BrokerError):  # the outbox has reported its failure, and will fail again
            await asyncio.to_thread(self.learning.mend_output, topic)

    async def _fetch_forever(self, consumer: transport.BatchConsumer) -> None:
        while True:
            if self.outbox.full:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.outbox.room(), _TICK_SECONDS)
            if not any(s.lag for owned in self.assignment for s in owned.shard.inputs.values()):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SENDING_SECONDS):
                        await self.outbox.flush()
                await self.answerer.give_way()
            if batches := await consumer.fetch(self, list(self._intake.wanted(self.outbox.full))):
                await self._fetches.put(fetch := _Fetch(batches))  # type: ignore[arg-type]
                while not fetch.taken.is_set():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(fetch.taken.wait(), _DROPPED_SECONDS)
                    if not self._intake.receiving:
                        break

    async def _receive(self, batches: list[FetchedBatch]) -> None:
        """Shards advance only once they have the batches of all their partitions."""
        self.learning.advance(await self._intake.receive(batches))

    def _change(self, owned: OwnedShard, work: Callable[[Shard], Outcome | None]) -> None:
        with self.assignment.change(owned) as shard:
            if (outcome := work(shard)) is None:
                return
            self.learning.review(outcome)
            self.metrics.record(outcome, shard.shard_count)
        predictions: defaultdict[int, list[Message]] = defaultdict(list)
        for partition, message in zip(outcome.event_partitions, outcome.predictions, strict=False):
            predictions[partition].append(message)
        for partition, messages in predictions.items():
            self.outbox.put(self.pipeline.predictions_topic, partition, messages)
        self.outbox.put(self.pipeline.dead_letters_topic, shard.number, outcome.dead_letters)
        for kind, remark in outcome.remarks.items():
            if self._remarks.admit(kind) is not None:
                log.warning("%s", remark)

    async def _tick_forever(self, consumer: transport.BatchConsumer) -> None:
        while True:
            self.health.beat(consumer.in_group)
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            seconds = min(time.monotonic() - before, _LONGEST_TICK)
            stalls = (stall.cause for owned in self.assignment for stall in owned.stalls.values())
            self.health.report("decode records", next(stalls, None))
            for owned in () if self.outbox.full or self._intake.receiving else self.assignment:
                self._tick(owned, consumer, seconds)

    def _tick(self, owned: OwnedShard, consumer: transport.BatchConsumer, seconds: float) -> None:
        """Tell a shard that time passes. It is silence only if all its topics could be heard."""
        inputs = owned.shard.inputs
        if inputs.wait(seconds):
            self.learning.advance([owned])
        tps = (TP(source.topic, source.partition) for source in inputs.values())
        if owned.shard.join and not owned.stalls and consumer.hears(self, tps):
            self._change(owned, lambda shard: shard.tick(seconds, time.time()))

    async def _control_forever(self) -> None:
        """A store that is away shows in readiness once a snapshot is due."""
        failing = False
        while True:
            await asyncio.sleep(_CONTROL_SECONDS)
            try:
                await self.learning.control()
                failing = False
            except StoreError as error:
                if not failing:
                    log.warning("Cannot read commands or keep versions for now: %s", error)
                failing = True

    async def _or_crash(self, work: Awaitable[None]) -> None:
        """Left to itself, Faust would skip the batch that failed and restart the agent."""
        try:
            await work
        except Exception as error:
            await self.fail(error)
