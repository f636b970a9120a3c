"""Every override of Faust's private parts. tests/stream/test_transport.py pins them.

Faust spends over 100 µs on each record that it hands to an agent, which is many times the cost of
learning it. So for a pipeline's topics this consumer hands over all that one fetch brought for a
partition number as a single event, a `Fetch`. Other topics of the same app work as Faust has them.

Faust drops queued events around a rebalance, and seeks to committed offsets after it. Neither can
lose or repeat a record here: before each fetch a `BatchReader` says where it stands, and each batch
says where it starts, so a reader ignores a batch that does not continue its own, and gets it again.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import (
    ConsumerStoppedError,
    InvalidSessionTimeoutError,
    KafkaError,
    RequestTimedOutError,
)
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from faust.types.enums import ProcessingGuarantee
from mode import Service

from streamboost.core.errors import InputError
from streamboost.pipeline.events import Record
from streamboost.stream.kafka.client import Client, offsets_of
from streamboost.stream.kafka.cluster import BrokerError
from streamboost.stream.kafka.records import read_unwrapped
from streamboost.stream.kafka.witness import Witness, witness_at

_T = TypeVar("_T")
_FAUST_LOG = logging.getLogger("faust.transport")
_SCHEMES = ("kafka", "aiokafka")
_MAX_RECORDS = 4000
_POLL_SECONDS = 0.1
_HEARD_SECONDS = 1.0  # a leader that is well answers each poll, with records or without
_REQUEST_SECONDS = 10.0


@dataclass
class Batch:
    """What a partition holds from offset `start` up to `stop`. It may be no records at all."""

    tp: TP
    start: int
    stop: int
    records: list[Record]
    end: int | None  # of the partition's committed records, once the broker has said
    resumed: bool = False  # its records follow a break, in which the log may have changed
    expired: int = 0  # offsets that retention deleted before they were read


@dataclass
class Fetch:
    """What one fetch brought for the partitions of one number in a reader's topics."""

    partition: int
    batches: list[Batch]
    taken: asyncio.Event = field(default_factory=asyncio.Event)


class BatchReader(Protocol):
    async def start(self, consumer: "BatchConsumer") -> None:
        """Called before the consumer joins its group."""

    async def stop(self) -> None:
        """Called after the last fetch, while offsets can still be committed."""

    async def fail(self, error: Exception) -> None:
        """Called when the broker has refused the consumer for good."""

    async def positions(self) -> Mapping[TP, int]:
        """The next offset of each partition that it wants records from now."""


def read_in_batches(app: faust.App, topics: tuple[str, ...], reader: BatchReader) -> faust.TopicT:
    """A topic whose events are `Fetch`es. Its agent must set `taken` on each."""
    if not isinstance(app._transport, _Transport):
        if app.conf.broker_consumer[0].scheme not in _SCHEMES:
            raise InputError("a pipeline needs Faust's default driver, with a kafka:// broker")
        if app.conf.processing_guarantee == ProcessingGuarantee.EXACTLY_ONCE:
            raise InputError(
                "a pipeline cannot join an exactly_once app; its snapshots do that job"
            )
        if app._consumer is not None:
            raise InputError("add the pipeline before the Faust app starts or uses its consumer")
        app.transport = _Transport(app.conf.broker_consumer, app)
        if app.conf.broker_producer[0].scheme in _SCHEMES:  # the app cannot start without it
            app.producer_transport = _Transport(app.conf.broker_producer, app)
    readers = app.transport.readers  # type: ignore[attr-defined]
    if shared := readers.keys() & topics:
        raise InputError(f"two pipelines of one Faust app cannot both read {min(shared)!r}")
    readers.update(dict.fromkeys(topics, reader))
    return app.topic(*topics, schema=_Verbatim(), acks=False)


def client_arguments(app: faust.App) -> dict[str, Any]:
    """The app's brokers and credentials, as aiokafka takes them."""
    conf = app.conf
    return {
        "bootstrap_servers": driver.server_list(conf.broker_producer, _Transport.default_port),
        **driver.credentials_to_aiokafka_auth(conf.broker_credentials, conf.ssl_context),
    }


