"""Brings the encoder of a model of format 1 up to date. It then encodes events as it did."""

import dataclasses

import numpy as np

from streamboost.core.formats import Learned
from streamboost.core.scaler import add_guards
from streamboost.core.state import stored_arrays
from streamboost.features.encoder import Encoder
from streamboost.features.pairs import BEST_SINGLE_PRIORITY
from streamboost.features.targets import ClassTarget
from streamboost.features.time_gaps import MOST_TIMES

_NEW_PARTS = ("gate.", "pairing.", "gaps.", "lag.", "giveaways.")


def migrate_encoder(learned: Learned) -> Learned:
    """The choices that format 1 had fixed become the present ones, until evidence changes them."""
    encoder = Encoder.blank(len(learned.keys), ClassTarget(len(learned.classes)), size_factor=1)
    encoder.gate.shown[:] = True

    # Among equal priorities, the first fields of an event are paired.
    encoder.pairing.varies[:] = True
    encoder.pairing.priority[:] = BEST_SINGLE_PRIORITY

    # Days were counted from the first time field.
    days = [j for j, (_, part) in enumerate(learned.keys) if part == "days"][:MOST_TIMES]
    if days:
        gaps = encoder.gaps
        gaps.fields[0], gaps.column[: len(days)] = len(days), np.array(days)
        gaps.clock[0] = gaps.reference[1 : len(days)] = 0

    arrays = stored_arrays(encoder).items()
    new = {f"encoder.{name}": array for name, array in arrays if name.startswith(_NEW_PARTS)}
    return add_guards(dataclasses.replace(learned, arrays={**new, **learned.arrays}))
