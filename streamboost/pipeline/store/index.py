"""A hash table from 64-bit keys to a few integers each, and the hashing of values into keys."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Ints, compiled
from streamboost.core.values import as_text

NO_KEY, NOT_FOUND = 0, -1
_SMALLEST = 64
# Linear probing slows down quickly in a fuller table.
_MAX_LOAD = 0.6


def fingerprints(values: Iterable[Any]) -> Ints:
    """A key for each value's text, and `NO_KEY` for None.

    Among ten million ids, a new one is taken for an old one once in 10¹² times.
    """
    blake2b, nothing = hashlib.blake2b, bytes(8)
    texts = [v if type(v) is str or v is None else as_text(v) for v in values]
    digests = [
        nothing if text is None else blake2b(text.encode(errors="replace"), digest_size=8).digest()
        for text in texts
    ]
    return np.frombuffer(bytearray().join(digests), "<i8")


@compiled
class KeyIndex(NamedTuple):
    """Open addressing with linear probing. Keys are random, so they serve as their own hashes."""

    keys: Ints  # (slots,) `NO_KEY` in a free slot
    values: Ints  # (slots, width)
    used: Ints  # (1,) slots

    @classmethod
    def blank(cls, width: int, keys: int = 0) -> "KeyIndex":
        slots = max(_SMALLEST, 1 << int(keys / _MAX_LOAD).bit_length())
        return cls(*(np.zeros(shape, np.int64) for shape in (slots, (slots, width), 1)))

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

    def probe(self, key: int) -> int:
        """The key's slot, or the free one at which the search for it ends."""
        mask = len(self.keys) - 1
        slot = key & mask
        while self.keys[slot] != NO_KEY and self.keys[slot] != key:
            slot = (slot + 1) & mask
        return slot

    def remove(self, gap: int) -> None:
        """Free a slot. Keys that had to pass it move up, so other slots may change."""
        mask = len(self.keys) - 1
        slot = (gap + 1) & mask
        while self.keys[slot] != NO_KEY:
            home = self.keys[slot] & mask
            if (slot - home) & mask >= (slot - gap) & mask:
                self.keys[gap] = self.keys[slot]
                for i in range(self.values.shape[1]):
                    self.values[gap, i] = self.values[slot, i]
                gap = slot
            slot = (slot + 1) & mask
        self.keys[gap] = NO_KEY
        self.used[0] -= 1


def reserve_keys(index: KeyIndex, more: int) -> KeyIndex:
    """The index, or a larger copy of it, with space for `more` keys."""
    needed = int(index.used[0]) + more
    if needed <= _MAX_LOAD * len(index.keys):
        return index
    larger = KeyIndex.blank(index.values.shape[1], needed)
    _insert_all(larger, index.keys, index.values)
    return larger


def index_of(keys: Ints, values: Ints) -> KeyIndex:
    """An index with one value a key. Of equal keys the last holds, and `NO_KEY` is left out."""
    index = KeyIndex.blank(1, len(keys))
    _insert_all(index, np.array(keys, np.int64), np.array(values, np.int64).reshape(-1, 1))
    return index


def _insert(index: KeyIndex, keys: Ints, values: Ints) -> None:
    for row in range(len(keys)):
        if keys[row] != NO_KEY:
            slot = index.claim(keys[row])
            for i in range(values.shape[1]):
                index.values[slot, i] = values[row, i]


_insert_all = EntryPoint(_insert, lambda: (KeyIndex.blank(2), *KeyIndex.blank(2)[:2]))
ENTRY_POINTS = (_insert_all,)
