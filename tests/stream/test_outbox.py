"""The outbox on Apache Kafka."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from streamboost.stream.kafka.outbox import Outbox

pytestmark = pytest.mark.kafka


def messages(stop, start=0):
    return [(b"k", b"%d" % i) for i in range(start, stop)]


def written(kafka, topic, partition=0):
    return [(m.key(), m.value()) for m in kafka.read(topic) if m.partition() == partition]


@asynccontextmanager
async def delivering(kafka):
    reports = []
    outbox = Outbox({"bootstrap_servers": kafka.address}, reports.append)
    task = asyncio.create_task(outbox.deliver())
    async with asyncio.timeout(120):
        yield outbox, reports
    task.cancel()
    await asyncio.wait([task])


def test_a_flush_leaves_each_partitions_messages_on_the_broker_in_order(kafka):
    topic = kafka.topic(2)

    async def main():
        async with delivering(kafka) as (outbox, reports):
            outbox.put(topic, 0, messages(15_000))
            outbox.put(None, 0, messages(15_000))
            assert not outbox.full
            outbox.put(topic, 3, messages(10))
            outbox.put(topic, 0, messages(30_000, 15_000))
            assert outbox.full
            await outbox.flush()
            assert not outbox.full
            assert reports[-1] is None

    asyncio.run(main())
    assert written(kafka, topic, 0) == messages(30_000)
    assert written(kafka, topic, 1) == messages(10)
