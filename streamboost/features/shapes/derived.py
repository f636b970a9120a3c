"""The cells that are derived from an event's own, such as the network of an IP address.

Such a cell is named by its field, `SEPARATOR` and the reading. It has neither `IS_NUMBER` nor
`IS_STRING`, so models that take only flat numbers and categories pass it by.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamboost.core.batch import CELL, HAS_TOKENS, IS_VECTOR, TOKEN, Batch
from streamboost.core.ragged import Ragged, starts_of
from streamboost.features import text

SEPARATOR = "\x1f"
TAGS = SEPARATOR + "tags"
# A value that is named by another value of its object, as in {"key": "fee", "value": 2}.
KEYED = SEPARATOR + "by "
# A longer vector is folded to this length, so that an event's other tokens still fit in a row.
MOST_COMPONENTS = 768
# A vector's components are stored as tokens: whole numbers, in which this stands for 0 and for 1.
FIXED_POINT = 2**30
_SHAPES = {
    "coordinate": "coordinates",
    "hour": "time",
    "last": "address",
    "tags": "tags",
    "vector": "vector",
}


def source_field(name: Hashable) -> Hashable:
    """The field that a cell of this name was read from."""
    return name.partition(SEPARATOR)[0] if type(name) is str else name


def shape_of(name: Any) -> str:
    """What a derived cell's field was taken for, in a word."""
    reading = name.partition(SEPARATOR)[2].partition(" ")[0]
    return "address" if reading.startswith("/") else _SHAPES.get(reading, "list")


class DerivedValues:
    """Collects them by row. `plain` has numbers, and strings that are read no further."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.plain: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self.keyed: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self.vectors: defaultdict[int, dict[str, Any]] = defaultdict(dict)

    def add(self, row: int, field: Hashable, reading: str, value: float | str) -> None:
        self.plain[row][f"{field}{SEPARATOR}{reading}"] = value

    def add_tags(self, row: int, field: Hashable, tags: Sequence[str]) -> None:
        """As the words of a text, in an order that does not depend on theirs."""
        self.plain[row][f"{field}{TAGS}"] = " ".join(sorted(set(tags)))

    def add_keyed(self, row: int, field: str, key_field: str, key: str, value: Any) -> None:
        """The name has the key's hash, since names are stored and strings are not."""
        self.keyed[row][f"{field}{KEYED}{key_field} {text.hashed(key):08x}"] = value

    def add_summary(self, row: int, field: Hashable, numbers: Sequence[float]) -> None:
        total = math.fsum(numbers)
        self.add(row, field, "sum", total)
        self.add(row, field, "mean", total / len(numbers))
        self.add(row, field, "min", min(numbers))
        self.add(row, field, "max", max(numbers))

    def add_vector(self, row: int, field: Hashable, numbers: Sequence[float]) -> None:
        self.vectors[row][f"{field}{SEPARATOR}vector"] = numbers

    def as_events(self, values: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
        return [values.get(row, {}) for row in range(self.rows)]

    def vector_cells(self) -> Batch:
        """A cell has a vector's length, and its tokens the direction."""
        events = self.as_events(self.vectors)
        found = [(name, *_direction(vector)) for x in events for name, vector in x.items()]
        names = {name: i for i, name in enumerate(dict.fromkeys(name for name, _, _ in found))}
        cells = np.zeros(len(found), CELL)
        cells["field"] = [names[name] for name, _, _ in found]
        cells["number"] = [norm for _, norm, _ in found]
        cells["flags"] = IS_VECTOR | HAS_TOKENS
        starts, runs = starts_of(list(map(len, events))), [run for _, _, run in found]
        tokens = Ragged(starts_of(list(map(len, runs)))[starts], np.concatenate(runs))
        return Batch(tuple(names), Ragged(starts, cells), tokens, [None] * self.rows)


def _direction(numbers: Sequence[float]) -> tuple[float, Any]:
    """A vector's length, and its direction as the words of a text's tokens.

    Large numbers are taken by their logarithm and the mean is removed, so that neither a few
    components nor an offset that all share decide the direction.
    """
    vector: Any = np.array(numbers, np.float64)
    sizes = np.abs(vector)
    vector = np.where(sizes > 1, np.sign(vector) * (1 + np.log(np.maximum(sizes, 1))), vector)
    vector -= vector.mean()
    if len(vector) > MOST_COMPONENTS:
        vector = np.bincount(np.arange(len(vector)) % MOST_COMPONENTS, vector)
    norm = math.sqrt(np.square(vector).sum())
    components = np.rint((vector / (norm or 1) + 1) * FIXED_POINT)
    return norm, np.concatenate([[len(vector), 0, 0], components]).astype(TOKEN)
