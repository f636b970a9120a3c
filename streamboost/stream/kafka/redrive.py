"""Sends dead letters back to their topics, each once.

A ledger topic lists what has been sent. It is written in the same transaction as the records, so a
run that dies has sent and listed the same ones, and a second run at once fences the first.
"""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.client import new_consumer, new_producer, offsets_of, stop_client
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.decoders import topic_decoder
from streamboost.stream.kafka.topics import require_topic
from streamboost.stream.kafka.witness import batch_at

_CHUNK = 500  # dead letters in a transaction
_STEP_SECONDS = 60
_TRANSACTION_MS = 30_000  # how long a run that has died keeps the workers from reading on
_MAX_BYTES = 2**27  # the topic's own limit decides


class RedriveCounts(msgspec.Struct):
    sent: int = 0
    sent_before: int = 0
    left: int = 0


class _Letter(msgspec.Struct):
    reason: str
    topic: str
    partition: int
    offset: int
    truncated: bool
    value: str | None = None
    value_base64: str | None = None

    @property
    def place(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    @property
    def quoted(self) -> bytes | None:
        if self.value_base64 is not None:
            return base64.b64decode(self.value_base64)
        return None if self.value is None else self.value.encode()


class _Resend(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    offset: int = 0
    timestamp: int = -1


class Redrive:
    """One run. `on_left` is told each dead letter that cannot be sent, and why."""

    def __init__(
        self,
        pipeline: Pipeline,
        reasons: Sequence[str],
        dry_run: bool,
        on_left: Callable[[str, str], None],
    ) -> None:
        self._pipeline, self._reasons, self._dry_run = pipeline, reasons, dry_run
        self._on_left = on_left
        self._cluster, self._decoder = Cluster.of(pipeline), topic_decoder(pipeline)
        self._ledger = f"{pipeline.name}-redrive"
        self._seen: set[str] = set()
        self._sent_before: set[str] = set()
        self._batches: dict[TopicPartition, dict[int, Any]] = {}  # the last one read of each
        self._totals = RedriveCounts()

    def run(self) -> RedriveCounts:
        letters = self._pipeline.dead_letters_topic
        if letters is None or self._cluster.describe(letters) is None:
            raise InputError(f"the pipeline {self._pipeline.name!r} has no dead-letter topic")
        self._counts = {
            name: topic.partitions if (topic := self._cluster.describe(name)) else 0
            for name in (*self._pipeline.inputs, letters, self._ledger)
        }
        if not self._dry_run:
            configs = {"cleanup.policy": "compact"}
            ledger = require_topic(self._pipeline, self._cluster, self._ledger, 1, configs)
            self._counts[self._ledger] = ledger.partitions
        try:
            asyncio.run(self._run(letters))
        except (KafkaError, TimeoutError) as error:
            raise BrokerError(
                f"stopped after sending {self._totals.sent:,} dead letters: {error!r}. "
                "Another run will send the rest."
            ) from None
        return self._totals

    async def _run(self, letters: str) -> None:
        arguments = {"bootstrap_servers": self._cluster.servers, **self._cluster.security_arguments}
        async with AsyncExitStack() as clients:
            if not self._dry_run:  # first, so that an earlier run's transaction has ended
                producer = new_producer(
                    transactional_id=self._ledger,
                    transaction_timeout_ms=_TRANSACTION_MS,
                    max_request_size=_MAX_BYTES,
                    **arguments,
                )
                clients.push_async_callback(stop_client, producer)
                await asyncio.wait_for(producer.start(), _STEP_SECONDS)
            self._consumer: AIOKafkaConsumer = new_consumer(
                isolation_level="read_committed", auto_offset_reset="earliest", **arguments
            )
            clients.push_async_callback(stop_client, self._consumer)
            await self._consumer.start()
            async for entries in self._read(self._ledger):
                self._sent_before.update((entry.key or b"").decode() for entry in entries)
            async for records in self._read(letters):
                mended = [found for record in records if (found := await self._mended(record))]
                if mended and not self._dry_run:
                    await asyncio.wait_for(self._send(producer, mended), _STEP_SECONDS)
                self._totals.sent += len(mended)

    async def _read(self, topic: str) -> AsyncIterator[list[ConsumerRecord]]:
        """A topic as it stands now. What the workers add meanwhile is left for the next run."""
        consumer = self._consumer
        tps = [TopicPartition(topic, number) for number in range(self._counts[topic])]
        if not tps:
            return
        consumer.assign(tps)
        for tp, end in (await offsets_of(consumer.end_offsets, tps)).items():
            while True:
                async with asyncio.timeout(_STEP_SECONDS):
                    records: list[ConsumerRecord] = []
                    while not records and await consumer.position(tp) < end:
                        fetched = await consumer.getmany(tp, timeout_ms=200, max_records=_CHUNK)
                        records = [record for record in fetched.get(tp, []) if record.offset < end]
                if not records:
                    break
                yield records

    async def _mended(self, found: ConsumerRecord) -> tuple[_Letter, _Resend] | None:
        try:
            letter = msgspec.json.decode(found.value or b"", type=_Letter)
            quoted = letter.quoted
        except ValueError:
            self._leave(f"{found.topic}:{found.partition}:{found.offset}", "it is no dead letter")
            return None
        if letter.place in self._seen or (self._reasons and letter.reason not in self._reasons):
            return None
        self._seen.add(letter.place)  # a replay writes the same dead letter again
        if letter.place in self._sent_before:
            self._totals.sent_before += 1
            return None
        count = self._counts[letter.topic] if letter.topic in self._pipeline.inputs else 0
        if not 0 <= letter.partition < count:
            self._leave(letter.place, "this pipeline does not read that partition")
            return None
        record = await self._original(letter)
        if not (record and (record.value or b"").startswith(quoted or b"")):
            if letter.truncated:
                self._leave(letter.place, "it is truncated, and its topic no longer has the whole")
                return None
            record = _Resend(found.key, quoted)
        if rejection := self._decoder.decode(letter.topic, [record]).rejections[0]:
            self._leave(letter.place, f"it is still {rejection.reason}: {rejection}")
            return None
        return letter, record

    async def _original(self, letter: _Letter) -> _Resend | None:
        """The record itself, which is whole and has its headers, if its topic still holds it."""
        tp = TopicPartition(letter.topic, letter.partition)
        if letter.offset not in self._batches.get(tp, ()):
            self._batches[tp] = await batch_at(self._consumer, tp, letter.offset)
        record = self._batches[tp].get(letter.offset)
        return record and _Resend(record.key, record.value, record.headers)

    async def _send(
        self, producer: AIOKafkaProducer, mended: list[tuple[_Letter, _Resend]]
    ) -> None:
        async with producer.transaction():
            sends = []
            for letter, record in mended:
                sends += [
                    await producer.send(
                        letter.topic,
                        record.value,
                        record.key,
                        letter.partition,
                        headers=list(record.headers),
                    ),
                    await producer.send(self._ledger, b"", letter.place.encode()),
                ]
            await asyncio.gather(*sends)

    def _leave(self, place: str, why: str) -> None:
        self._totals.left += 1
        self._on_left(place, why)
