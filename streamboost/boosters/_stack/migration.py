"""Brings a `StreamBoost` of format 1 up to date. With its new parts blank, it answers as it did."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._stack.activity import Activity
from streamboost.boosters._stack.coverage import Coverage
from streamboost.boosters._stack.history import LabelHistory
from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._stack.pending import Pending
from streamboost.boosters._stack.scores import FIRST_WEIGHTS, KEPT_PARTS, LONG
from streamboost.boosters._stack.state import history_size
from streamboost.core.formats import Learned
from streamboost.core.state import Arrays, stored_arrays
from streamboost.features.migration import migrate_encoder
from streamboost.features.table import Table
from streamboost.features.targets import ClassTarget

_OLD_PARTS, _OLD_LEAN = 8, 0.7


def migrate_stack(learned: Learned) -> Learned:
    learned = migrate_encoder(learned)
    old, d, k, size_factor = learned.arrays, len(learned.keys), len(learned.classes), learned.room
    target = ClassTarget(k)
    parts = {
        "history": LabelHistory.blank(d, target, size_factor, history_size(d)),
        "activity": Activity.blank(d, k, size_factor, history_size(d)),
        "coverage": Coverage.blank(k),
        "pending": _pending(old, Pending.blank(d, target.loss, KEPT_PARTS, size_factor)),
    }
    new = {
        f"{prefix}.{name}": array
        for prefix, part in parts.items()
        for name, array in stored_arrays(part).items()
    }
    mixer = Mixer.blank(target.loss, FIRST_WEIGHTS)
    mixer.weight[:_OLD_PARTS] = old["mixer.weight"]
    mixer.precision[:_OLD_PARTS, :_OLD_PARTS] = old["mixer.precision"]
    new |= {"mixer.weight": mixer.weight, "mixer.precision": mixer.precision}
    new["scores.lean"] = np.full(1, _OLD_LEAN)
    return dataclasses.replace(learned, arrays={**old, **new})


def _pending(old: Arrays, pending: Pending) -> Pending:
    """The predictions that wait for labels, as records without notes."""
    used, tag, merit, values = (old[f"pending.table.{name}"] for name in Table._fields[1:])
    pending.table.rehash(Table(len(tag), used, tag, merit, _records(values, pending)))
    pending.latest[:] = _records(old["pending.latest"][np.newaxis], pending)[0]
    pending.latest_key[:], pending.late[:] = old["pending.latest_key"], old["pending.late"]
    return pending


def _records(logits: NDArray[Any], pending: Pending) -> NDArray[np.float32]:
    k = pending.k
    records = np.zeros((len(logits), len(pending.latest)), np.float32)
    for part in range(LONG, _OLD_PARTS):
        for c in range(1, k):
            records[:, pending.cell(part, c)] = logits[:, part * k + c] - logits[:, part * k]
    return records
