"""A site's connection to the gossip topic. It may lose messages, and never holds the site up."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, ConsumerRecord
from aiokafka.errors import KafkaError

from streamboost.pipeline.settings import GossipSettings
from streamboost.stream.kafka.client import new_consumer, new_producer, stop_client
from streamboost.stream.site.peer import GossipRecord

log = logging.getLogger(__name__)

RECORD_OVERHEAD = 4096  # bytes that Kafka may add to a message
_RETRY_SECONDS = 1.0
_TIMEOUT_MS = 10_000


class Link:
    """Reads from the topic's end and outside the site's consumer group.

    In the group, a site that came back would work through stale models, and only one of its
    workers would hear anything.
    """

    def __init__(self, settings: GossipSettings, client_arguments: dict[str, Any]) -> None:
        self._settings = settings
        self._arguments = {"client_id": "streamboost", **client_arguments}
        self._producer: AIOKafkaProducer | None = None

    async def listen(self, deliver: Callable[[ConsumerRecord], Awaitable[None]]) -> None:
        """Run until cancelled."""
        failing = False
        while True:
            consumer = new_consumer(
                self._settings.topic, auto_offset_reset="latest", **self._arguments
            )
            try:
                await consumer.start()
                while True:
                    await deliver(await consumer.getone())
                    failing = False
            # A batch that cannot be unpacked raises whatever its codec does. The next consumer
            # starts behind it.
            except Exception as error:
                if not failing:
                    log.warning("Cannot read gossip, and will keep trying: %r", error)
                failing = True
            finally:
                await stop_client(consumer)
            await asyncio.sleep(_RETRY_SECONDS)

    async def send(self, records: Sequence[GossipRecord]) -> list[BaseException | None]:
        """For each record, why it did not reach the broker, or None."""
        try:
            if self._producer is None:
                self._producer = new_producer(
                    max_request_size=self._settings.max_message_bytes + RECORD_OVERHEAD,
                    request_timeout_ms=_TIMEOUT_MS,
                    **self._arguments,
                )
                await self._producer.start()
            topic, send = self._settings.topic, self._producer.send_and_wait
            sends = (send(topic, record.value, record.key) for record in records)
            async with asyncio.timeout(_TIMEOUT_MS / 1000):
                results = await asyncio.gather(*sends, return_exceptions=True)
        except (KafkaError, TimeoutError) as error:
            await self.close()
            return [error] * len(records)
        return [result if isinstance(result, BaseException) else None for result in results]

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop_client(producer)
