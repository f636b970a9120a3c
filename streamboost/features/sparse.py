"""Values that have no column, such as the words of a bag, as hashed tokens at the end of a row."""

import functools
import itertools
import math
import struct
from collections.abc import Hashable

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.features import text, tokens

# Runs are sorted by their packed bytes. Any fixed order would do, but stored models have learned
# their pairs of categories in this one.
packed = functools.partial(struct.pack, "<5d")
_SINGLE_RUN = tokens.RUN_HEADER + 1

# By the field's name.
Runs = dict[Hashable, bytes]


def number_run(name: Hashable, value: float) -> bytes:
    size = value if abs(value) <= 1 else math.copysign(1 + math.log(abs(value)), value)
    return packed(tokens.SPARSE, tokens.NO_COLUMN, size, 1, text.hashed(str(name)))


def string_run(name: Hashable, string_hash: int) -> bytes:
    return number_run(f"{name}={string_hash}", 1.0)


def in_order(runs: Runs) -> Runs:
    """As a row has them."""
    return {name: runs[name] for name in sorted(runs, key=runs.__getitem__)}


def with_runs(X: Floats, d: int, ends: Ints, sparse: dict[int, Runs]) -> Floats:
    """Append to each row as many of its runs as fit."""
    tails = {}
    for row, runs in sparse.items():
        fitting = max(d + tokens.MOST_HASHES - int(ends[row]), 0) // _SINGLE_RUN
        if fitting:
            tails[row] = np.frombuffer(b"".join(itertools.islice(runs.values(), fitting)), "<f8")
    width = max((ends[row] + len(tail) for row, tail in tails.items()), default=0)
    if width > X.shape[1]:
        X = np.hstack((X, np.full((len(X), width - X.shape[1]), math.nan)))
    for row, tail in tails.items():
        X[row, ends[row] : ends[row] + len(tail)] = tail
    return X
