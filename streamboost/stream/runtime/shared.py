"""A worker whose partitions all predict with one set of models, which learn from all of them.

Partitions do not teach. They write their steps to the examples topic, and every worker learns all
of that topic, so all hold the same models, a round trip behind the stream.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamboost.pipeline.steps import Steps
from streamboost.stream.kafka import transport
from streamboost.stream.runtime import examples
from streamboost.stream.runtime.assignment import OwnedPartition
from streamboost.stream.runtime.control import Pace
from streamboost.stream.runtime.follower import Follower
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.state.history import SHARED, owner_of
from streamboost.stream.state.snapshot import Origin, Snapshot

# On a backlog, a worker runs ahead of its replica by at most one part in `_LEAD` of what that has
# learned: a young model is soon outdated, and an old one can wait.
_LEAD, _LEAST_LEAD, _MOST_LEAD = 32, 32, 8000
_PARTING_SECONDS = 5.0


class SharedWorker(Worker, Collector):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._follower = Follower(
            self.pipeline,
            self.definitions,
            self.store,
            self.health,
            self._advance_all,
            self._forget_scores,
        )
        self._replica = self._follower.replica
        self._written = 0  # steps
        self._forwarded = 0  # the id of the last command
        self._pace: Pace | None = None
        self._saved_at, self._saved_command = time.monotonic(), 0
        self._joined = False
        self.metrics.registry.register(self)

    def prepare(self) -> None:
        super().prepare()
        if not self._joined:
            self._follower.prepare(self.cluster)
            self._joined = True

    def new_partition(self, origin: Origin, snapshot: Snapshot | None) -> Partition:
        if snapshot and snapshot.models:  # from before the switch, and about to be overwritten
            kept = snapshot.time, snapshot.scoreboard().events, snapshot.parts["models"]
            self._follower.history.keep(owner_of(origin.partition), origin.topic_partitions, *kept)
        partition = Partition(
            self.pipeline, self.definitions, origin, snapshot, self._replica.models
        )
        partition.predictor.divert = partial(self._write, partition)
        return partition

    async def start(self, consumer: transport.BatchConsumer) -> None:
        await super().start(consumer)
        self.run_beside(self._follower.run(transport.client_arguments(self._app)))

    async def stop(self) -> None:
        await self._on_revoked()
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._in_flight and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self._follower.save()  # if that fails, the topic has it all
        await super().stop()

    @property
    def answering(self) -> bool:
        return self._follower.caught_up

    @property
    def _in_flight(self) -> int:
        return self._written - self._follower.returned

    def _write(self, partition: Partition, steps: Steps) -> None:
        """A checkpoint waits for the outbox, so no snapshot gets ahead of these records."""
        asks = partition.join is not None and self._replica.wants_predictions
        steps = steps.select(steps.weights > 0 if asks else steps.lessons())
        if steps:
            place = (
                partition.number,
                partition.unfinished_from,
                self._follower.writer,
                self._written,
            )
            values = examples.encode_steps(steps, *place)
            self._outbox.put(self.pipeline.examples_topic, 0, [(None, value) for value in values])
            self._written += len(steps)

    def _advance(self, owned: OwnedPartition, most: int | None = None) -> None:
        self._advance_all()

    def _advance_all(self) -> None:
        """Take the oldest records first, and no more than the replica can be behind by."""
        follower = self._follower
        self.health.waiting_for = None if follower.caught_up else "the shared models to catch up"
        if not follower.caught_up or self.assignment.missing:
            return
        lead = min(max(self._replica.examples // _LEAD, _LEAST_LEAD), _MOST_LEAD)
        ready = [owned for owned in self.assignment if owned.partition.has_news]
        # A batch has a fixed cost, but a long one from one partition runs ahead of the others.
        size = lead // (2 if len(ready) == 1 else 4)
        while ready and self._in_flight + size <= lead and not self._outbox.full:
            owned = min(ready, key=_next_timestamp)
            before = owned.partition.offsets
            super()._advance(owned, size)
            if owned.partition.offsets == before or not owned.partition.has_news:
                ready.remove(owned)

    def _forget_scores(self) -> None:
        for owned in self.assignment:
            with self.assignment.change(owned) as partition:
                partition.models_changed(replaced=True)

    async def _mend_output(self, topic: str) -> None:
        if topic != self.pipeline.examples_topic:  # an empty one would hide what was lost
            await super()._mend_output(topic)

    async def _control(self) -> None:
        """Commands go through the topic, so that every replica obeys them at the same place."""
        follower, replica = self._follower, self._replica
        for command in await asyncio.to_thread(follower.commands.all):
            if command.id > max(replica.models.command, self._forwarded):
                record = examples.encode(examples.Obey(command))
                self._outbox.put(self.pipeline.examples_topic, 0, [(None, record)])
                self._forwarded = command.id
        if not (follower.caught_up and self.assignment.get(0)):  # one worker's writes will do
            self._pace = None
            return
        due = time.monotonic() - self._saved_at >= self.pipeline.snapshot_seconds
        if due or replica.models.command != self._saved_command:
            command_id = replica.models.command
            await follower.save()
            self._saved_at, self._saved_command = time.monotonic(), command_id
        if self._pace is None:
            versions = await asyncio.to_thread(follower.history.versions, SHARED)
            self._pace = Pace(
                self.pipeline.history.seconds, versions[-1].events if versions else -1, -math.inf
            )
        if self._pace.due(count := replica.examples):
            await asyncio.to_thread(
                follower.history.keep, SHARED, 1, time.time(), count, replica.models.dump()
            )
            self._pace.kept(count)

    def collect(self) -> Iterator[Metric]:
        follower, replica = self._follower, self._replica
        behind = max(0, (follower.end or 0) - follower.offset)
        stale = (behind or self._in_flight) and replica.last_time
        gauges = {
            "examples": (replica.examples, "Labelled events that have reached this worker's copy."),
            "offset": (
                follower.offset,
                "The next offset of the examples topic that it will learn.",
            ),
            "lag_examples": (
                self._in_flight,
                "Steps that this worker has written, and not yet learned.",
            ),
            "lag_seconds": (
                max(0.0, time.time() - replica.last_time) if stale else 0,
                "Age of the last example learned while later ones wait; else 0.",
            ),
        }
        for name, (value, text) in gauges.items():
            gauge = GaugeMetricFamily(f"streamboost_shared_{name}", text, labels=["pipeline"])
            gauge.add_metric([self.pipeline.name], value)
            yield gauge
        sizes = GaugeMetricFamily(
            "streamboost_shared_model_bytes",
            "Size of a shared model when this worker last read or wrote its snapshot.",
            labels=["pipeline", "model"],
        )
        for name, size in follower.model_bytes.items():
            sizes.add_metric([self.pipeline.name, name], size)
        yield sizes


def _next_timestamp(owned: OwnedPartition) -> int:
    inputs = owned.partition.inputs.values()
    return min(source.pending.records[0].timestamp for source in inputs if source.pending.size)
