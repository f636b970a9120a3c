"""Tells the log that a worker has been reading from one that only has the same name and length.

Kafka is read by topic name and offset. If the topic is made again, or a partition loses its tail,
and then grows past the reader's offset, the next fetch succeeds and skips what lies before it. So a
reader keeps its last record's checksum, and looks that record up again after any break in reading.
"""

import zlib
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from faust.types import TP

Witness = tuple[int, int]  # a record's offset and checksum

_OWN_CONNECTION = 2  # on the usual one it would queue behind a fetch that waits for records


def witness_of(record: Any) -> Witness:
    checksum = zlib.crc32(record.key or b"", record.timestamp % 2**32)
    return record.offset, zlib.crc32(record.value or b"", checksum)


async def witness_at(consumer: AIOKafkaConsumer, tp: TP, offset: int) -> Witness | None:
    """What stands at an offset now, or None if retention or compaction has removed it."""
    record = (await batch_at(consumer, tp, offset)).get(offset)
    return record and witness_of(record)


async def batch_at(consumer: AIOKafkaConsumer, tp: TP, offset: int) -> dict[int, Any]:
    """By offset, the records that were written with the one at `offset`. The consumer stays put."""
    client = consumer._client
    await client.add_topic(tp.topic)
    # Whatever the limit, a broker sends the whole first batch.
    wanted = [(tp.topic, [(tp.partition, offset, 1)])]
    leader = client.cluster.leader_for_partition(tp)
    response = await client.send(leader, FetchRequest(0, 0, 1, 0, wanted), group=_OWN_CONNECTION)
    ((_, ((_, code, *_, data),)),) = response.topics
    error = errors.for_code(code)
    if error is errors.OffsetOutOfRangeError:
        return {}
    if error is not errors.NoError:
        raise error(tp)
    batches = MemoryRecords(data)
    records = batches.next_batch() if batches.has_next() else ()
    return {record.offset: record for record in records}
