"""A hash table of 64-bit numbers, in a quarter of a dictionary's memory."""

from array import array

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 1024
_FULLEST = 0.6


class Index:
    """From fingerprints, which are random and never 0, to integers. Probing is linear."""

    def __init__(self) -> None:
        self.fill(np.zeros(0, np.uint64), np.zeros(0, np.int64))

    def fill(self, keys: NDArray[np.uint64], values: NDArray[np.int64]) -> None:
        """Replace the content. The keys must differ."""
        size = max(_SMALLEST, 1 << int(len(keys) / _FULLEST + 1).bit_length())
        self._keys, self._values = array("Q", [0]) * size, array("q", [0]) * size
        self._mask = size - 1
        slots = (keys & np.uint64(self._mask)).view(np.int64)
        order = slots.argsort()
        # In the order of their homes, each key lands at its own or just after the one before.
        rank = np.arange(len(keys))
        slots = np.maximum.accumulate(slots[order] - rank) + rank
        self._count = inside = int(slots.searchsorted(size))
        np.frombuffer(self._keys, np.uint64)[slots[:inside]] = keys[order[:inside]]
        np.frombuffer(self._values, np.int64)[slots[:inside]] = values[order[:inside]]
        for i in order[inside:]:
            self.set(int(keys[i]), int(values[i]))

    def get(self, key: int) -> int | None:
        slot = self._slot(key)
        return self._values[slot] if self._keys[slot] else None

    def set(self, key: int, value: int) -> None:
        slot = self._slot(key)
        self._count += not self._keys[slot]
        self._keys[slot], self._values[slot] = key, value
        if self._count > _FULLEST * len(self._keys):
            keys = np.frombuffer(self._keys, np.uint64)
            used = keys.nonzero()
            self.fill(keys[used], np.frombuffer(self._values, np.int64)[used])

    def remove(self, key: int) -> None:
        """The key must be there. Keys that had to pass it move up."""
        keys, values, mask = self._keys, self._values, self._mask
        gap = slot = self._slot(key)
        while other := keys[slot := (slot + 1) & mask]:
            if (slot - other) & mask >= (slot - gap) & mask:
                keys[gap], values[gap], gap = other, values[slot], slot
        keys[gap] = 0
        self._count -= 1

    def _slot(self, key: int) -> int:
        keys, mask = self._keys, self._mask
        slot = key & mask
        while (found := keys[slot]) and found != key:
            slot = (slot + 1) & mask
        return slot
