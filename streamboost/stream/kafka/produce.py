"""Sends records to topics, at a pace if asked."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from kafka import KafkaProducer, errors

from streamboost.stream.kafka.cluster import BrokerError, Cluster

_T = TypeVar("_T")
_DELIVERY_MS = 30_000
# kafka-python buffers without limit, so wait for the broker after this many bytes.
_MAX_UNSENT_BYTES = 2_000_000
_CLOSE_SECONDS = 2


class Message(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    partition: int | None = None  # by default the key decides
    timestamp: int | None = None  # in milliseconds; by default now


def paced(records: Iterable[_T], rate: float) -> Iterator[_T]:
    """At most `rate` records a second. After a stall it catches up by one second at most."""
    due = time.monotonic()
    for record in records:
        now = time.monotonic()
        if due > now:
            time.sleep(due - now)
        due = max(due, now - 1) + 1 / rate
        yield record


def send(
    cluster: Cluster, messages: Iterable[Message], on_sent: Callable[[Message], None] | None = None
) -> None:
    """Returns when the broker has acknowledged every message, in order within each partition.

    If `messages` fails, those before the failure are still delivered.
    """
    failures: list[BaseException] = []
    try:
        producer = KafkaProducer(
            linger_ms=5,
            batch_size=128 * 1024,
            max_block_ms=_DELIVERY_MS,
            delivery_timeout_ms=_DELIVERY_MS,
            request_timeout_ms=_DELIVERY_MS // 3,
            **cluster.client_arguments(),
        )
        try:
            _send_all(producer, messages, on_sent, failures)
        finally:
            producer.close(_CLOSE_SECONDS)
    except errors.KafkaError as error:
        failures.append(error)
    if failures:
        raise BrokerError(f"the broker at {cluster.broker} did not take an event: {failures[0]}")


def _send_all(
    producer: KafkaProducer,
    messages: Iterable[Message],
    on_sent: Callable[[Message], None] | None,
    failures: list[BaseException],
) -> None:
    unsent = 0
    try:
        for message in messages:
            topic, key, value, partition, timestamp = message
            sending = producer.send(topic, value, key, partition=partition, timestamp_ms=timestamp)
            sending.add_errback(failures.append)
            unsent += len(value)
            if unsent > _MAX_UNSENT_BYTES:
                producer.flush()
                unsent = 0
            if failures:
                return
            if on_sent:
                on_sent(message)
    except Exception:
        producer.flush()
        raise
    producer.flush()
