"""aiokafka's connections, changed so that a silent broker holds up nothing but its own partitions.

As it comes, aiokafka waits out its request time-out on a broker that has frozen, with one lock on
all new connections, and lets the broker create any topic that it asks about. Shorter time-outs
would fail on slow links and in long rebalances. So a request that any broker can answer goes to the
next one too when the first is slow, and any other is given up once the cluster has dropped its
broker. tests/stream/test_transport.py pins the private parts that this overrides.
"""

import asyncio
import logging
import math
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.client import ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    LeaderNotAvailableError,
    NodeNotReadyError,
)
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.group import HeartbeatRequest, SyncGroupRequest
from aiokafka.protocol.metadata import MetadataRequest

from streamboost.stream.kafka.login import FAILURES, REFUSALS, log_in

log = logging.getLogger("aiokafka")

_T = TypeVar("_T")
_PATIENCE_SECONDS = 1.0
_ANY_BROKER_SECONDS = 15.0
_CONNECTION_SETTINGS = (
    "client_id",
    "request_timeout_ms",
    "ssl_context",
    "security_protocol",
    "sasl_mechanism",
    "sasl_plain_username",
    "sasl_plain_password",
    "sasl_kerberos_service_name",
    "sasl_kerberos_domain_name",
    "sasl_oauth_token_provider",
)


def new_producer(**arguments: Any) -> AIOKafkaProducer:
    producer = AIOKafkaProducer(**arguments)
    Client.adopt(producer.client)
    return producer


def new_consumer(*topics: str, **arguments: Any) -> AIOKafkaConsumer:
    consumer = AIOKafkaConsumer(*topics, **arguments)
    Client.adopt(consumer._client)
    return consumer


