"""Records into aiokafka's compiled codec, without its Python wrapper around each one.

That wrapper costs as much as a model does. tests/stream/test_transport.py pins the private parts.
"""

import time
from collections.abc import Iterable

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
