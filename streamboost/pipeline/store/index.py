"""A hash table from 64-bit keys to a few integers each, and the hashing of values into keys."""

import hashlib
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Ints, compiled
from streamboost.core.values import as_text

NO_KEY, NOT_FOUND = 0, -1
_SMALLEST = 64
# The share of a table's slots that is in use when it is made, and at most. Linear probing slows
# down in a full table, so only one for millions of keys trades speed for memory.
_LOADS, _LOADS_IF_LARGE = (0.3, 0.6), (0.64, 0.8)
_LARGE_KEYS = 2**21
_MOVED_AT_ONCE = 2**20  # slots


def fingerprints(values: Iterable[Any]) -> Ints:
    """A key for each value's text, and `NO_KEY` for None.

    Among ten million ids, a new one is taken for an old one once in 10¹² times.
    """
    new_hash, digests = hashlib.blake2b(digest_size=8).copy, []  # a copy is the quickest to make
    for value in values:
        if value is None:
            digests.append(bytes(8))
        else:
            hashed = new_hash()
            hashed.update(
                (value if type(value) is str else as_text(value)).encode("utf-8", "replace")
            )
            digests.append(hashed.digest())
    return np.frombuffer(bytearray().join(digests), "<i8")


@compiled
class KeyIndex(NamedTuple):
    """Open addressing with linear probing. Keys are random, so they serve as their own hashes."""

    keys: Ints  # (slots,) `NO_KEY` in a free slot
    values: NDArray[Any]  # (slots, width) integers of 64 or 32 bits
    used: Ints  # (1,) slots

    @classmethod
    def blank(cls, width: int, keys: int = 0, dtype: Any = np.int64) -> "KeyIndex":
        slots = max(_SMALLEST, int(keys / _loads(keys)[0]))
        values = np.zeros((slots, width), dtype)
        return cls(np.zeros(slots, np.int64), values, np.zeros(1, np.int64))

    def find(self, key: int) -> int:
        """The key's slot, or `NOT_FOUND`."""
        slot = self.probe(key)
        return slot if self.keys[slot] != NO_KEY else NOT_FOUND

    def claim(self, key: int) -> int:
        """The key's slot. A new key gets one whose values are 0."""
        slot = self.probe(key)
        if self.keys[slot] == NO_KEY:
            self.keys[slot] = key
            self.used[0] += 1
            for i in range(self.values.shape[1]):
                self.values[slot, i] = 0
        return slot

    def home(self, key: int) -> int:
        """The slot at which the search for a key starts. Its low bits serve as a fraction."""
        return (key & 0xFFFFFFFF) * len(self.keys) >> 32

    def after(self, slot: int) -> int:
        return slot + 1 if slot + 1 < len(self.keys) else 0

    def distance(self, start: int, slot: int) -> int:
        return slot - start if slot >= start else slot - start + len(self.keys)

    def probe(self, key: int) -> int:
        """The key's slot, or the free one at which the search for it ends."""
        slot = self.home(key)
        while self.keys[slot] != NO_KEY and self.keys[slot] != key:
            slot = self.after(slot)
        return slot

    def remove(self, gap: int) -> None:
        """Free a slot. Keys that had to pass it move up, so other slots may change."""
        slot = self.after(gap)
        while self.keys[slot] != NO_KEY:
            if self.distance(self.home(self.keys[slot]), slot) >= self.distance(gap, slot):
                self.keys[gap] = self.keys[slot]
                for i in range(self.values.shape[1]):
                    self.values[gap, i] = self.values[slot, i]
                gap = slot
            slot = self.after(slot)
        self.keys[gap] = NO_KEY
        self.used[0] -= 1


def _loads(keys: int) -> tuple[float, float]:
    return _LOADS if keys < _LARGE_KEYS else _LOADS_IF_LARGE


def reserve_keys(index: KeyIndex, more: int) -> KeyIndex:
    """The index, or a larger one in its place, with space for `more` keys.

    Keys lie in the same order in both. So the old one is cut short as the new one fills, from the
    end, and the two are never whole in memory together.
    """
    needed, width = int(index.used[0]) + more, index.values.shape[1]
    if needed <= _loads(needed)[1] * len(index.keys):
        return index
    larger = KeyIndex.blank(width, needed, index.values.dtype)
    for start in reversed(range(0, len(index.keys), _MOVED_AT_ONCE)):
        insert_keys(larger, index.keys[start:], index.values[start:])
        if start:
            index.keys.resize(start, refcheck=False)
            index.values.resize((start, width), refcheck=False)
    return larger


def insert_keys(index: KeyIndex, keys: Ints, values: NDArray[Any]) -> None:
    """Into space that has been reserved. Of equal keys the last holds, and `NO_KEY` is left out."""
    values = np.array(values, index.values.dtype).reshape(-1, index.values.shape[1])
    _INSERTERS[values.itemsize](index, np.array(keys, np.int64), values)


def _insert(index: KeyIndex, keys: Ints, values: NDArray[Any]) -> None:
    for row in range(len(keys)):
        if keys[row] != NO_KEY:
            slot = index.claim(keys[row])
            for i in range(values.shape[1]):
                index.values[slot, i] = values[row, i]


def _examples(dtype: Any) -> tuple[Any, ...]:
    index = KeyIndex.blank(2, dtype=dtype)
    return index, index.keys, index.values


_INSERTERS = {size: EntryPoint(_insert, partial(_examples, f"i{size}")) for size in (4, 8)}
ENTRY_POINTS = tuple(_INSERTERS.values())
