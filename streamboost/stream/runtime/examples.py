"""The records of a shared pipeline's examples topic. They are JSON, and name no path."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.pipeline.steps import Steps
from streamboost.stream.state.commands import Command

_VERSION = 1
_RECORD_BYTES = 200_000
_Label = str | int | float | bool | None


class _Record(msgspec.Struct, tag_field="kind", kw_only=True):
    version: int = _VERSION


class Examples(_Record, tag="examples"):
    """Steps of one partition. An event's offset is its identity, through any replay."""

    partition: int
    offset: int  # every event before it that will ever be learned is in this record or an earlier
    writer: int  # a worker's process
    written: int  # the steps that it has written, these included
    offsets: list[int]
    features: list[dict[str, _Label]]
    labels: list[_Label]
    weights: list[Annotated[float, msgspec.Meta(ge=0, le=1e30)]]
    ask: list[bool]

    def __post_init__(self) -> None:
        if len({len(column) for column in vars(self.steps).values()}) > 1:
            raise ValueError("its columns differ in length")

    @property
    def steps(self) -> Steps:
        return Steps(self.offsets, self.features, self.labels, self.weights, self.ask)


class Seed(_Record, tag="seed"):
    """Start from the models in the store's `shared/seeds/<name>`, as they were at `time`."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
    time: float


class Start(_Record, tag="start"):
    """These models join the pipeline here."""

    models: list[str]


class Obey(_Record, tag="command"):
    command: Command


Record = Examples | Seed | Start | Obey
encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


class _Tag(msgspec.Struct):
    version: int


def decode(value: bytes | None) -> Record:
    try:
        try:
            record: Any = _decode(value or b"")
        except msgspec.ValidationError:
            if (record := msgspec.json.decode(value or b"", type=_Tag)).version <= _VERSION:
                raise
    except (RecursionError, ValueError) as error:
        raise FormatError(f"{error!s:.200}") from None
    if record.version > _VERSION:
        raise NewerFormatError(
            "the examples topic has records of a later format: upgrade streamboost"
        )
    return record


def encode_steps(
    steps: Steps, partition: int, finished: int, writer: int, written: int
) -> Iterator[bytes]:
    """Records that fit a topic. `written` counts the writer's steps before these."""
    value = encode(
        Examples(partition, finished, writer, written + len(steps), *vars(steps).values())
    )
    if len(value) <= _RECORD_BYTES or len(steps) == 1:
        yield value
        return
    size = max(1, len(steps) * _RECORD_BYTES * 9 // (10 * len(value)))
    for start in range(0, len(steps), size):
        last = start + size >= len(steps)
        part = steps.cut(start, start + size)
        yield from encode_steps(part, partition, finished if last else 0, writer, written + start)
