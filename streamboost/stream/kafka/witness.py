"""Tells the log that a worker has been reading from one that only has the same name and length.

Kafka is read by topic name and offset. If the topic is made again, or a partition loses its tail,
and then grows past the reader's offset, the next fetch succeeds and skips what lies before it. So a
reader keeps its last record's checksum, and looks that record up again after any break in reading.
"""

import zlib
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from faust.types import TP

Witness = tuple[int, int]  # a record's offset and checksum

_OWN_CONNECTION = 2  # on the usual one it would queue behind a fetch that waits for records


def witness_of(record: Any) -> Witness:
    checksum = zlib.crc32(record.key or b"", record.timestamp % 2**32)
    return record.offset, zlib.crc32(record.value or b"", checksum)


async def look_up(client: AIOKafkaClient, tp: TP, offset: int) -> Witness | None:
    """What stands at an offset now, or None if retention or compaction has removed it."""
    # Whatever the limit, a broker sends the whole first batch.
    wanted = [(tp.topic, [(tp.partition, offset, 1)])]
    leader = client.cluster.leader_for_partition(tp)
    response = await client.send(leader, FetchRequest(0, 0, 1, 0, wanted), group=_OWN_CONNECTION)
    ((_, ((_, code, *_, data),)),) = response.topics
    error = errors.for_code(code)
    if error is errors.OffsetOutOfRangeError:
        return None
    if error is not errors.NoError:
        raise error(tp)
    batches = MemoryRecords(data)
    records = batches.next_batch() if batches.has_next() else ()
    return next((witness_of(record) for record in records if record.offset == offset), None)
