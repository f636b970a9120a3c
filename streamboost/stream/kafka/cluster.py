"""How to reach a Kafka cluster, and the administration of its topics."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

from aiokafka.errors import SaslAuthenticationFailed
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, errors
from kafka.admin import OffsetSpec

from streamboost.core.errors import InputError, StreamboostError
from streamboost.pipeline.settings import Pipeline, Security
from streamboost.stream.kafka.login import FAILURES, first_to_answer
from streamboost.stream.kafka.oauth import BlockingTokenProvider, TokenError
from streamboost.stream.kafka.security import client_arguments

_T = TypeVar("_T")
_TOKENS = "sasl_oauth_token_provider"
_CONNECT_MS = 8_000
_REQUEST_MS = 20_000
# Longer than a request, so that one to a frozen broker is tried again after Kafka has dropped it.
_RETRY_FOR_SECONDS = 30.0
_PAUSE_SECONDS = 1.0
_EMBEDDED_PARTITIONS = 4
_ADDRESS = re.compile(r"(?:kafka://)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


class BrokerError(StreamboostError):
    """The cluster cannot be reached, or refuses a request."""


class RefusedError(BrokerError):
    """The cluster has answered, and would answer the same again."""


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
        """Keyword arguments for any client of kafka-python, with a server that has just answered.

        Such a client can give all its time to one silent server of a list, and reports a refused
        login as a time-out.
        """
        arguments = {
            "bootstrap_servers": self.servers if self.embedded else self._answering_server(),
            "client_id": "streamboost",
            "bootstrap_timeout_ms": _CONNECT_MS,
            "api_version": (2, 3) if self.embedded else None,
            **self.security_arguments,
        }
        if provider := self.security_arguments.get(_TOKENS):
            arguments[_TOKENS] = BlockingTokenProvider(provider)
        return arguments

    def _answering_server(self) -> str:
        security = self.security_arguments
        settings = {"client_id": "streamboost", "request_timeout_ms": _CONNECT_MS, **security}
        try:
            return asyncio.run(first_to_answer(self.servers, settings))
        except TokenError as error:
            raise BrokerError(str(error)) from None
        except FAILURES as error:
            cause = str(error) or type(error).__name__
            advice = "it is running, and that the address and the TLS and SASL settings fit it"
            if isinstance(error, SaslAuthenticationFailed):
                tokens = _TOKENS in security
                advice = "it trusts the token" if tokens else "the SASL user and password are right"
            elif security.get("security_protocol") == "SASL_SSL":
                advice += ". A listener with SASL and no TLS needs tls = false"
            raise BrokerError(
                f"cannot connect to the broker at {self.broker} ({cause}). Check that {advice}."
            ) from None

    def describe(self, name: str) -> Topic | None:
        """The topic, or None if it does not exist."""
        if self.embedded:
            return Topic(_EMBEDDED_PARTITIONS, "")
        return self.administer(f"describe the topic {name!r}", partial(_describe, name=name))

    def offset_range(self, name: str) -> tuple[int, int]:
        """The first offset of a topic's first partition, and the one after its last."""
        tp = TopicPartition(name, 0)

        def look_up(admin: KafkaAdminClient) -> tuple[int, int]:
            specs = OffsetSpec.EARLIEST, OffsetSpec.LATEST
            first, end = (admin.list_partition_offsets({tp: spec})[tp].offset for spec in specs)
            return first, end

        return self.administer(f"look up the offsets of {name!r}", look_up)

    def commit_notes(self, group: str) -> set[str]:
        """The texts that have been committed along with a group's offsets."""
        if self.embedded:
            return set()
        found = self.administer(
            f"describe the group {group!r}", lambda a: a.list_group_offsets(group)
        )
        return {offset.metadata for offset in found[group].values() if offset.metadata}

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
            (result,) = admin.create_topics({name: wanted}, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            reason = result.get("error_message") or error.description
            if error is errors.InvalidReplicationFactorError:
                reason += " If too few brokers are up, start more, or set replication_factor."
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(reason)
            admin.wait_for_topics([name], _REQUEST_MS)
            if (topic := _describe(admin, name)) is None:
                raise errors.UnknownTopicOrPartitionError("not every broker knows of it yet")
            return topic

        settings = " and ".join(f"{key}={value}" for key, value in (configs or {}).items())
        purpose = f"create the topic {name!r}" + (f" with {settings}" if settings else "")
        return self.administer(purpose, create)

    def administer(self, purpose: str, action: Callable[[KafkaAdminClient], _T]) -> _T:
        """What an action gives, which must be safe to repeat."""
        deadline = time.monotonic() + _RETRY_FOR_SECONDS
        while True:
            arguments = self.client_arguments()
            try:
                with KafkaAdminClient(request_timeout_ms=_REQUEST_MS, **arguments) as admin:
                    return action(admin)
            except errors.KafkaError as error:
                if not error.retriable:
                    raise RefusedError(f"cannot {purpose}: {error}") from None
                if time.monotonic() > deadline:
                    raise BrokerError(f"cannot {purpose}: {error}") from None
            time.sleep(_PAUSE_SECONDS)


def _describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    if not (topics := admin.describe_topics([name])):
        raise errors.LeaderNotAvailableError("the reply leaves the topic out")
    (topic,) = topics
    error = errors.for_code(topic["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(error.description)
    if not topic["partitions"]:
        raise errors.LeaderNotAvailableError("the reply lists no partitions")
    # The least, since a partition that is being moved lists its old and its new replicas.
    replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
    return Topic(len(topic["partitions"]), str(topic.get("topic_id") or ""), replicas)
