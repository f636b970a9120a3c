"""Has a replica follow the examples topic, and stores it with that topic's offset."""

import asyncio
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from streamboost.core.errors import FormatError
from streamboost.pipeline.definitions import compile_all
from streamboost.pipeline.models import Models
from streamboost.pipeline.parts import StoredPart, restore_part
from streamboost.stream.kafka.client import new_consumer, offsets_of, stop_client
from streamboost.stream.kafka.cluster import BrokerError
from streamboost.stream.kafka.produce import Message, send
from streamboost.stream.runtime.health import RETRY_SECONDS
from streamboost.stream.runtime.learning import examples
from streamboost.stream.runtime.learning.examples import Examples, Obey, Seed, Start
from streamboost.stream.runtime.learning.ledger import LEARNED_WHILE_SHARED
from streamboost.stream.runtime.learning.replica import Replica
from streamboost.stream.runtime.learning.resume import find_resumption
from streamboost.stream.runtime.learning.versions import log_obeyed
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.state.commands import Commands
from streamboost.stream.state.history import SHARED, History, pack_models, unpack_models
from streamboost.stream.state.shared import SharedStore
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.store import StoreError

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_TASK, _SAVING = "read the examples topic", "write the shared models"


class FollowerListener:
    """What a follower tells of, on the event loop."""

    def on_examples(self, records: list[Examples]) -> None:
        """The replica has been given these."""

    def on_progress(self) -> None:
        """After each poll, and when `caught_up` has changed."""

    def on_rollback(self) -> None:
        """The models are being replaced by earlier ones."""

    def on_gap(self) -> None:
        """Some of what has been written may never be read."""


