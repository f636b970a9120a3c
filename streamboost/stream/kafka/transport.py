"""Every override of Faust's private parts. tests/stream/test_transport.py pins them.

Faust spends over 100 µs on each record that it hands to an agent, which is many times the cost of
learning it. So for a pipeline the group only decides who has which partition of the events. Its
records come from a `Fetcher`, in batches. Other topics of the same app work as Faust has them.
"""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Protocol, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import (
    InconsistentGroupProtocolError,
    InvalidSessionTimeoutError,
    KafkaError,
    RequestTimedOutError,
)
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.enums import ProcessingGuarantee
from mode import Service

from streamboost.core.errors import InputError
from streamboost.stream.kafka.client import Client, offsets_of
from streamboost.stream.kafka.cluster import BrokerError
from streamboost.stream.kafka.fetcher import POLL_SECONDS, FetchedBatch, Fetcher, Wanted

_T = TypeVar("_T")
_FAUST_LOG = logging.getLogger("faust.transport")
_SCHEMES = ("kafka", "aiokafka")
_REQUEST_SECONDS = 10.0


class BatchReader(Protocol):
    @property
    def group_protocol(self) -> str | None:
        """What all members of the group must agree on, known once `start` has returned."""

    async def start(self, consumer: "BatchConsumer") -> None:
        """Called before the consumer joins its group."""

    async def stop(self) -> None:
        """Called while offsets can still be committed."""

    async def fail(self, error: Exception) -> None:
        """Called when the broker has refused the consumer for good."""

    def kept_out(self) -> None:
        """Called for as long as the group's members have another `group_protocol`."""


def read_in_batches(app: faust.App, topics: tuple[str, ...], reader: BatchReader) -> None:
    """Have the app's group share out the first of these topics, and leave all to the reader."""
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
    # The app itself holds a topic only weakly.
    app.transport.subscribed.append(shared_out := app.topic(topics[0], acks=False))  # type: ignore[attr-defined]
    app.topics.add(shared_out)


def client_arguments(app: faust.App) -> dict[str, Any]:
    """The app's brokers and credentials, as aiokafka takes them."""
    conf = app.conf
    return {
        "bootstrap_servers": driver.server_list(conf.broker_producer, _Transport.default_port),
        **driver.credentials_to_aiokafka_auth(conf.broker_credentials, conf.ssl_context),
    }


def _assignor(readers: Iterable[BatchReader]) -> type:
    """Round robin spreads the first partitions, which stand for the shards, over the members.

    Kafka admits only members whose assignors have one name. So workers with different numbers of
    shards never run together. Those with a shard for each partition have always used ranges.
    """
    if names := sorted(filter(None, (reader.group_protocol for reader in readers))):
        return type("ShardAssignor", (RoundRobinPartitionAssignor,), {"name": " ".join(names)})
    return RangePartitionAssignor


