"""Output records on their way to the broker: in order, at least once, and never given up."""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streamboost.pipeline.outputs import Message
from streamboost.stream.kafka.transport import stop_client

_BATCH_BYTES = 256 * 1024
_FULL_AT = 20_000  # messages
_RETRY_SECONDS = 1.0


class _Parcel(NamedTuple):
    topic: str
    partition: int  # the input's, which keeps each key's messages together and in order
    size: int
    unsent: list[Message]


class Outbox:
    """Takes messages without waiting, so that a batch is never interrupted half way.

    `report` is told how each attempt to send has ended: why it failed, or None.
    """

    def __init__(
        self, client_arguments: dict[str, Any], report: Callable[[str | None], None]
    ) -> None:
        self._arguments = client_arguments
        self._report = report
        self._parcels: deque[_Parcel] = deque()
        self._accepted = self._delivered = 0
        self._arrival = asyncio.Event()
        self._progress = asyncio.Condition()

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

    async def deliver(self) -> None:
        """Run until cancelled. After a failure, a new producer sends the same parcels again."""
        while True:
            await self._arrival.wait()
            producer = AIOKafkaProducer(
                client_id="streamboost",
                acks="all",
                max_batch_size=_BATCH_BYTES,
                request_timeout_ms=15_000,
                **self._arguments,
            )
            try:
                await producer.start()
                while True:
                    await self._send_waiting(producer)
                    await self._arrival.wait()
            except KafkaError as error:
                topics = sorted({parcel.topic for parcel in self._parcels if parcel.unsent})
                self._report(f"{', '.join(topics)}: {error!r}")
            finally:
                await stop_client(producer)  # whatever it still holds is in the parcels too
            await asyncio.sleep(_RETRY_SECONDS)

    async def _send_waiting(self, producer: AIOKafkaProducer) -> None:
        count = len(self._parcels)
        routes: dict[tuple[str, int], list[_Parcel]] = {}
        for parcel in self._parcels:
            if parcel.unsent:
                routes.setdefault((parcel.topic, parcel.partition), []).append(parcel)
        sends = (_send(producer, *route, parcels) for route, parcels in routes.items())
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
    producer: AIOKafkaProducer, topic: str, partition: int, parcels: list[_Parcel]
) -> None:
    partition %= len(await producer.partitions_for(topic))
    # Filling record batches directly spares a coroutine and a future for each message.
    batch = producer.create_batch()
    for key, value in chain.from_iterable(parcel.unsent for parcel in parcels):
        while batch.append(key=key, value=value, timestamp=None) is None:
            await (await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    await (await producer.send_batch(batch, topic, partition=partition))
    for parcel in parcels:  # so that it is not sent again while another topic keeps failing
        parcel.unsent.clear()