async def stop_client(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """Left to itself, a client would wait for a broker that is away."""
    await asyncio.wait([asyncio.ensure_future(client.stop())], timeout=2)


async def offsets_of(
    look_up: Callable[[list[TopicPartition]], Awaitable[dict[Any, int]]], tps: Iterable[Any]
) -> dict[Any, int]:
    """What `beginning_offsets` or `end_offsets` gives, which leaves out what a reply does."""
    wanted = [TopicPartition(*tp) for tp in tps]
    offsets = await look_up(wanted)
    if missing := [tp for tp in wanted if tp not in offsets]:
        raise LeaderNotAvailableError(f"the broker gave no offset for {missing}")
    return offsets


class Client(AIOKafkaClient):
    heartbeat_at = -math.inf  # when the group last counted it in, on the monotonic clock
    refusal: Exception | None = None  # of its last login
    _throttled = False
    _may_create: Callable[[str], bool]
    _connecting: defaultdict[tuple[int, int], asyncio.Lock]

    @classmethod
    def adopt(
        cls, plain: AIOKafkaClient, may_create: Callable[[str], bool] = lambda topic: False
    ) -> "Client":
        """Change a client that has not started. aiokafka has no way to pass one in."""
        plain.__class__ = cls
        client = cast(Client, plain)
        client._may_create, client._connecting = may_create, defaultdict(asyncio.Lock)
        return client

    async def bootstrap(self) -> None:
        self.cluster.update_metadata(await self._ask_any_broker(MetadataRequest([])))
        if self._sync_task is None:  # type: ignore[has-type]
            self._sync_task = asyncio.create_task(self._md_synchronizer())

    async def send(
        self, node_id: int, request: Any, *, group: int = ConnectionGroup.DEFAULT
    ) -> Any:
        if isinstance(request, FindCoordinatorRequest):
            return await self._ask_any_broker(request)
        response = await self._while_listed(node_id, super().send(node_id, request, group=group))
        if isinstance(request, HeartbeatRequest | SyncGroupRequest) and not response.error_code:
            self.heartbeat_at = time.monotonic()
        if not self._throttled and getattr(response, "throttle_time_ms", 0) > 0:
            self._throttled = True
            logging.getLogger(__name__).warning(
                "Broker %s is slowing this client down, as it is over a quota", node_id
            )
        return response

    async def ready(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT) -> bool:
        try:
            await self._while_listed(node_id, self._get_conn(node_id, group=group))
        except FAILURES as error:
            log.error("Cannot connect to broker %s: %r", node_id, error)
            self.force_metadata_update()
            return False
        return True

    async def _metadata_update(self, cluster_metadata: Any, topics: Iterable[str] | None) -> bool:
        names = list(topics or ())
        known = cluster_metadata.topics()
        try:
            if new := [name for name in names if name not in known and self._may_create(name)]:
                await self._ask_any_broker(MetadataRequest(new, allow_auto_topic_creation=True))
            request = MetadataRequest(names or None, allow_auto_topic_creation=False)
            cluster_metadata.update_metadata(await self._ask_any_broker(request))
        except KafkaError as error:
            log.error("Cannot update metadata: %r", error)
            await asyncio.sleep(self._retry_backoff)
            return False
        return True

    async def _while_listed(self, node_id: int, work: Awaitable[_T]) -> _T:
        """Wait for a broker as long as the others count it in the cluster."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=_PATIENCE_SECONDS))[0]:
                if self.cluster.broker_metadata(node_id) is None:
                    for (node, _), connection in list(self._conns.items()):
                        if node == node_id:
                            connection.close(CloseReason.CONNECTION_TIMEOUT)
                    raise NodeNotReadyError(f"broker {node_id} has left the cluster")
                self.force_metadata_update()
            return task.result()
        finally:
            _abandon(task)

    async def _ask_any_broker(self, request: Any) -> Any:
        """The first answer. The bootstrap list comes last, in case all known brokers have gone."""
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        random.shuffle(nodes)
        untried = [partial(self._ask_node, node) for node in nodes]
        untried += [partial(self._ask_address, host, port) for host, port, _ in self.hosts]
        pending: set[asyncio.Future[Any]] = set()
        failure: BaseException | None = None
        try:
            while untried or pending:
                if untried:
                    asked = asyncio.wait_for(untried.pop(0)(request), _ANY_BROKER_SECONDS)
                    pending.add(asyncio.ensure_future(asked))
                done, _ = await asyncio.wait(
                    pending, timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    if not isinstance(failure := task.exception(), FAILURES):
                        return task.result()
                    pending.remove(task)
        finally:
            for task in pending:
                _abandon(task)
        raise _NoBrokerError(f"no broker answers: {self.refusal or failure!r}")

    async def _ask_node(self, node_id: int, request: Any) -> Any:
        return _whole(await (await self._get_conn(node_id)).send(request))

    async def _ask_address(self, host: str, port: int, request: Any) -> Any:
        connection = await self._connect(host, port)
        try:
            return _whole(await connection.send(request))
        finally:
            connection.close()

    async def _get_conn(
        self, node_id: int, *, group: int = ConnectionGroup.DEFAULT
    ) -> AIOKafkaConnection:
        key = node_id, group
        async with self._connecting[key]:
            if key not in self._conns or not self._conns[key].connected():
                if (broker := self.cluster.broker_metadata(node_id)) is None:
                    raise NodeNotReadyError(f"broker {node_id} is not in the cluster")
                self._conns[key] = await self._connect(
                    broker.host, broker.port, on_close=self._on_connection_closed
                )
            return self._conns[key]

    async def _connect(self, host: str, port: int, **options: Any) -> AIOKafkaConnection:
        options |= {name: getattr(self, f"_{name}") for name in _CONNECTION_SETTINGS}
        try:
            connection = await log_in(
                host, port, max_idle_ms=self._connections_max_idle_ms, **options
            )
        except REFUSALS as error:
            self.refusal = error
            raise
        self.refusal = None
        return connection


class _NoBrokerError(KafkaConnectionError):
    retriable = True


def _whole(response: Any) -> Any:
    """A broker that is starting may answer before it knows the cluster."""
    if getattr(response, "brokers", None) == []:
        raise _NoBrokerError("the reply lists no brokers")
    return response


def _abandon(task: "asyncio.Future[Any]") -> None:
    """Cancel a task, and keep asyncio from logging how it ends."""
    task.cancel()
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