class Follower:
    def __init__(self, worker: Worker, listener: FollowerListener) -> None:
        self.replica = Replica(worker.definitions)
        self.offset = 0
        self.end: int | None = None
        self.model_bytes: dict[str, int] = {}  # as last read or written here
        self.caught_up = False  # it has been at the end of the topic since it was restored
        self.check_topic = False  # set this if the topic may have been deleted
        self.store = SharedStore(worker.pipeline, worker.definitions.names)
        self.history = History(worker.store, worker.pipeline.history)
        self.commands = Commands(worker.store)
        self._worker, self._listener, self._health = worker, listener, worker.health
        self._topic = worker.pipeline.examples_topic
        self._positions: dict[str, Position] = {}
        self._saved_progress = -1
        self._restoring = asyncio.Lock()
        self._warned = False

    @property
    def progress(self) -> int:
        return self.offset + sum(p.offset for n, p in self._positions.items() if n != self._topic)

    def restore(self) -> None:
        """Take the best snapshot, and tell all others of models that it lacks. It blocks."""
        worker, replica = self._worker, self.replica
        snapshot, self._positions, skipped = find_resumption(
            worker.pipeline, worker.cluster, self.store
        )
        worker.metrics.count("offsets_skipped", skipped)
        self.offset = self._positions[self._topic].offset
        if snapshot:
            replica.restore_parts(snapshot.parts)
            worker.definitions.note_ignored_files(snapshot.models)
            self.store.retire_others(snapshot)
        # Before `Start` is sent, so that any worker with these models will read from before it.
        self._write(self._snapshot())
        if replica.joining:
            self._send(Start(sorted(replica.joining)))
        compile_all(replica.models)

    def seed(self) -> None:
        """Hand on what a shard has learned alone, if that is newer than the shared models."""
        store, replica = self._worker.store, self.replica
        found = (store.latest(number, segments=False) for number in store.shards())
        alone = (s for s in found if s and s.models and s.time > replica.last_time)
        if best := max(alone, key=lambda snapshot: snapshot.scoreboard().events, default=None):
            models, seed = Models(replica.models.definitions), Seed(uuid.uuid4().hex, best.time)
            restore_part("models", models, best.parts["models"])
            log.info("Sharing starts from what shard %d has learned", best.partition)
            self.store.write(f"seeds/{seed.name}", pack_models(models.dump()))
            self._send(seed)

    def _send(self, record: examples.Content) -> None:
        send(self._worker.cluster, [Message(self._topic, b"", examples.encode(record), 0)])

    async def run(self, for_ever: bool = True) -> None:
        """Until cancelled, or else caught up. It reads outside the group, as each needs it all."""
        out_of_range = False
        while for_ever or not self.caught_up:
            try:
                if out_of_range or (self.check_topic and not await self._has_same_topic()):
                    await self._restore_again()
                out_of_range = self.check_topic = False
                await self._read(for_ever)
            except OffsetOutOfRangeError:
                out_of_range = True
            except (KafkaError, BrokerError, StoreError) as error:
                self._health.report(
                    _TASK, repr(error) if isinstance(error, KafkaError) else str(error)
                )
                self.check_topic = True
                await asyncio.sleep(RETRY_SECONDS)

    async def _read(self, for_ever: bool) -> None:
        tp, arguments = TopicPartition(self._topic, 0), self._worker.client_arguments
        consumer = new_consumer(client_id="streamboost", auto_offset_reset="none", **arguments)
        try:
            await consumer.start()
            consumer.assign([tp])
            consumer.seek(tp, self.offset)
            goal = self.end = (await offsets_of(consumer.end_offsets, [tp]))[tp]
            self._health.report(_TASK, None)
            while not self.check_topic:
                self.caught_up |= self.offset >= goal
                self._listener.on_progress()
                if self.caught_up and not for_ever:
                    return
                await self._take((await consumer.getmany(tp, timeout_ms=500)).get(tp, []))
                self.end = consumer.highwater(tp) or self.end
        finally:
            await stop_client(consumer)

    async def _has_same_topic(self) -> bool:
        topic = await asyncio.to_thread(self._worker.cluster.describe, self._topic)
        return topic is not None and topic.id == self._positions[self._topic].topic_id

    async def _restore_again(self) -> None:
        """From the store, where whichever replica has got furthest leaves its state for all."""
        self.caught_up = False
        self._listener.on_progress()
        await self.save()
        async with self._restoring:
            await asyncio.to_thread(self.restore)
        self._listener.on_gap()

    async def _take(self, records: Sequence[ConsumerRecord]) -> None:
        decoded = [(record, self._decode(record)) for record in records]
        for are_examples, group in itertools.groupby(
            decoded, lambda pair: isinstance(pair[1], Examples)
        ):
            pairs: list[tuple[ConsumerRecord, Any]] = list(group)
            if are_examples:
                self.replica.learn(contents := [content for _, content in pairs])
                last = pairs[-1][0]
                self.replica.last_time, self.offset = last.timestamp / 1000, last.offset + 1
                self._listener.on_examples(contents)
                continue
            for record, content in pairs:
                await self._follow(content)
                self.offset = record.offset + 1
                if isinstance(content, Seed):  # it stands for all that was learned before
                    await self.save()

    def _decode(self, record: ConsumerRecord) -> examples.Content | None:
        try:
            return examples.decode(record.value, self.replica.reader)
        except FormatError as error:
            if not self._warned:
                self._warned = True
                log.warning(
                    "Skipping foreign records in %s, the first at %d: %s",
                    *(record.topic, record.offset, error),
                )
            return None

    async def _follow(self, record: examples.Content | None) -> None:
        """Following a record twice in a row does no harm, so a snapshot may fall in between."""
        replica, models = self.replica, self.replica.models
        if isinstance(record, Seed) and record.time >= replica.last_time:
            if data := await self._from_store(self._read_seed, record.name):
                serial = models.serial
                restore_part("models", models, unpack_models(data))
                models.serial = max(models.serial, serial + 1)
                replica.joining.clear()
        elif isinstance(record, Start):
            replica.start(record.models)
        elif isinstance(record, Obey) and (command := record.command).id > models.command:
            older = await self._from_store(
                self.commands.older_models, command, SHARED, models.definitions
            )
            if older:
                replaced = SHARED, 1, command.time, replica.examples, models.dump(), True
                await self._from_store(self.history.keep, *replaced)
            command.apply(models, older)
            log_obeyed("the shared models", command, older)
            if older:
                self._listener.on_rollback()
                restored = SHARED, 1, command.just_after, replica.examples, models.dump()
                await self._from_store(self.history.keep, *restored)

    def _read_seed(self, name: str) -> bytes | None:
        try:
            return self.store.read(f"seeds/{name}")
        except FileNotFoundError as error:
            log.warning("The shared models go on without what they once started from: %s", error)
            return None

    async def _from_store(self, action: Callable[..., _T], *arguments: Any) -> _T:
        """Every replica must do the same at each record, so this waits for the store."""
        while True:
            try:
                result = await asyncio.to_thread(action, *arguments)
            except StoreError as error:
                self._health.report(_TASK, str(error))
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._health.report(_TASK, None)
                return result

    async def save(self) -> None:
        """Any worker may: at one offset, all with the same models write the same."""
        async with self._restoring:
            try:
                if self.progress > self._saved_progress:
                    await asyncio.to_thread(self._write, self._snapshot())
            except StoreError as error:
                self._health.report(_SAVING, str(error))
            else:
                self._health.report(_SAVING, None)

    def _snapshot(self) -> Snapshot:
        position = Position(self.offset, self._positions[self._topic].topic_id)
        origin = Origin(
            self._topic, self.store.series, 1, self._positions | {self._topic: position}
        )
        return Snapshot(origin, time.time(), self.replica.dump_parts())

    def _write(self, snapshot: Snapshot) -> None:
        try:
            self.store.save(snapshot)
        except StoreError:  # a worker that is further on prunes a file that is being written
            if (self.store.progress(self.store.series) or 0) <= snapshot.progress:
                raise
        self._saved_progress, self.model_bytes = snapshot.progress, snapshot.model_bytes


def last_shared_models(worker: Worker) -> dict[str, StoredPart]:
    """The parts that hold them, once they have learned the whole topic. It blocks."""
    follower = Follower(worker, FollowerListener())
    follower.restore()
    asyncio.run(follower.run(for_ever=False))
    parts = {name: part.dump() for name, part in follower.replica.models.parts.items()}
    return parts | {LEARNED_WHILE_SHARED: follower.replica.ledger.dump()}
