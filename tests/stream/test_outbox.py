"""The outbox on Apache Kafka."""

import asyncio
import json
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
    outbox = Outbox(
        {"bootstrap_servers": kafka.address}, reports.append, lambda: reports.append("dropped")
    )
    task = asyncio.create_task(outbox.deliver(lambda topic: asyncio.sleep(0)))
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


def deliver(kafka, topic, sent):
    async def main():
        async with delivering(kafka) as (outbox, reports):
            outbox.put(topic, 0, sent)
            await outbox.flush()
            return [report for report in reports if report]

    return asyncio.run(main())


def output(offset, **fields):
    return json.dumps({"partition": 0, "offset": offset, **fields}).encode()


@pytest.mark.parametrize("limit", [200_000, 2000])
def test_batches_are_fitted_to_the_topic(kafka, limit):
    topic = kafka.topic(configs={"max.message.bytes": str(limit)})
    sent = [(b"k", output(i, padding="x" * (limit // 400))) for i in range(2000)]
    assert deliver(kafka, topic, sent) == []
    assert written(kafka, topic) == sent


def test_a_record_that_is_too_large_is_cut_down_or_dropped_and_the_rest_go_on(kafka):
    topic, long = kafka.topic(configs={"max.message.bytes": "2000"}), "x" * 3000
    sent = [
        (b"k", output(0)),
        (b"k", output(1, value=long, truncated=False)),
        (long.encode(), output(2)),
        (b"k", output(3, probabilities={long: 1})),
        (None, output(4)),
    ]
    assert deliver(kafka, topic, sent) == ["dropped"]
    assert [(key, json.loads(value)) for key, value in written(kafka, topic)] == [
        (b"k", {"partition": 0, "offset": 0}),
        (b"k", {"partition": 0, "offset": 1, "truncated": True}),
        (b"0:2", {"partition": 0, "offset": 2}),
        (None, {"partition": 0, "offset": 4}),
    ]


def test_a_compacted_topic_gets_keys_where_events_had_none(kafka):
    topic = kafka.topic(configs={"cleanup.policy": "compact"})
    assert deliver(kafka, topic, [(b"k", output(0)), (None, output(1))]) == []
    assert written(kafka, topic) == [(b"k", output(0)), (b"0:1", output(1))]