class _Verbatim(faust.Schema):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


def _log_abandoned(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiokafka goes on with a commit that has timed out, and nobody waits for its failure."""
    if isinstance(context.get("exception"), KafkaError):
        _FAUST_LOG.info("An abandoned request failed: %r", context["exception"])
    else:
        loop.default_exception_handler(context)


@dataclass
class _Reading:
    """How the reading of one partition stands since its last seek."""

    stop: int
    end: int | None = None
    answered: float = -math.inf  # when its leader last did, on the wall clock
    metadata_updates: int = 0
    interrupted: bool = True

    def note_answer(self, answered: float, metadata_updates: int) -> None:
        late = abs(answered - self.answered) > 2 * _POLL_SECONDS
        self.interrupted |= late or metadata_updates != self.metadata_updates
        self.answered, self.metadata_updates = answered, metadata_updates


def _answered(state: Any) -> float:
    return (state.timestamp or 0) / 1000


class _Thread(driver.AIOKafkaConsumerThread):
    """Owns the aiokafka consumer. `fetch` runs on this thread's loop."""

    logger = _FAUST_LOG
    consumer: "BatchConsumer"
    _assignment: Any = None
    _readings: dict[TP, _Reading]

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        client = super()._create_worker_consumer(transport)
        Client.adopt(client._client, may_create=lambda topic: topic not in transport.readers)
        self.thread_loop.set_exception_handler(_log_abandoned)
        client._isolation_level = "read_committed"
        # A partition that is held back delays the others' fetches by both of these waits.
        client._fetch_max_wait_ms = int(_POLL_SECONDS * 1000)
        client._consumer_timeout = 0.02
        if self._assignor is not self.app.assignor:
            # Unlike round robin, it keeps partition n of the events and of the labels together.
            client._partition_assignment_strategy = [RangePartitionAssignor]
        return client

    async def fetch(self, plain: set[TP], wanted: Mapping[TP, int]) -> dict[TP, list[Any]]:
        client = self._ensure_consumer()
        if client._closed:
            raise ConsumerStoppedError
        assignment = self._current_assignment()
        wanted = {tp: at for tp, at in wanted.items() if assignment and tp in assignment.tps}
        if not plain and not wanted:  # to aiokafka, no partitions means all of them
            await asyncio.sleep(_POLL_SECONDS / 5)
            return {}
        for tp, start in wanted.items():
            if tp not in self._readings or self._readings[tp].stop != start:
                client.seek(TopicPartition(*tp), start)
                self._readings[tp] = _Reading(start)

        read_unwrapped(client, self.consumer.transport.readers)
        with client._subscription.fetch_context():
            fetched = await client._fetcher.fetched_records(
                plain | wanted.keys(), _POLL_SECONDS, client._max_poll_records or _MAX_RECORDS
            )
        found = {tp: fetched.pop(tp, []) for tp in wanted}
        if self._current_assignment() is not assignment:
            return fetched  # those records came from the new assignment's committed offsets
        batches = []
        for tp, records in found.items():
            state, reading = assignment.state_value(tp), self._readings[tp]
            reading.note_answer(_answered(state), client._client.metadata_updates)
            if state.has_valid_position and (state.position, state.lso) != (
                reading.stop,
                reading.end,
            ):
                reading.stop, reading.end = state.position, state.lso
                batch = Batch(tp, wanted[tp], reading.stop, records, reading.end)
                if records:
                    batch.resumed, reading.interrupted = reading.interrupted, False
                batches.append(batch)
        return fetched | {batch.tp: [batch] for batch in batches}

    def _current_assignment(self) -> Any:
        state = self._ensure_consumer()._subscription
        assignment = None if state.reassignment_in_progress else state.subscription.assignment
        if assignment is not self._assignment:
            self._assignment, self._readings = assignment, {}
        return assignment

    def hears(self, tp: TP) -> bool:
        client = self._ensure_consumer()
        assignment = client._subscription.subscription.assignment
        if not (assignment and (state := assignment.state_value(tp))):
            return False
        # Records that wait to be taken keep aiokafka from asking again.
        return tp in client._fetcher._records or time.time() - _answered(state) < _HEARD_SECONDS

    async def keep_membership(self) -> None:
        """Count as a fetch, and raise what has gone wrong in the background.

        aiokafka leaves its group after `max_poll_interval` without a fetch, and returns only after
        the next. A worker that is spare or waits for an output has nothing to fetch.
        """
        client = self._ensure_consumer()
        with client._subscription.fetch_context():
            pass
        client._coordinator.check_errors()
        if client._fetcher.error_future.done():
            client._fetcher.error_future.result()


class BatchConsumer(driver.Consumer):
    """Faust's aiokafka consumer, with batches for the topics that have a reader."""

    logger = _FAUST_LOG
    _thread: _Thread
    transport: "_Transport"
    _handed: tuple[Fetch, ...] = ()
    _look_ups = 0  # of witnesses, under way

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_start(self) -> None:
        for agent in self.app.agents.values():
            shared = self.transport.readers.keys() & getattr(agent.channel, "topics", ())
            if shared and not isinstance(agent.channel.schema, _Verbatim):
                raise InputError(
                    f"the agent {agent.name} and a pipeline both read {min(shared)!r}. "
                    "Have it read the predictions, or give the pipeline an app of its own."
                )
        for reader in self._readers:
            await reader.start(self)

    async def on_stop(self) -> None:
        for reader in self._readers:
            await reader.stop()
        await super().on_stop()

    async def seek_to_committed(self) -> Mapping[TP, int]:
        plain = [TopicPartition(*tp) for tp in self.assignment() if not self._batched(tp)]
        return await self._call(self._client.seek_to_committed(*plain)) if plain else {}

    def track_message(self, message: Any) -> None:
        if not self._batched(message.tp):  # batches are never acked, so none may wait for that
            super().track_message(message)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        with contextlib.suppress(TimeoutError):  # Faust has dropped a fetch, then
            async with asyncio.timeout(timeout):
                for fetch in self._handed:
                    await fetch.taken.wait()
        wanted: dict[TP, int] = {}
        for reader in self._readers:
            wanted.update(await reader.positions())
        active = set(active_partitions or ()) if self.flow_active else set()
        plain = {tp for tp in active if not self._batched(tp)}
        # Fetching a batch again while it is checked would use up the quota that the check needs.
        wanted = {tp: start for tp, start in wanted.items() if tp in active and not self._look_ups}
        try:
            fetched = await self._call(self._thread.fetch(plain, wanted))
        except KafkaError as error:
            await self._refused("read from the broker", error)
            return {}
        fetches: dict[tuple[BatchReader, int], Fetch] = {}
        for tp in wanted.keys() & fetched.keys():
            (batch,) = fetched.pop(tp)
            await self._explain_gap(batch)
            key = self.transport.readers[tp.topic], tp.partition
            fetches.setdefault(key, Fetch(tp.partition, [])).batches.append(batch)
        self._handed = tuple(fetches.values())
        for fetch in self._handed:
            tp = fetch.batches[0].tp
            self._read_offset.pop(tp, None)  # or Faust would drop a batch that comes again
            fetched[tp] = [fetch]
        return fetched

    async def _explain_gap(self, batch: Batch) -> None:
        """Tell offsets lost to retention from those of compaction and transactions."""
        if (batch.records[0].offset if batch.records else batch.stop) <= batch.start:
            return
        try:
            first = (await self.first_offsets([batch.tp]))[batch.tp]
        except KafkaError:
            first = batch.start
            batch.stop, batch.records = first, []  # ask again
        if first > batch.start:
            # aiokafka has reset its position, perhaps to the end, so start again from `first`.
            batch.stop, batch.records, batch.expired = first, [], first - batch.start

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        if not isinstance(record, Fetch):
            return super()._to_message(tp, record)
        generation = self.app.consumer_generation_id
        value: Any = record
        start = record.batches[0].start
        return ConsumerMessage(
            *tp, start, 0.0, 0, None, None, value, None, 0, 1, tp, generation_id=generation
        )

    @Service.task
    async def _watch_group(self) -> None:
        """Faust never looks at the group's errors, so a refused worker would wait for ever."""
        async for _ in self.itertimer(1.0, name="group errors"):
            try:
                if self._thread._consumer is not None and self._client._coordinator is not None:
                    await self._call(self._thread.keep_membership())
            except KafkaError as error:
                await self._refused(f"join the group {self.app.conf.id!r}", error)

    async def _refused(self, task: str, error: KafkaError) -> None:
        self.log.info("Cannot %s: %r", task, error)
        cause = repr(error)
        if isinstance(error, InvalidSessionTimeoutError):
            cause = (
                f"session_seconds = {self.app.conf.broker_session_timeout:g} (a Faust app's "
                "broker_session_timeout) is outside the broker's group.min.session.timeout.ms and "
                "group.max.session.timeout.ms, which by default allow 6 to 1800 seconds"
            )
        for reader in () if error.retriable else self._readers:
            await reader.fail(BrokerError(f"cannot {task}: {cause}"))
        await asyncio.sleep(_POLL_SECONDS)

    @property
    def in_group(self) -> bool:
        """Whether the group has confirmed this member within its session."""
        client = self._thread._consumer
        silence = time.monotonic() - client._client.heartbeat_at if client else math.inf
        return silence < self.app.conf.broker_session_timeout

    def hears(self, tp: TP) -> bool:
        """Whether a partition's leader is answering, so that no records means silence."""
        fetching = self.flow_active and not self._look_ups
        return fetching and self.in_group and self._thread.hears(tp)

    def missing_topics(self, topics: tuple[str, ...]) -> list[str]:
        known = self._client._client.cluster.topics() if self.in_group else topics
        return [topic for topic in topics if topic not in known]

    async def witness_at(self, tp: TP, offset: int) -> Witness | None:
        self._look_ups += 1
        try:
            return await self._call(witness_at(self._client, tp, offset))
        finally:
            self._look_ups -= 1

    async def first_offsets(self, tps: list[TP]) -> dict[TP, int]:
        return await self._ask(offsets_of(self._client.beginning_offsets, tps))

    async def end_offsets(self, tps: list[TP]) -> dict[TP, int]:
        return await self._ask(offsets_of(self._client.end_offsets, tps))

    async def committed_offset(self, tp: TP) -> int | None:
        return await self._ask(self._client.committed(TopicPartition(*tp)))

    async def commit_offsets(self, offsets: Mapping[TP, int]) -> None:
        """Unlike Faust's commit, a failure is raised to the caller and does not crash the app."""
        await self._ask(self._client.commit({TopicPartition(*t): o for t, o in offsets.items()}))

    @property
    def _client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    @property
    def _readers(self) -> set[BatchReader]:
        return set(self.transport.readers.values())

    def _batched(self, tp: TP) -> bool:
        return tp.topic in self.transport.readers

    async def _ask(self, request: Coroutine[Any, Any, _T]) -> _T:
        try:
            return await asyncio.wait_for(self._call(request), _REQUEST_SECONDS)
        except TimeoutError:
            cause = self._client._client.refusal or "the broker does not answer"
            raise RequestTimedOutError(str(cause)) from None

    async def _call(self, call: Coroutine[Any, Any, _T]) -> _T:
        # Faust's `call_thread` has two slots and cannot be cancelled, so calls to a broker that is
        # away would keep fetches waiting.
        loop = self._thread.thread_loop
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, loop))


class _Producer(driver.Producer):
    """Faust's own, which writes for the app's other agents."""

    logger = _FAUST_LOG

    def _new_producer(self, transactional_id: str | None = None) -> AIOKafkaProducer:
        producer = super()._new_producer(transactional_id)
        Client.adopt(producer.client, may_create=lambda topic: True)
        return producer


class _Transport(driver.Transport):
    Consumer = BatchConsumer
    Producer = _Producer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.readers: dict[str, BatchReader] = {}
