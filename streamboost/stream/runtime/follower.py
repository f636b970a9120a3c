"""Has a replica follow the examples topic, and stores it with that topic's offset."""

import asyncio
import itertools
import logging
import secrets
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from streamboost.core.errors import FormatError
from streamboost.pipeline.definitions import ModelDefinitions, compile_all
from streamboost.pipeline.models import Models
from streamboost.pipeline.parts import restore_part
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.client import new_consumer, offsets_of, stop_client
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.kafka.produce import Message, send
from streamboost.stream.kafka.topics import require_examples_topic
from streamboost.stream.runtime import examples
from streamboost.stream.runtime.control import log_obeyed
from streamboost.stream.runtime.examples import Examples, Obey, Seed, Start
from streamboost.stream.runtime.health import RETRY_SECONDS, Health
from streamboost.stream.runtime.replica import Replica
from streamboost.stream.state.commands import Commands
from streamboost.stream.state.history import SHARED, History, pack_models, unpack_models
from streamboost.stream.state.recovery import StateError, replaced_topic
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_TASK, _SAVING = "read the examples topic", "write the shared models"


class Follower:
    """`on_progress` is called after each batch, and `on_rollback` when the models are replaced."""

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        store: Store,
        health: Health,
        on_progress: Callable[[], None],
        on_rollback: Callable[[], None],
    ) -> None:
        self.replica = Replica(definitions)
        self.offset = self.saved_offset = 0
        self.end: int | None = None
        self.model_bytes: dict[str, int] = {}  # as last read or written here
        self.caught_up = False  # with the end of the topic, once
        self.writer = secrets.randbits(62)  # this process, in the records that it writes
        self.returned = 0  # how many of its steps have come back
        self.history, self.commands = History(store, pipeline.history), Commands(store)
        self._pipeline, self._store, self._health = pipeline, store, health
        self._shared = Store(pipeline, SHARED)
        self._on_progress, self._on_rollback = on_progress, on_rollback
        self._topic_id = ""
        self._warned = False

    def prepare(self, cluster: Cluster) -> None:
        """Restore the replica, and tell all others of models that they do not have yet."""
        pipeline, name, models = self._pipeline, self._pipeline.examples_topic, self.replica.models
        topic = require_examples_topic(pipeline, cluster)
        self._topic_id, news = topic.id, list[examples.Content]()
        if snapshot := self._shared.latest(0):
            position = snapshot.origin.positions[name]
            if position.topic_id != topic.id:
                raise replaced_topic(pipeline, name, "its id has changed")
            self.replica.restore_parts(snapshot.parts)
            self.offset = self.saved_offset = position.offset
            self.model_bytes = snapshot.model_bytes
            models.definitions.note_ignored_files(snapshot.models)
            if joining := [model for model in models if model not in snapshot.models]:
                news.append(Start(joining))
        if seed := self._seed():
            news.insert(0, seed)
        if news:
            send(cluster, [Message(name, b"", examples.encode(record), 0) for record in news])
        compile_all(models)

    def _seed(self) -> Seed | None:
        """What the partitions have learned alone, if that is newer than the shared models."""
        found = (self._store.latest(n, segments=False) for n in self._store.partitions())
        alone = (s for s in found if s and s.models and s.time > self.replica.last_time)
        best = max(alone, key=lambda snapshot: snapshot.scoreboard().events, default=None)
        if best is None and self.replica.seeded:
            return None
        models = Models(self.replica.models.definitions)
        if best:
            restore_part("models", models, best.parts["models"])
            log.info("Sharing starts from what partition %d has learned", best.partition)
        seed = Seed(uuid.uuid4().hex, best.time if best else 0.0)
        self._shared.write(f"seeds/{seed.name}", pack_models(models.dump()))
        return seed

    async def run(self, client_arguments: dict[str, Any]) -> None:
        """Run until cancelled. It reads outside the group, as every worker needs every record."""
        tp = TopicPartition(self._pipeline.examples_topic, 0)
        while True:
            consumer = new_consumer(
                client_id="streamboost", auto_offset_reset="none", **client_arguments
            )
            try:
                await consumer.start()
                consumer.assign([tp])
                consumer.seek(tp, self.offset)
                goal = self.end = (await offsets_of(consumer.end_offsets, [tp]))[tp]
                self._health.report(_TASK, None)
                while True:
                    self.caught_up |= self.offset >= goal
                    self._on_progress()
                    await self._take((await consumer.getmany(tp, timeout_ms=500)).get(tp, []))
                    self.end = consumer.highwater(tp) or self.end
            except OffsetOutOfRangeError:
                raise StateError(
                    f"the topic {tp.topic!r} no longer has offset {self.offset}, where the shared "
                    "models stand. If another worker has got further, a restart takes over its "
                    "snapshot. If not, give the pipeline a new name, and a longer retention."
                ) from None
            except KafkaError as error:
                self._health.report(_TASK, repr(error))
            finally:
                await stop_client(consumer)
            await asyncio.sleep(RETRY_SECONDS)

    async def _take(self, records: Sequence[ConsumerRecord]) -> None:
        replica = self.replica
        decoded = [(record, self._decode(record)) for record in records]
        for are_examples, group in itertools.groupby(
            decoded, lambda pair: isinstance(pair[1], Examples)
        ):
            pairs: list[tuple[ConsumerRecord, Any]] = list(group)
            if are_examples:
                replica.learn(content for _, content in pairs)
                own = (content.written for _, content in pairs if content.writer == self.writer)
                self.returned = max([self.returned, *own])
                replica.last_time, self.offset = (
                    pairs[-1][0].timestamp / 1000,
                    pairs[-1][0].offset + 1,
                )
                continue
            for record, content in pairs:
                await self._follow(content)
                self.offset = record.offset + 1

    def _decode(self, record: ConsumerRecord) -> examples.Content | None:
        try:
            return examples.decode(record.value, self.replica.reader)
        except FormatError as error:
            if not self._warned:
                self._warned = True
                log.warning(
                    "Skipping foreign records in %s, the first at %d: %s",
                    record.topic,
                    record.offset,
                    error,
                )
            return None

    async def _follow(self, record: examples.Content | None) -> None:
        """Following a record twice in a row does no harm, so a snapshot may fall in between."""
        replica, models = self.replica, self.replica.models
        if isinstance(record, Seed) and (not replica.seeded or record.time > replica.last_time):
            data = await self._from_store(self._shared.read, f"seeds/{record.name}")
            restore_part("models", models, unpack_models(data))
            replica.seeded = True
        elif isinstance(record, Start):
            fresh = models.definitions.restore({})
            models.replace({name: fresh[name] for name in record.models if name in fresh})
        elif isinstance(record, Obey) and (command := record.command).id > models.command:
            older = await self._from_store(
                self.commands.older_models, command, SHARED, models.definitions
            )
            if older:
                replaced = SHARED, 1, command.time, replica.examples, models.dump(), True
                await self._from_store(self.history.keep, *replaced)
                self._on_rollback()
            command.apply(models, older)
            log_obeyed("the shared models", command, older)
            if older:
                restored = SHARED, 1, command.just_after, replica.examples, models.dump()
                await self._from_store(self.history.keep, *restored)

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
        """Any worker may: at one offset, all write the same."""
        topic, offset = self._pipeline.examples_topic, self.offset
        if offset > self.saved_offset:
            origin = Origin(topic, 0, 1, {topic: Position(offset, self._topic_id)})
            snapshot = Snapshot(origin, time.time(), self.replica.dump_parts())
            try:
                await asyncio.to_thread(self._shared.save, snapshot)
            except StoreError as error:
                self._health.report(_SAVING, str(error))
                return
            self.saved_offset, self.model_bytes = offset, snapshot.model_bytes
        self._health.report(_SAVING, None)
