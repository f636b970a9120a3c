"""How to reach a Kafka cluster, and the administration of its topics."""

import logging
import queue
import random
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

from kafka import KafkaAdminClient, KafkaProducer, errors

from streamboost.core.errors import InputError, StreamboostError
from streamboost.pipeline.settings import Pipeline, Security
from streamboost.stream.kafka.oauth import BlockingTokenProvider
from streamboost.stream.kafka.security import client_arguments

_T = TypeVar("_T")
_TOKENS = "sasl_oauth_token_provider"
_PATIENCE_SECONDS = 1.0
_SPARE_ATTEMPTS = 2
_CONNECT_MS = 8_000
_REQUEST_MS = 20_000
# A client's last try may just run out of time, whatever made the earlier ones fail.
_TIME_OUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_EMBEDDED_PARTITIONS = 4
_ADDRESS = re.compile(r"(?:kafka://)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


class BrokerError(StreamboostError):
    """The cluster cannot be reached, or refuses a request."""


class Topic(NamedTuple):
    partitions: int
    # New each time a topic is created. Empty before Kafka 2.8, and on the embedded broker.
    id: str
    replicas: int = 1


@dataclass(frozen=True)
class Cluster:
    """A cluster at `broker`, which is HOST:PORT or several with commas between them.

    What `security` leaves out comes from the environment. `given_security` replaces both with
    ready client arguments. `embedded` stands for librdkafka's mock cluster, which takes no
    credentials and no administration: each topic appears on first use.
    """

    broker: str
    security: Security = field(default_factory=Security)
    embedded: bool = False
    given_security: Mapping[str, Any] | None = field(default=None, repr=False)
    _answered: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        return cls(pipeline.broker, pipeline.security)

    @property
    def servers(self) -> list[str]:
        matches = [_ADDRESS.fullmatch(part.strip()) for part in self.broker.split(",")]
        servers = [f"{m[1]}:{m[2] or 9092}" for m in matches if m and int(m[2] or 0) < 65536]
        if len(servers) < len(matches):
            # The value is not shown, since a URL may hold a password.
            raise InputError("broker must be HOST:PORT, or several with commas between them")
        return servers

    @cached_property
    def security_arguments(self) -> Mapping[str, Any]:
        """As aiokafka takes them."""
        if self.given_security is not None:
            return self.given_security
        return {} if self.embedded else client_arguments(self.security)

    def client_arguments(self) -> dict[str, Any]:
        """Keyword arguments for any client of kafka-python.

        Such a client gives all its time to one server of the list, so it gets the one that has last
        answered `describe` or `ensure_topic`.
        """
        arguments = {
            "bootstrap_servers": self._answered[:] or self.servers,
            "client_id": "streamboost",
            "bootstrap_timeout_ms": _CONNECT_MS,
            "api_version": (2, 3) if self.embedded else None,
            **self.security_arguments,
        }
        if provider := self.security_arguments.get(_TOKENS):
            arguments[_TOKENS] = BlockingTokenProvider(provider)
        return arguments

    def describe(self, name: str) -> Topic | None:
        """The topic, or None if it does not exist."""
        if self.embedded:
            return Topic(_EMBEDDED_PARTITIONS, "")
        return self.administer(f"describe the topic {name!r}", partial(_describe, name=name))

    def ensure_topic(
        self,
        name: str,
        partitions: int = 1,
        configs: Mapping[str, str] | None = None,
        replicas: int | None = None,
    ) -> Topic:
        """The topic as it is, created first if it does not exist. No `replicas` is the default."""
        if self.embedded:
            with closing(KafkaProducer(**self.client_arguments())) as producer:
                producer.partitions_for(name)
        if topic := self.describe(name):
            return topic
        wanted = {
            "num_partitions": partitions,
            "replication_factor": replicas or -1,
            "configs": configs or {},
        }

        def create(admin: KafkaAdminClient) -> Topic:
            try:
                admin.create_topics({name: wanted})
            except errors.TopicAlreadyExistsError:
                logging.getLogger(__name__).debug("Another client created %s first", name)
            except errors.InvalidReplicationFactorError:
                raise BrokerError(
                    f"cannot create the topic {name!r}: too few brokers are up for its replicas "
                    f"({replicas or 'the default number'}). Start more, or set replication_factor."
                ) from None
            admin.wait_for_topics([name], _REQUEST_MS)
            return _describe(admin, name) or Topic(partitions, "", replicas or 1)

        return self.administer(f"create the topic {name!r}, which does not exist", create)

    def administer(self, purpose: str, action: Callable[[KafkaAdminClient], _T]) -> _T:
        """What an action gives, which must be safe to repeat.

        A client may pick a broker that never answers. So while there is no answer, a new client
        tries every second, from the next server of the list. By chance all may pick the same frozen
        broker. Kafka has dropped it by the time a request times out, so each then tries once more.
        """
        arguments = self.client_arguments()
        if _TOKENS in arguments:
            arguments[_TOKENS].token()  # or its failure would pass for the broker's
        servers = random.sample(self.servers, len(self.servers))
        servers.sort(key=lambda server: server not in self._answered)
        servers += (servers * _SPARE_ATTEMPTS)[:_SPARE_ATTEMPTS]
        ends: queue.Queue[tuple[str, Any]] = queue.Queue()

        def attempt(server: str) -> None:
            try:
                ends.put((server, _attempt(arguments | {"bootstrap_servers": server}, action)))
            except Exception as error:
                ends.put((server, error))

        failures: list[Exception] = []
        untried, second_chances = servers[:], len(servers)
        with _complaints() as complaints:
            while len(failures) < len(servers):
                if untried:
                    threading.Thread(target=attempt, args=(untried.pop(0),), daemon=True).start()
                with suppress(queue.Empty):
                    server, end = ends.get(timeout=_PATIENCE_SECONDS)
                    if not isinstance(end, Exception):
                        self._answered[:] = [server]
                        return end
                    if not isinstance(end, _ConnectError | errors.KafkaError):
                        raise end
                    if isinstance(end, errors.RequestTimedOutError) and second_chances:
                        second_chances -= 1
                        untried.append(server)
                        continue
                    failures.append(end)
                    if isinstance(end, errors.KafkaError) and not end.retriable:
                        break
        if refusals := [error for error in failures if not isinstance(error, _ConnectError)]:
            raise BrokerError(f"cannot {purpose}: {type(refusals[-1]).__name__}")
        cause = complaints[-1] if complaints else str(failures[-1])
        advice = "it is running, and that the address and the TLS and SASL settings fit it"
        # The broker hangs up on a failed login, often before its reason has been read.
        if "sasl_mechanism" in arguments and re.search("Sasl|disconnected", cause):
            login = (
                "it trusts the token"
                if _TOKENS in arguments
                else "the SASL user and password are right"
            )
            advice = f"{login}, and that the TLS settings fit it"
        raise BrokerError(
            f"cannot connect to the broker at {self.broker} ({cause}). Check that {advice}."
        )


class _ConnectError(Exception):
    pass


def _attempt(arguments: dict[str, Any], action: Callable[[KafkaAdminClient], _T]) -> _T:
    try:
        admin = KafkaAdminClient(request_timeout_ms=_REQUEST_MS, **arguments)
    except errors.KafkaError as error:
        raise _ConnectError(error) from None
    with admin:
        return action(admin)


def _describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    (topic,) = admin.describe_topics([name])
    error = errors.for_code(topic["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(name)
    # The least, since a partition that is being moved lists its old and its new replicas.
    replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
    return Topic(len(topic["partitions"]), str(topic.get("topic_id") or ""), replicas)


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """Collect why connections fail: kafka-python only logs that, and then raises a time-out."""
    found: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            failures = (arg for arg in record.args if isinstance(arg, Exception))
            found.extend(str(arg) for arg in failures if not isinstance(arg, _TIME_OUTS))
        return False

    logger = logging.getLogger("kafka.net.manager")
    level = logger.level
    logger.addFilter(keep)
    logger.setLevel(logging.WARNING)  # a worker mutes the clients' logs
    try:
        yield found
    finally:
        logger.setLevel(level)
        logger.removeFilter(keep)
