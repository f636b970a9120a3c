"""How to reach a Kafka cluster, and the administration of its topics."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, errors

from streamboost.core.errors import InputError, StreamboostError
from streamboost.pipeline.settings import Pipeline, Security
from streamboost.stream.kafka.security import client_arguments

_CONNECT_MS = 8_000
_REQUEST_MS = 20_000
_EMBEDDED_PARTITIONS = 4
_ADDRESS = re.compile(r"(?:kafka://)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


class BrokerError(StreamboostError):
    """The cluster cannot be reached, or refuses a request."""


class Topic(NamedTuple):
    partitions: int
    # New each time a topic is created. Empty before Kafka 2.8, and on the embedded broker.
    id: str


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

    def security_arguments(self) -> dict[str, Any]:
        if self.given_security is not None:
            return dict(self.given_security)
        return {} if self.embedded else client_arguments(self.security)

    def client_arguments(self) -> dict[str, Any]:
        """Keyword arguments for any client of kafka-python."""
        return {
            "bootstrap_servers": self.servers,
            "client_id": "streamboost",
            "bootstrap_timeout_ms": _CONNECT_MS,
            "api_version": (2, 3) if self.embedded else None,
            **self.security_arguments(),
        }

    def describe(self, name: str) -> Topic | None:
        """The topic, or None if it does not exist."""
        if self.embedded:
            return Topic(_EMBEDDED_PARTITIONS, "")
        with self._admin(f"describe the topic {name!r}") as admin:
            return _describe(admin, name)

    def ensure_topic(
        self, name: str, partitions: int = 1, configs: Mapping[str, str] | None = None
    ) -> Topic:
        """The topic as it is, created first if it does not exist."""
        if topic := self.describe(name):
            return topic
        with self._admin(f"create the topic {name!r}, which does not exist") as admin:
            try:
                admin.create_topics(
                    {name: {"num_partitions": partitions, "configs": configs or {}}}
                )
            except errors.TopicAlreadyExistsError:
                logging.getLogger(__name__).debug("Another client created %s first", name)
            admin.wait_for_topics([name], _REQUEST_MS)
            return _describe(admin, name) or Topic(partitions, "")

    @contextmanager
    def _admin(self, purpose: str) -> Iterator[KafkaAdminClient]:
        arguments = self.client_arguments()
        with _complaints() as complaints:
            try:
                admin = KafkaAdminClient(request_timeout_ms=_REQUEST_MS, **arguments)
            except errors.KafkaError as error:
                cause = complaints[-1] if complaints else str(error)
                advice = "it is running, and that the address and the TLS and SASL settings fit it"
                # The broker hangs up on a failed login, often before its reason has been read.
                if "sasl_mechanism" in arguments and re.search("Sasl|disconnected", cause):
                    advice = "the SASL user and password are right, and the TLS settings too"
                raise BrokerError(
                    f"cannot connect to the broker at {self.broker} ({cause}). Check that {advice}."
                ) from None
            try:
                yield admin
            except errors.KafkaError as error:
                raise BrokerError(f"cannot {purpose}: {type(error).__name__}") from None
            finally:
                admin.close()


def _describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    (topic,) = admin.describe_topics([name])
    error = errors.for_code(topic["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(name)
    return Topic(len(topic["partitions"]), str(topic.get("topic_id") or ""))


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """Collect why connections fail: kafka-python only logs that, and then raises a time-out."""
    found: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            failures = (arg for arg in record.args if isinstance(arg, Exception))
            found.extend(
                str(arg) for arg in failures if not isinstance(arg, errors.KafkaTimeoutError)
            )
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
