"""Splits events by the values of some fields, such as their country, to be scored apart."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamboost.core.jit import Ints
from streamboost.core.values import as_text

MISSING, OTHER = "(missing)", "(other)"
_LONGEST = 64  # characters of a value that are kept


class Segments:
    """Each field's first `most` values get a scoreboard each, and all later ones share one.

    An event waits with a key for each of its segments. That is a hash, so it means the same in
    every shard.
    """

    def __init__(self, new_board: Callable[[], Any]) -> None:
        self._new_board = new_board
        self._fields: Sequence[str] = ()
        self._most = 0
        self._sizes: Counter[str] = Counter()  # by field
        self._keys: dict[tuple[str, str], int] = {}  # by field and value
        self._boards: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._boards)

    def choose(self, fields: Sequence[str], most: int) -> None:
        """The segments of any other field are dropped."""
        self._fields, self._most = fields, most
        for name, value in [segment for segment in self._keys if segment[0] not in fields]:
            del self._boards[self._keys.pop((name, value))]
            del self._sizes[name]

    def add(self, name: str, value: str, board: Any = None) -> int:
        """The key of a segment, which gets a scoreboard if it has none."""
        if (name, value) not in self._keys:
            key = self._keys[name, value] = 1 + zlib.crc32(f"{name}={value}".encode())
            self._boards[key] = board or self._new_board()
            self._sizes[name] += value not in (MISSING, OTHER)
        return self._keys[name, value]

    def keys_of(self, events: Sequence[Mapping[str, Any]]) -> Ints:
        """By event and field."""
        keys = np.zeros((len(events), len(self._fields)), np.int64)
        for column, name in enumerate(self._fields):
            values = [event.get(name) for event in events]
            found = {value: self._key(name, value) for value in dict.fromkeys(values)}
            keys[:, column] = list(map(found.__getitem__, values))
        return keys

    def split(self, keys: Ints) -> Iterator[tuple[Any, Ints]]:
        """Each segment's scoreboard, with the rows of `keys` that belong to it."""
        for key in self._boards.keys() & np.unique(keys).tolist():
            yield self._boards[key], np.nonzero(keys == key)[0]

    def boards(self) -> Iterator[Any]:
        return iter(self._boards.values())

    def items(self) -> Iterator[tuple[tuple[str, str], Any]]:
        return ((segment, self._boards[key]) for segment, key in self._keys.items())

    def _key(self, name: str, value: Any) -> int:
        text = MISSING if value in (None, "") else as_text(value)[:_LONGEST]
        has_place = text == MISSING or (name, text) in self._keys or self._sizes[name] < self._most
        return self.add(name, text if has_place else OTHER)


def no_keys(events: int) -> Ints:
    """Of events that are in no segment."""
    return np.zeros((events, 0), np.int64)


def concatenate_keys(parts: Sequence[Ints]) -> Ints:
    """Events from before a field was added have fewer keys, and 0 is no segment's."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate(
        [p if p.shape[1] == width else np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in parts]
    )
