"""The records of a shared pipeline's examples topic. They are JSON, and name no path."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.pipeline.features.reader import EventReader
from streamboost.pipeline.inputs.numbering import OFFSET_BITS, place_of
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.stored_steps import (
    MOST_BYTES,
    Label,
    Offset,
    StoredSteps,
    Weight,
    pack_steps,
    steps_of,
    unpack_steps,
)
from streamboost.stream.state.commands import Command

_VERSION = 2
_RECORD_BYTES = 200_000


class Examples(NamedTuple):
    """Steps of one shard. An event's place is its identity, through any replay."""

    # By partition, an offset. No event before it is taught in a later record, but by a replay.
    finished: Mapping[int, int]
    writer: int  # a worker's process
    written: int  # the steps that it has written, these included
    steps: Steps


class _Tagged(msgspec.Struct, tag_field="kind", kw_only=True):
    version: int = 1  # the earliest that has this kind


class _Written(_Tagged):
    writer: int
    written: int


class _StoredExamples(_Written, tag="rows"):
    finished: dict[int, Offset]
    steps: StoredSteps


class _JsonExamples(_Written, tag="examples"):
    """Version 1, in which an event is JSON, and all are of one partition."""

    partition: Annotated[int, msgspec.Meta(ge=0, lt=2 ** (63 - OFFSET_BITS))]
    offset: int
    offsets: list[Offset]
    features: list[dict[str, Label]]
    labels: list[Label]
    weights: list[Weight]
    ask: list[bool]


class Seed(_Tagged, tag="seed"):
    """Start from the models in the store's `shared/seeds/<name>`, as they were at `time`."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
    time: float


class Start(_Tagged, tag="start"):
    """These models join the pipeline here, unless they have joined before."""

    models: list[str]


class Obey(_Tagged, tag="command"):
    command: Command


Content = Examples | Seed | Start | Obey
encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_StoredExamples | _JsonExamples | Seed | Start | Obey).decode


class _Versioned(msgspec.Struct):
    version: int


def decode(value: bytes | None, reader: EventReader) -> Content:
    """`reader` reads the events of version 1."""
    try:
        try:
            record: Any = _decode(value or b"")
        except msgspec.ValidationError:
            if (record := msgspec.json.decode(value or b"", type=_Versioned)).version <= _VERSION:
                raise
    except (RecursionError, ValueError) as error:
        raise FormatError(f"{error!s:.200}") from None
    if record.version > _VERSION:
        raise NewerFormatError(
            "the examples topic has records of a later format: upgrade streamboost"
        )
    if isinstance(record, _StoredExamples):
        steps, finished = unpack_steps(record.steps), record.finished
    elif isinstance(record, _JsonExamples):
        rows = reader.read(record.features, remember=False)
        steps = steps_of(record.offsets, rows, record.labels, record.weights, record.ask)
        steps.offsets = place_of(record.partition, steps.offsets)
        finished = {record.partition: record.offset}
    else:
        control: Content = record
        return control
    return Examples(finished, record.writer, record.written, steps)


def encode_steps(
    steps: Steps, finished: dict[int, int], writer: int, written: int
) -> Iterator[bytes]:
    """Records that fit a topic. `written` counts the writer's steps before these."""
    stored = pack_steps(steps)
    value = encode(
        _StoredExamples(writer, written + len(steps), finished, stored, version=_VERSION)
    )
    excess = max(len(value) / _RECORD_BYTES, stored.size / MOST_BYTES)
    if excess <= 1 or len(steps) == 1:
        yield value
        return
    size = max(1, int(0.9 * len(steps) / excess))
    for start in range(0, len(steps), size):
        last = start + size >= len(steps)
        part = steps.cut(start, start + size)
        yield from encode_steps(part, finished if last else {}, writer, written + start)
