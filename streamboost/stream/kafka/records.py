"""Records to and from aiokafka's compiled codec, without its Python wrapper around each one.

That wrapper costs as much as a model does. tests/stream/test_transport.py pins the private parts.
"""

import time
from collections import OrderedDict
from collections.abc import Container, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.producer.message_accumulator import BatchBuilder

from streamboost.pipeline.outputs import Message


def fill_batch(messages: Iterable[Message], most_bytes: int) -> BatchBuilder:
    """As many of the first messages as fit, and at least one."""
    batch = BatchBuilder(most_bytes, compression_type=0)
    append, now, count = batch._builder.append, int(time.time() * 1000), 0
    for key, value in messages:
        if append(count, now, key, value, []) is None:
            break
        count += 1
    batch._relative_offset = count
    return batch


def read_unwrapped(consumer: AIOKafkaConsumer, topics: Container[str]) -> None:
    """From now on, these topics' records have only the attributes of `pipeline.events.Record`."""
    fetcher = consumer._fetcher
    if not isinstance(fetcher._records, _Results):
        fetcher._records = _Results(topics, fetcher._records)


class _Results(OrderedDict[Any, Any]):
    """What has been fetched and not yet taken, by partition."""

    def __init__(self, topics: Container[str], results: dict[Any, Any]) -> None:
        self._topics = topics
        super().__init__(results)

    def __setitem__(self, tp: Any, result: Any) -> None:
        if tp.topic in self._topics and type(result) is FetchResult and result.has_more():
            result._partition_records._consumer_record = lambda tp, record: record
        super().__setitem__(tp, result)
