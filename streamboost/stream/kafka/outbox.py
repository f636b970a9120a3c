"""Output records on their way to the broker: in order, and at least once."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer, errors

from streamboost.pipeline.outputs import Message
from streamboost.stream.kafka.client import new_producer, stop_client
from streamboost.stream.kafka.records import fill_batch

log = logging.getLogger(__name__)

_BATCH_BYTES = 256 * 1024
_FULL_AT = 20_000  # messages
_RETRY_SECONDS = 1.0
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
# What a compacted topic says to a record without a key. aiokafka has no name for INVALID_RECORD.
_INVALID = (errors.CorruptRecordException, errors.UnknownError)


class _Parcel(NamedTuple):
    topic: str
    partition: int  # the input's, which keeps each key's messages together and in order
    size: int
    unsent: list[Message]


class Outbox:
    """Takes messages without waiting, so that a batch is never interrupted half way.

    `report` is told how each attempt to send has ended: why it failed, or None. `on_drop` is called
    for each message that its topic refuses even when it is cut down, and that is given up.
    """

    def __init__(
        self,
        client_arguments: dict[str, Any],
        report: Callable[[str | None], None],
        on_drop: Callable[[], None],
    ) -> None:
        self._arguments, self._report, self._on_drop = client_arguments, report, on_drop
        self._parcels: deque[_Parcel] = deque()
        self._accepted = self._delivered = 0
        self._arrival = asyncio.Event()
        self._progress = asyncio.Condition()
        # Learned from refusals, since reading a topic's limit takes a right of its own.
        self._batch_bytes: dict[str, int] = {}
        self._warned: set[tuple[str, str]] = set()

    @property
    def full(self) -> bool:
        return self._accepted - self._delivered >= _FULL_AT

    def put(self, topic: str | None, partition: int, messages: list[Message]) -> None:
        if topic and messages:
            self._parcels.append(_Parcel(topic, partition, len(messages), list(messages)))
            self._accepted += len(messages)
            self._arrival.set()

    async def flush(self) -> None:
        """Wait until the broker has every message that was put before this call."""
        goal = self._accepted
        async with self._progress:
            await self._progress.wait_for(lambda: self._delivered >= goal)

    async def room(self) -> None:
        async with self._progress:
            await self._progress.wait_for(lambda: not self.full)

    async def deliver(self, mend: Callable[[str], Awaitable[None]]) -> None:
        """Run until cancelled. After a failure, `mend` gets its topics, and all is sent again."""
        while True:
            await self._arrival.wait()
            producer = new_producer(
                client_id="streamboost",
                acks="all",
                request_timeout_ms=15_000,
                **self._arguments,
            )
            try:
                await producer.start()
                while True:
                    await self._send_waiting(producer)
                    await self._arrival.wait()
            except errors.KafkaError as error:
                topics = sorted({parcel.topic for parcel in self._parcels if parcel.unsent})
                self._report(f"{', '.join(topics)}: {error!r}")
            finally:
                await stop_client(producer)  # whatever it still holds is in the parcels too
            for topic in topics:
                await mend(topic)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _send_waiting(self, producer: AIOKafkaProducer) -> None:
        count = len(self._parcels)
        routes: dict[tuple[str, int], list[_Parcel]] = {}
        for parcel in self._parcels:
            if parcel.unsent:
                routes.setdefault((parcel.topic, parcel.partition), []).append(parcel)
        sends = (self._send(producer, *route, parcels) for route, parcels in routes.items())
        for result in await asyncio.gather(*sends, return_exceptions=True):
            if result is not None:
                raise result
        for _ in range(count):
            self._delivered += self._parcels.popleft().size
        if not self._parcels:
            self._arrival.clear()
        self._report(None)
        async with self._progress:
            self._progress.notify_all()

    async def _send(
        self, producer: AIOKafkaProducer, topic: str, partition: int, parcels: list[_Parcel]
    ) -> None:
        partition %= len(await producer.partitions_for(topic))
        messages = list(chain.from_iterable(parcel.unsent for parcel in parcels))
        start = 0
        try:
            while start < len(messages):
                # Filling record batches directly spares a coroutine and a future for each message.
                batch = fill_batch(messages[start:], self._batch_bytes.get(topic, _BATCH_BYTES))
                stop = start + batch.record_count()
                try:
                    await (await producer.send_batch(batch, topic, partition=partition))
                    start = stop
                except _TOO_LARGE:
                    if stop - start > 1:
                        self._batch_bytes[topic] = batch.size() // 2
                    elif not self._cut_down(topic, messages, start):
                        self._warn(topic, "is too large even when cut down, and is dropped")
                        self._on_drop()
                        start = stop
                except _INVALID:
                    if all(key is not None for key, _ in messages[start:stop]):
                        raise
                    self._warn(topic, "is refused without a key, and gets its partition and offset")
                    messages[start:] = map(_keyed, messages[start:])
        finally:  # so that what has arrived is not sent again while the rest keeps failing
            for parcel in parcels:
                sent = min(start, len(parcel.unsent))
                del parcel.unsent[:sent]
                start -= sent

    def _cut_down(self, topic: str, messages: list[Message], index: int) -> bool:
        """Leave out a dead letter's quotation, or else a long key. Returns whether it could."""
        key, value = messages[index]
        fields = msgspec.json.decode(value)
        if fields.pop("value", None) or fields.pop("value_base64", None):
            messages[index] = key, msgspec.json.encode(fields | {"truncated": True})
        elif len(key or b"") > len(_place(value)):
            messages[index] = _place(value), value
        else:
            return False
        self._warn(topic, "is too large, and is cut down")
        return True

    def _warn(self, topic: str, outcome: str) -> None:
        if (topic, outcome) not in self._warned:
            self._warned.add((topic, outcome))
            log.warning("A record for %s %s. See the topic's settings.", topic, outcome)


def _place(value: bytes) -> bytes:
    """A key that names the input record which an output is about."""
    return "{partition}:{offset}".format_map(msgspec.json.decode(value)).encode()


def _keyed(message: Message) -> Message:
    key, value = message
    return _place(value) if key is None else key, value
