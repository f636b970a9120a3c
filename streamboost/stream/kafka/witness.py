"""Tells the log that a worker has been reading from one that only has the same name and length.

Kafka is read by topic name and offset. If the topic is made again, or a partition loses its tail,
and then grows past the reader's offset, the next fetch succeeds and skips what lies before it. So a
reader keeps its last record's checksum, and looks that record up again after any break in reading.
"""

import asyncio
import time
import zlib
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from faust.types import TP

Witness = tuple[int, int]  # a record's offset and checksum

_OWN_CONNECTION = 2  # on the usual one it would queue behind a fetch that waits for records
_REQUEST_SECONDS = 10.0
_PAUSE_SECONDS = 0.1  # after a reply without the records that names no time to wait
# Many times the 11 s over which a broker measures a quota, which other clients may be using up.
_LOOK_UP_SECONDS = 120.0


def witness_of(record: Any) -> Witness:
    checksum = zlib.crc32(record.key or b"", record.timestamp % 2**32)
    return record.offset, zlib.crc32(record.value or b"", checksum)


async def batch_at(consumer: AIOKafkaConsumer, tp: TP, offset: int) -> dict[int, Any]:
    """By offset, the records that were written with the one at `offset`. The consumer stays put."""
    client = consumer._client
    deadline = time.monotonic() + _LOOK_UP_SECONDS
    while time.monotonic() < deadline:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                await client.add_topic(tp.topic)
                # Whatever the limit, a broker sends the whole first batch.
                request = FetchRequest(0, 0, 1, 0, [(tp.topic, [(tp.partition, offset, 1)])])
                leader = client.cluster.leader_for_partition(tp)
                response = await client.send(leader, request, group=_OWN_CONNECTION)
        except TimeoutError:
            raise errors.RequestTimedOutError("the broker does not answer") from None
        if (records := _first_batch(response, tp, offset)) is not None:
            return records
        await asyncio.sleep(response.throttle_time_ms / 1000 or _PAUSE_SECONDS)
    raise errors.RequestTimedOutError(
        f"the broker has held back offset {offset} of {tp.topic}, partition {tp.partition}, for "
        f"{_LOOK_UP_SECONDS:.0f} s. Is its batch too large for the quota consumer_byte_rate?"
    )


def _first_batch(response: Any, tp: TP, offset: int) -> dict[int, Any] | None:
    """None if the reply does not say: a broker that throttles a fetch leaves out its topics."""
    if code := getattr(response, "error_code", 0):
        raise errors.for_code(code)(tp)
    for _, partitions in response.topics:
        for _, code, end, *_, data in partitions:
            error = errors.for_code(code)
            if error not in (errors.NoError, errors.OffsetOutOfRangeError):
                raise error(tp)
            batches = MemoryRecords(data or b"")
            if batches.has_next():
                return {record.offset: record for record in batches.next_batch()}
            if error is errors.OffsetOutOfRangeError or offset >= end:
                return {}
    return None
