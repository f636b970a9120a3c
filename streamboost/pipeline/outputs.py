"""The records that a pipeline writes: predictions and dead letters."""

import base64
from typing import Any

import msgspec

from streamboost.pipeline.events import Record, RejectedError

Message = tuple[bytes | None, bytes]  # key and value

_MAX_QUOTED = 64 * 1024  # even with every byte escaped, a dead letter fits Kafka's default limit
encode = msgspec.json.Encoder().encode


class ClassRecord(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    label: Any
    probabilities: dict[str, float]
    model: str
    version: int
    partition: int
    offset: int | None
    flagged: bool | None = None
    expected_loss: float | None = None
    threshold: float | None = None
    let_through: bool | None = None
    challengers: dict[str, Any] | None = None
    reasons: list[dict[str, Any]] | None = None
    features: dict[str, Any] | None = None


class AmountRecord(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    value: float | None
    quantiles: dict[str, float]
    model: str
    version: int
    partition: int
    offset: int | None
    challengers: dict[str, Any] | None = None
    reasons: list[dict[str, Any]] | None = None


PredictionRecord = ClassRecord | AmountRecord


def dead_letter(record: Record, error: RejectedError, topic: str, partition: int) -> Message:
    letter: dict[str, Any] = {
        "reason": error.reason,
        "detail": str(error).encode(errors="replace").decode(),
        "topic": topic,
        "partition": partition,
        "offset": record.offset,
        "truncated": len(record.value or b"") > _MAX_QUOTED,
    }
    quoted = None if record.value is None else record.value[:_MAX_QUOTED]
    try:
        letter["value"] = None if quoted is None else quoted.decode()
    except UnicodeDecodeError as failure:
        letter["value_base64"] = base64.b64encode(failure.object).decode()
    return record.key and record.key[:_MAX_QUOTED], encode(letter)
