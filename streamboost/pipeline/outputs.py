"""The records that a pipeline writes: predictions and dead letters."""

import base64
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from streamboost.pipeline.events import Record, RejectedError
from streamboost.scoring import class_names
from streamboost.scoring.predictions import Predictions

Message = tuple[bytes | None, bytes]  # key and value

_MAX_QUOTED = 64 * 1024  # even with every byte escaped, a dead letter fits Kafka's default limit
encode = msgspec.json.Encoder().encode


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    label: Any
    probabilities: dict[str, float]
    model: str
    partition: int
    offset: int | None
    flagged: bool | None = None
    threshold: float | None = None
    let_through: bool | None = None
    challengers: dict[str, dict[str, float]] | None = None
    reasons: list[dict[str, Any]] | None = None


def probabilities(made: Predictions, classes: Sequence[Any]) -> list[dict[str, float]]:
    """Of one model, for each event, by the names of the classes that it knew at the time."""
    used = np.flatnonzero(made.known.any(axis=0))
    names = list(map(list(class_names(classes).values()).__getitem__, used.tolist()))
    known, values = made.known[:, used], made.probabilities[:, used].tolist()
    pairs: Iterable[Any] = map(zip, itertools.repeat(names), values)
    return list(map(dict, pairs if known.all() else map(itertools.compress, pairs, known.tolist())))


def predictions(
    ids: Sequence[Any],
    offsets: Sequence[int | None],
    made: Predictions,
    classes: Sequence[Any],
    models: Iterable[str],
    partitions: Sequence[int],
) -> list[Prediction]:
    """`made` has one prediction for each event, and `models` whose it is."""
    labels = map([*classes, None].__getitem__, np.where(made.answered, made.choice, -1).tolist())
    columns = probabilities(made, classes), models, partitions, offsets
    return list(map(Prediction, ids, labels, *columns))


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
