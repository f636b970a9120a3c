"""The records that a pipeline writes: predictions and dead letters."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from streamboost.pipeline.decoding import Record, RejectedError
from streamboost.scoring import class_names
from streamboost.scoring.predictions import Floats

Message = tuple[bytes | None, bytes]  # key and value

_MAX_QUOTED = 64 * 1024  # even with every byte escaped, a dead letter fits Kafka's default limit
_encode = msgspec.json.Encoder().encode


class _Prediction(msgspec.Struct, gc=False):
    id: Any
    label: Any
    probabilities: dict[str, float]
    model: str
    partition: int
    offset: int


def predictions(
    asked: Sequence[tuple[Record, Any]],
    answers: Floats,
    classes: Sequence[Any],
    model: str,
    partition: int,
) -> list[Message]:
    """One message for each record and id. `answers` are as in `scoring.predictions`."""
    names = list(class_names(classes).values())
    messages = []
    for (record, identity), (choice, *shares) in zip(asked, answers.tolist(), strict=True):
        known = {name: p for name, p in zip(names, shares, strict=True) if not math.isnan(p)}
        label = classes[int(choice)] if choice >= 0 else None
        value = _Prediction(identity, label, known, model, partition, record.offset)
        messages.append((record.key, _encode(value)))
    return messages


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
    return record.key and record.key[:_MAX_QUOTED], _encode(letter)
