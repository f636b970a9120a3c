"""A gossip site: an ordinary worker on its own topic, whose models are those that pass by."""

import asyncio
from collections.abc import Awaitable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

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
from streamboost.stream.kafka.topics import require_topic
from streamboost.stream.runtime.app import run_worker
from streamboost.stream.runtime.learning.base import Learning
from streamboost.stream.runtime.shard import Shard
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
    run_worker(new_site(pipeline))


class _SiteDefinitions(ModelDefinitions):
    def dump(self, model: Any) -> StoredModel:
        return super().dump(model.best if isinstance(model, Vote) else model)


def new_site(pipeline: Pipeline) -> Worker:
    """The worker of a pipeline with a `[gossip]` table. Each one that has a shard is a peer."""
    if len(pipeline.models) > 1:
        raise InputError(f"a gossip site has one model, but there are {len(pipeline.models)}")
    models = pipeline.models or {"champion": "FilterBoost()"}
    pipeline = msgspec.structs.replace(pipeline, models=models)
    definitions = _SiteDefinitions(pipeline)
    require_travelling(*definitions.restore({}).values())
    return Worker(pipeline, GossipLearning, definitions=definitions)


class GossipLearning(Learning, Collector):
    """Shards only keep examples, and predict with the best model that the site has met."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        pipeline = worker.pipeline
        assert pipeline.gossip
        self._settings, self._assignment = pipeline.gossip, worker.assignment
        ((self._name, start),) = worker.definitions.restore({}).items()
        self._peer = Peer(
            pipeline.name, require_travelling(start), self._settings, self._reservoirs
        )
        self._parts: WeakKeyDictionary[Shard, GossipPart] = WeakKeyDictionary()
        self._sent = self._sent_bytes = 0
        worker.metrics.registry.register(self)

    def prepare(self) -> None:
        size = self._settings.max_message_bytes + RECORD_OVERHEAD
        configs = {**_RETENTION, "max.message.bytes": str(size)}
        require_topic(self.worker.pipeline, self.worker.cluster, self._settings.topic, 1, configs)

    def build(self, origin: Origin, snapshot: Snapshot | None) -> Shard:
        shard = super().build(origin, snapshot)
        self._parts[shard] = part = GossipPart(self._name, self._settings.reservoir)
        shard.add_part("gossip", part)
        shard.predictor.divert = part.keep
        return shard

    def jobs(self) -> list[Awaitable[None]]:
        self._link = Link(self._settings, self.worker.client_arguments)
        return [self._link.listen(self._hear), self._cycle_forever()]

    async def close(self) -> None:
        await self._link.close()

    def _reservoirs(self) -> list[Reservoir]:
        return [self._parts[owned.shard].reservoir for owned in self._assignment]

    async def _hear(self, record: ConsumerRecord) -> None:
        self._peer.receive(record.key, record.value)

    async def _cycle_forever(self) -> None:
        while True:
            await asyncio.sleep(self._settings.cycle_seconds)
            if not self._assignment:  # without a shard it is silent, and peers soon forget it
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
        """Give every shard the peer's predictor, and the best model for its next snapshot."""
        peer, name = self._peer, self._name
        for owned in self._assignment:
            part = self._parts[owned.shard]
            if part.saved_at is not None:
                data = saved.dumps(owned.shard.models[name])
                peer.resume(
                    Walker(data, part.progress.score, part.progress.examples), part.saved_at
                )
                part.saved_at = None
        model = peer.predictor()
        for owned in self._assignment:
            if owned.shard.models[name] != model:
                with self._assignment.change(owned) as shard:
                    shard.replace_model(name, model)
                    self._parts[shard].progress = Progress(peer.best.score, peer.best.examples)

    def collect(self) -> Iterator[Metric]:
        peer, site = self._peer, self.worker.pipeline.name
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
