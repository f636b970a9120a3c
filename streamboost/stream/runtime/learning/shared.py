"""All shards predict with one set of models, which learn from all of them.

Shards do not teach. They write their steps to the examples topic, and every worker learns all of
that topic, so all hold the same models, a round trip behind the stream.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamboost.pipeline.events import PlainRecord
from streamboost.pipeline.inputs.numbering import partitions_and_offsets
from streamboost.pipeline.label_gates import too_many_classes
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.outputs import dead_letter
from streamboost.pipeline.steps import Steps
from streamboost.stream.runtime.assignment import OwnedShard
from streamboost.stream.runtime.learning import examples
from streamboost.stream.runtime.learning.base import Learning
from streamboost.stream.runtime.learning.examples import Examples
from streamboost.stream.runtime.learning.follower import Follower, FollowerListener
from streamboost.stream.runtime.learning.versions import Pace
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.state.history import SHARED, owner_of
from streamboost.stream.state.snapshot import Origin, Snapshot

# On a backlog, a worker runs ahead of its replica by at most one part in `_LEAD` of what that has
# learned: a young model is soon outdated, and an old one can wait.
_LEAD, _LEAST_LEAD, _MOST_LEAD = 32, 32, 8000
# A batch has at most one record for so many before it, as nothing tells when labels will begin.
_GROWTH = 8
_PARTING_SECONDS = 5.0
_OVERDUE_SECONDS = 10.0  # without any of its steps coming back, after which the topic is checked


class SharedLearning(Learning, FollowerListener, Collector):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._pipeline, self._assignment = worker.pipeline, worker.assignment
        self._follower = Follower(worker, self)
        self._replica = self._follower.replica
        self._writer = secrets.randbits(62)  # this process, in the records that it writes
        self._written = self._returned = 0  # steps
        self._taken = 0  # events and labels
        self._awaited_since = time.monotonic()
        self._told_finished: WeakKeyDictionary[Shard, dict[int, int]] = WeakKeyDictionary()
        self._forwarded = 0  # the id of the last command
        self._pace: Pace | None = None
        self._checked_at, self._saved_command = time.monotonic(), 0
        self._stored_progress: int | None = None  # as last seen

    def prepare(self) -> None:
        self._follower.restore()
        self._follower.seed()
        self.worker.metrics.registry.register(self)

    def jobs(self) -> list[Awaitable[None]]:
        return [self._follower.run()]

    def take_over(self) -> None:
        """The workers before may have learned more since this one was prepared."""
        self._follower.seed()

    def build(self, origin: Origin, snapshot: Snapshot | None) -> Shard:
        if snapshot and snapshot.models:  # from before the switch, and about to be overwritten
            kept = snapshot.time, snapshot.totals().events, snapshot.parts["models"]
            owners = self._pipeline.shard_count(origin.topic_partitions)
            self._follower.history.keep(owner_of(origin.partition), owners, *kept)
        definitions, models = self.worker.definitions, self._replica.models
        shard = Shard(self._pipeline, definitions, origin, snapshot, models)
        shard.predictor.divert = partial(self._write, shard)
        self._told_finished[shard] = {}
        return shard

    @property
    def answering(self) -> bool:
        return self._follower.caught_up

    @property
    def _in_flight(self) -> int:
        return self._written - self._returned

    def _write(self, shard: Shard, steps: Steps) -> None:
        """A checkpoint waits for the outbox, so no snapshot gets ahead of these records."""
        if steps := self._replica.examples_of(shard, steps):
            told = self._told_finished[shard]
            told.update(finished := dict(shard.numbering.finished.items() - told.items()))
            values = examples.encode_steps(steps, finished, self._writer, self._written)
            self.worker.outbox.put(self._pipeline.examples_topic, 0, [(None, v) for v in values])
            self._written += len(steps)

    def advance(self, shards: list[OwnedShard]) -> None:
        """Take the oldest records first, and no more than the replica can be behind by."""
        caught_up = self._follower.caught_up
        self.worker.health.waiting_for = None if caught_up else "the shared models to catch up"
        if not caught_up or self._assignment.missing:
            return
        lead = min(max(self._replica.examples // _LEAD, _LEAST_LEAD), _MOST_LEAD)
        ready = [owned for owned in self._assignment if owned.shard.has_news]
        # A batch has a fixed cost, but a long one from one shard runs ahead of the others.
        steps = lead // (2 if len(ready) == 1 else 4)
        # Labels, and events that are not learned, are records that make no step.
        records = steps * self._taken // (self._written + 1)
        size = max(steps, min(records, self._taken // _GROWTH, _MOST_LEAD))
        while ready and self._in_flight + steps <= lead and not self.worker.outbox.full:
            owned = min(ready, key=_next_timestamp)
            owned.shard.follow_classes(self._replica.models.classes)
            before, start = owned.shard.offsets, _merged_records(owned)
            self.worker.advance(owned, size)
            self._taken += _merged_records(owned) - start
            if owned.shard.offsets == before or not owned.shard.has_news:
                ready.remove(owned)

    def review(self, outcome: Outcome) -> None:
        outcome.learned = 0  # that is known only when the steps have come back

    def on_examples(self, records: list[Examples]) -> None:
        models = self._replica.models
        for record in (record for record in records if record.writer == self._writer):
            self._returned = max(self._returned, record.written)
            self._awaited_since, labels = time.monotonic(), record.steps.labels
            refused = self._reject_unfit(record.steps)
            taught = len(labels) - labels.count(None) - refused
            self.worker.metrics.count("events_learned", 0 if models.paused else taught)

    def _reject_unfit(self, steps: Steps) -> int:
        """Other shards' classes may have filled the models since these examples were admitted."""
        if (probation := self._replica.models.probation) is None:
            return 0
        unfit = {y for y in set(steps.labels) - {None} if not probation.register.fits(y)}
        rows = [i for i, label in enumerate(steps.labels) if label in unfit] if unfit else []
        places = (column.tolist() for column in partitions_and_offsets(steps.offsets[rows]))
        for row, partition, offset in zip(rows, *places, strict=True):
            error = too_many_classes(steps.labels[row], probation.register.limit)
            letter = dead_letter(PlainRecord(offset, 0), error, self._pipeline.topic, partition)
            self.worker.outbox.put(self._pipeline.dead_letters_topic, partition, [letter])
            self.worker.metrics.count("events_rejected", 1, error.reason)
        return len(rows)

    def on_progress(self) -> None:
        self.advance([])

    def on_rollback(self) -> None:
        for owned in self._assignment:
            with self._assignment.change(owned) as shard:
                shard.models_changed(replaced=True)

    def on_gap(self) -> None:
        self._returned, self._forwarded = self._written, 0

    def mend_output(self, topic: str) -> None:
        if topic == self._pipeline.examples_topic:
            self._follower.check_topic = True
        else:
            super().mend_output(topic)

    async def control(self) -> None:
        """Commands go through the topic, so that every replica obeys them at the same place."""
        follower, replica, now = self._follower, self._replica, time.monotonic()
        overdue = now - self._awaited_since > _OVERDUE_SECONDS
        if overdue or not self._in_flight:
            follower.check_topic |= bool(self._in_flight)
            self._awaited_since = now
        for command in await asyncio.to_thread(follower.commands.all):
            if command.id > max(replica.models.command, self._forwarded):
                record = examples.encode(examples.Obey(command))
                self.worker.outbox.put(self._pipeline.examples_topic, 0, [(None, record)])
                self._forwarded = command.id
        leads = follower.caught_up and self._assignment.get(0) is not None
        due = now - self._checked_at >= self._pipeline.snapshot_seconds
        if follower.caught_up and (
            due or (leads and replica.models.command != self._saved_command)
        ):
            command_id = replica.models.command
            await self._save(leads)
            self._checked_at, self._saved_command = time.monotonic(), command_id
        if leads:
            await self._keep_version()
        else:
            self._pace = None

    async def _save(self, leads: bool) -> None:
        """The worker with shard 0 saves. Another does if nobody with its models has lately."""
        follower, store = self._follower, self._follower.store
        stored = None if leads else await asyncio.to_thread(store.progress, store.series)
        if leads or (stored == self._stored_progress and (stored or 0) < follower.progress):
            stored = follower.progress
            await follower.save()
            await asyncio.to_thread(store.remove_abandoned, stored)
        self._stored_progress = stored

    async def _keep_version(self) -> None:
        history, replica = self._follower.history, self._replica
        if self._pace is None:
            versions = await asyncio.to_thread(history.versions, SHARED)
            serial = versions[-1].serial if versions else -1
            self._pace = Pace(self._pipeline.history.seconds, serial, -math.inf)
        if self._pace.due(serial := replica.models.serial):
            await asyncio.to_thread(
                history.keep, SHARED, 1, time.time(), replica.examples, replica.models.dump()
            )
            self._pace.kept(serial)

    async def finish(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._in_flight and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self._follower.save()  # if that fails, the topic has it all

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
            gauge.add_metric([self._pipeline.name], value)
            yield gauge
        sizes = GaugeMetricFamily(
            "streamboost_shared_model_bytes",
            "Size of a shared model when this worker last read or wrote its snapshot.",
            labels=["pipeline", "model"],
        )
        for name, size in follower.model_bytes.items():
            sizes.add_metric([self._pipeline.name, name], size)
        yield sizes


def _merged_records(owned: OwnedShard) -> int:
    return sum(source.offset for source in owned.shard.inputs.events + owned.shard.inputs.labels)


def _next_timestamp(owned: OwnedShard) -> int:
    inputs = owned.shard.inputs.values()
    return min(source.pending.records[0].timestamp for source in inputs if source.pending.size)
