"""Steps as bytes, for the examples topic and for snapshots."""

from typing import Annotated

import cramjam
import msgspec
import numpy as np

from streamboost.core.batch import Batch, StoredBatch
from streamboost.core.errors import FormatError
from streamboost.core.labels import MAX_WEIGHT
from streamboost.pipeline.steps import Steps

Label = str | int | float | bool | None
Offset = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Weight = Annotated[float, msgspec.Meta(ge=0, le=MAX_WEIGHT)]
# Unpacked rows may take this much, so that a few hostile bytes cannot fill the memory.
MOST_BYTES = 64 * 2**20


class StoredSteps(msgspec.Struct):
    """For JSON. `rows` is a `StoredBatch` in MessagePack, of `size` bytes, compressed."""

    offsets: list[Offset]
    labels: list[Label]
    weights: list[Weight]
    ask: list[bool]
    size: Annotated[int, msgspec.Meta(ge=0, le=MOST_BYTES)]
    rows: bytes


def pack_steps(steps: Steps) -> StoredSteps:
    rows = msgspec.msgpack.encode(steps.rows.dump())
    columns = steps.offsets.tolist(), steps.labels, steps.weights.tolist(), steps.ask.tolist()
    return StoredSteps(*columns, len(rows), bytes(cramjam.zstd.compress(rows, level=1)))


def unpack_steps(stored: StoredSteps) -> Steps:
    """They may come from the network, so everything is checked. Raises `FormatError`."""
    data = bytearray(stored.size)
    try:
        cramjam.zstd.decompress_into(stored.rows, data)
        rows = Batch.restore(msgspec.msgpack.decode(data, type=StoredBatch))
    except (cramjam.DecompressionError, ValueError) as error:
        raise FormatError(f"its rows are malformed: {error!s:.200}") from None
    rows.check()
    return steps_of(stored.offsets, rows, stored.labels, stored.weights, stored.ask)


def steps_of(
    offsets: list[int], rows: Batch, labels: list[Label], weights: list[float], ask: list[bool]
) -> Steps:
    if not len(offsets) == len(rows) == len(labels) == len(weights) == len(ask):
        raise FormatError("its columns differ in length")
    columns = np.array(weights, float), np.array(ask, bool)
    return Steps(np.array(offsets, np.int64), rows, labels, *columns)
