"""The cause that is named when a cluster cannot be reached, and replies that leave things out."""

import asyncio
import socket
import threading

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, NotLeaderForPartitionError

from streamboost.pipeline.settings import Security
from streamboost.stream.kafka.client import new_consumer, offsets_of, stop_client
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.witness import batch_at
from tests.servers.process import HOST

_TLS_HANDSHAKE = b"\x16\x03"


def test_sasl_opens_with_tls_and_a_listener_without_it_gets_that_advice(monkeypatch):
    monkeypatch.setenv("STREAMBOOST_SASL_PASSWORD", "hunter2")
    security, received = Security(sasl_mechanism="PLAIN", sasl_username="user"), []
    with socket.create_server((HOST, 0)) as server:

        def hang_up():
            with server.accept()[0] as connection:
                received.append(connection.recv(4096))

        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(BrokerError, match="needs tls = false"):
            Cluster(f"{HOST}:{server.getsockname()[1]}", security).describe("events")
    assert received[0].startswith(_TLS_HANDSHAKE)


def look_up(kafka, change, offset=1):
    """The values in a batch of three records, after `change` has altered the first reply."""
    tp, changes = TopicPartition(kafka.topic(), 0), [change]
    kafka.send(tp.topic, [b"a", b"b", b"c"], **{"linger.ms": 200})

    async def ask():
        consumer = new_consumer(bootstrap_servers=kafka.address)
        await consumer.start()
        send = consumer._client.send

        async def altered(*arguments, **options):
            reply = await send(*arguments, **options)
            if changes:
                ((name, (partition,)),) = reply.topics
                reply.topics = changes.pop()(name, partition)
            return reply

        consumer._client.send = altered
        try:
            return await batch_at(consumer, tp, offset)
        finally:
            await stop_client(consumer)

    return {at: record.value for at, record in asyncio.run(ask()).items()}


@pytest.mark.kafka
@pytest.mark.parametrize(
    "change",
    [
        lambda name, part: [],
        lambda name, part: [(name, [])],
        lambda name, part: [(name, [(*part[:-1], None)])],
        lambda name, part: [(name, [(*part[:-1], part[-1][:-5])])],
    ],
    ids=["no topics", "no partitions", "no records", "part of a batch"],
)
def test_a_reply_without_a_record_does_not_mean_that_it_is_gone(kafka, change):
    assert look_up(kafka, change)[1] == b"b"


@pytest.mark.kafka
def test_only_the_brokers_word_means_that_a_record_is_gone(kafka):
    for offset in (3, 10):
        assert look_up(kafka, lambda name, part: [(name, [part])], offset) == {}
    moved = NotLeaderForPartitionError
    with pytest.raises(moved):
        look_up(kafka, lambda name, part: [(name, [(0, moved.errno, *part[2:])])])


def test_a_partition_without_an_offset_is_asked_for_again():
    async def only_the_first(tps):
        return {tps[0]: 7}

    with pytest.raises(KafkaError, match="partition=1") as failure:
        asyncio.run(offsets_of(only_the_first, [("events", 0), ("events", 1)]))
    assert failure.value.retriable