def _log_abandoned(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiokafka goes on with a commit that has timed out, and nobody waits for its failure."""
    if isinstance(context.get("exception"), KafkaError):
        _FAUST_LOG.info("An abandoned request failed: %r", context["exception"])
    else:
        loop.default_exception_handler(context)


class _Thread(driver.AIOKafkaConsumerThread):
    """Owns the aiokafka consumer, and has an event loop of its own."""

    logger = _FAUST_LOG
    consumer: "BatchConsumer"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        client = super()._create_worker_consumer(transport)
        Client.adopt(client._client, may_create=lambda topic: topic not in transport.readers)
        self.thread_loop.set_exception_handler(_log_abandoned)
        client._isolation_level = "read_committed"
        if self._assignor is not self.app.assignor:
            client._partition_assignment_strategy = [_assignor(set(transport.readers.values()))]
        return client

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        readers = self.consumer.transport.readers
        self._ensure_consumer().pause(
            *(TopicPartition(*tp) for tp in assigned if tp.topic in readers)
        )
        await super().on_partitions_assigned(assigned, generation_id)

    async def keep_membership(self) -> None:
        """Count as a fetch, and raise what has gone wrong in the background.

        aiokafka leaves its group after `max_poll_interval` without a fetch, and returns only after
        the next. A pipeline's own fetches do not count.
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

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._fetchers: dict[BatchReader, Fetcher] = {}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_start(self) -> None:
        for agent in self.app.agents.values():
            shared = self.transport.readers.keys() & getattr(agent.channel, "topics", ())
            if shared:
                raise InputError(
                    f"the agent {agent.name} and a pipeline both read {min(shared)!r}. "
                    "Have it read the predictions, or give the pipeline an app of its own."
                )
        for reader in self._readers:
            await reader.start(self)

    async def on_stop(self) -> None:
        for reader in self._readers:
            await reader.stop()
        for fetcher in self._fetchers.values():
            self._thread.thread_loop.call_soon_threadsafe(fetcher.close)
        await super().on_stop()

    async def seek_to_committed(self) -> Mapping[TP, int]:
        plain = [TopicPartition(*tp) for tp in self.assignment() if not self._batched(tp)]
        return await self._call(self._client.seek_to_committed(*plain)) if plain else {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        if not self._batched(tp):  # or Faust would complain that it gets no records from them
            super().verify_event_path(now, tp)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        if plain := {tp for tp in active_partitions or () if not self._batched(tp)}:
            return await super()._getmany(plain, timeout)
        await asyncio.sleep(POLL_SECONDS)  # to aiokafka, no partitions means all of them
        return {}

    async def fetch(self, reader: BatchReader, wanted: list[Wanted]) -> list[FetchedBatch]:
        if reader not in self._fetchers:
            if not wanted:
                await asyncio.sleep(POLL_SECONDS)
                return []
            self._fetchers[reader] = Fetcher(self._client)
        try:
            return await self._call(self._fetchers[reader].take(wanted))
        except KafkaError as error:
            await self._refused("read from the broker", error)
            return []

    @Service.task
    async def _watch_group(self) -> None:
        """Faust never looks at the group's errors, so a refused worker would wait for ever."""
        async for _ in self.itertimer(1.0, name="group errors"):
            try:
                if self._thread._consumer is not None and self._client._coordinator is not None:
                    await self._call(self._thread.keep_membership())
            except InconsistentGroupProtocolError:
                for reader in self._readers:
                    reader.kept_out()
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
        await asyncio.sleep(POLL_SECONDS)

    @property
    def in_group(self) -> bool:
        """Whether the group has confirmed this member within its session."""
        client = self._thread._consumer
        silence = time.monotonic() - client._client.heartbeat_at if client else math.inf
        return silence < self.app.conf.broker_session_timeout

    def hears(self, reader: BatchReader, tps: Iterable[TP]) -> bool:
        """Whether these partitions' leaders are answering, so that no records means silence."""
        fetcher = self._fetchers.get(reader)
        return fetcher is not None and self.in_group and all(map(fetcher.hears, tps))

    async def count_partitions(self, topics: tuple[str, ...]) -> dict[str, int]:
        """As they are now, and 0 for a topic that does not exist."""

        async def look_up() -> dict[str, int]:
            client = self._client._client
            for topic in topics:
                client.add_topic(topic)
            if not await client.force_metadata_update():
                raise TimeoutError
            return {
                topic: len(client.cluster.partitions_for_topic(topic) or ()) for topic in topics
            }

        return await self._ask(look_up())

    async def first_offsets(self, tps: list[TP]) -> dict[TP, int]:
        return await self._ask(offsets_of(self._client.beginning_offsets, tps))

    async def end_offsets(self, tps: list[TP]) -> dict[TP, int]:
        return await self._ask(offsets_of(self._client.end_offsets, tps))

    async def committed_offsets(self, tps: list[TP]) -> dict[TP, int]:
        """Of those that have one."""
        wanted = [TopicPartition(*tp) for tp in tps]
        found = await self._ask(self._client._coordinator.fetch_committed_offsets(wanted))
        return {TP(*tp): at.offset for tp, at in found.items() if at.offset >= 0}

    async def commit_offsets(self, offsets: Mapping[TP, int], note: str = "") -> None:
        """Also of partitions that the group has not assigned. A failure is raised to the caller."""
        client = self._client
        noted = {TopicPartition(*tp): OffsetAndMetadata(at, note) for tp, at in offsets.items()}
        assignment = client._subscription.subscription.assignment
        await self._ask(client._coordinator.commit_offsets(assignment, noted))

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
        self.subscribed: list[faust.TopicT] = []
