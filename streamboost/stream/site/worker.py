"""A gossip site: an ordinary worker on its own topic, and an agent for the models that pass by."""

import asyncio
from collections.abc import AsyncIterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import faust
import msgspec
from aiokafka import ConsumerRecord
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamboost.core import saved
from streamboost.core.errors import InputError
from streamboost.gossip import reservoir
from streamboost.gossip.kinds import require_travelling
from streamboost.gossip.messages import Progress
from streamboost.gossip.node import Walker
from streamboost.gossip.reservoir import Reservoir
from streamboost.gossip.vote import Vote
from streamboost.pipeline.definitions import ModelDefinitions, StoredModel
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka import transport
from streamboost.stream.kafka.topics import require_topic
from streamboost.stream.runtime.app import run_worker
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.site.link import RECORD_OVERHEAD, Link
from streamboost.stream.site.part import GossipPart
from streamboost.stream.site.peer import Peer
from streamboost.stream.state.snapshot import Origin, Snapshot

_PREFIX = "streamboost_gossip_"
# Nobody reads old gossip, and models are large.
_RETENTION = {"retention.ms": "600000", "segment.ms": "600000", "segment.bytes": str(2**28)}


def run_site(pipeline: Pipeline) -> None:
    """Work until SIGINT or SIGTERM."""
    run_worker(Site(pipeline))


class _SiteDefinitions(ModelDefinitions):
    def dump(self, model: Any) -> StoredModel:
        return super().dump(model.best if isinstance(model, Vote) else model)


class Site(Worker, Collector):
    """The worker of a pipeline with a `[gossip]` table. Each one is a peer."""

    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.gossip
        if len(pipeline.models) > 1:
            raise InputError(f"a gossip site has one model, but there are {len(pipeline.models)}")
        models = pipeline.models or {"champion": "FilterBoost()"}
        self._settings = pipeline.gossip
        pipeline = msgspec.structs.replace(pipeline, models=models)
        super().__init__(pipeline, definitions=_SiteDefinitions(pipeline))
        (start,) = self.definitions.restore({}).values()
        self._peer = Peer(
            pipeline.name, require_travelling(start), self._settings, self._reservoirs
        )
        self._parts: WeakKeyDictionary[Partition, GossipPart] = WeakKeyDictionary()
        self._sent = self._sent_bytes = 0
        self.metrics.registry.register(self)

    def prepare(self) -> None:
        size = self._settings.max_message_bytes + RECORD_OVERHEAD
        configs = {**_RETENTION, "max.message.bytes": str(size)}
        require_topic(self.pipeline, self.cluster, self._settings.topic, 1, configs)
        super().prepare()

    def build_partition(self, origin: Origin, snapshot: Snapshot | None) -> Partition:
        partition = super().build_partition(origin, snapshot)
        self._parts[partition] = part = GossipPart(
            self.definitions.names[0], self._settings.reservoir
        )
        partition.add_part("gossip", part)
        partition.predictor.divert = part.keep
        return partition

    def attach(self, app: faust.App) -> None:
        super().attach(app)
        self._link = Link(self._settings, transport.client_arguments(app))
        self._heard = app.channel(maxsize=16)

        async def gossip(records: AsyncIterable[ConsumerRecord]) -> None:
            """Teach each passing model a few of this site's events."""
            async for record in records:
                await self._or_crash(self._hear(record))

        app.agent(self._heard, name=f"streamboost.{self.pipeline.name}.gossip")(gossip)

    async def start(self, consumer: transport.BatchConsumer) -> None:
        await super().start(consumer)
        self.run_beside(self._link.listen(self._heard.put), self._cycle_forever())

    async def stop(self) -> None:
        await super().stop()
        await self._link.close()

    def _reservoirs(self) -> list[Reservoir]:
        return [self._parts[owned.partition].reservoir for owned in self.assignment]

    async def _hear(self, record: ConsumerRecord) -> None:
        self._peer.receive(record.key, record.value)

    async def _cycle_forever(self) -> None:
        while True:
            await asyncio.sleep(self._settings.cycle_seconds)
            if not self.assignment:  # without a partition it is silent, and peers soon forget it
                continue
            self._share_best()
            records = self._peer.take_turn()
            for record, error in zip(records, await self._link.send(records), strict=True):
                if error:
                    self._peer.drop("unsent", repr(error), record.models)
                else:
                    self._sent += record.models
                    self._sent_bytes += len(record.value)

    def _share_best(self) -> None:
        """Give every partition the peer's predictor, and the best model for its next snapshot."""
        peer, name = self._peer, self.definitions.names[0]
        for owned in self.assignment:
            part = self._parts[owned.partition]
            if part.saved_at is not None:
                data = saved.dumps(owned.partition.models[name])
                peer.resume(
                    Walker(data, part.progress.score, part.progress.examples), part.saved_at
                )
                part.saved_at = None
        model = peer.predictor()
        for owned in self.assignment:
            if owned.partition.models[name] != model:
                with self.assignment.change(owned) as partition:
                    partition.replace_model(name, model)
                    self._parts[partition].progress = Progress(peer.best.score, peer.best.examples)

    def collect(self) -> Iterator[Metric]:
        peer, site = self._peer, self.pipeline.name
        counters = {
            "models_sent": (self._sent, "Models passed on to other sites."),
            "models_received": (peer.received, "Models taken in from other sites."),
            "sent_bytes": (self._sent_bytes, "Bytes written to the gossip topic."),
        }
        gauges = {
            "peers": (len(peer.peers), "Other sites heard lately."),
            "reservoir_events": (reservoir.size(self._reservoirs()), "Events kept for teaching."),
            "best_score": (peer.best.score, "Running accuracy of the best model."),
            "best_examples": (peer.best.examples, "Examples that this model has learned."),
        }
        for family, metrics in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
            for name, (value, text) in metrics.items():
                metric = family(_PREFIX + name, text, labels=["pipeline"])
                metric.add_metric([site], value)
                yield metric
        dropped = CounterMetricFamily(
            _PREFIX + "dropped", "Messages and models dropped.", labels=["pipeline", "reason"]
        )
        for reason, count in peer.dropped.items():
            dropped.add_metric([site, reason], count)
        yield dropped
