"""A hash table of fixed size, which makes room by dropping what has been used least."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core import rng
from streamboost.core.jit import Ints, compiled, kernel
from streamboost.features.prefetch import prefetch

ABSENT = -1
_WAYS = 4
_DOUBLINGS = 7
_HEADER = 2  # the tag and the merit


@kernel
def combine(key: Any, number: Any) -> Any:
    """A 64-bit hash of a hash and a whole number."""
    return rng.mix(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(number))


@kernel
def _tag(key: Any) -> Any:
    return np.uint32(max(key >> np.uint64(32), np.uint64(1)))


@kernel
def _first_slot(tag: Any, slots: int) -> Any:
    return (np.int64(tag) * (slots // _WAYS) >> 32) * _WAYS


@compiled
class Table(NamedTuple):
    """A key can be in one of four slots. Keys are kept, so two never share their values.

    A new key takes the slot of least merit, and the other three lose up to 1 of theirs, as in the
    Misra-Gries count. So a flood of keys that never return displaces only its own kind, and a key
    that has stopped coming gives way in the end.
    """

    capacity: int  # the slots that it may grow to
    used: Ints  # (1,) slots
    tag: NDArray[np.uint32]  # (slots,) 32 bits of the key; 0 if the slot is free
    merit: NDArray[np.float32]
    values: NDArray[np.float32]  # (slots, width), 0 for a new key

    @classmethod
    def blank(cls, width: int, slots: int, most_bytes: int) -> "Table":
        """At least `slots`, within the limit. Sizes only double, so that growing drops no key."""
        cells = _HEADER + max(width, 1)
        size = _WAYS * max((most_bytes // (4 * cells) >> _DOUBLINGS) // _WAYS, 1)
        capacity = size << _DOUBLINGS
        while size < min(slots, capacity):
            size *= 2
        # Side by side, so that looking up a key waits for memory once and not three times.
        block = np.zeros((size, cells), np.float32)
        views = block.view(np.uint32)[:, 0], block[:, 1], block[:, _HEADER:]
        return cls(capacity, np.zeros(1, np.int64), *views)

    def take_over(self, old: "Table") -> None:
        """Rehash if the number of slots has changed, as with age or with wider values."""
        if len(self.tag) != len(old.tag):
            self.rehash(old)

    def rehash(self, old: "Table") -> None:
        """Hold the keys of `old` and no others. Where they do not all fit, merit decides."""
        self.empty()
        held = np.flatnonzero(old.tag)
        first = _first_slot(old.tag[held], len(self.tag))
        order = np.lexsort((-old.merit[held], first))
        held, first = held[order], first[order]
        way = np.arange(len(first)) - np.searchsorted(first, first)
        held, slot = held[way < _WAYS], (first + way)[way < _WAYS]
        self.tag[slot], self.merit[slot] = old.tag[held], old.merit[held]
        self.values[slot, : old.values.shape[1]] = old.values[held]
        self.used[0] = len(slot)

    def empty(self) -> None:
        for array in self.used, self.tag, self.merit, self.values:
            array.fill(0)

    def has_capacity(self) -> bool:
        return len(self.tag) == self.capacity or 2 * self.used[0] < len(self.tag)

    def prefetch(self, key: Any) -> None:
        """Call it for all of an event's keys before finding any."""
        first = _first_slot(_tag(key), len(self.tag))
        for way in range(_WAYS):
            prefetch(self.tag, first + way)

    def find(self, key: Any) -> int:
        """The key's slot, or `ABSENT`."""
        tag = _tag(key)
        first, found = _first_slot(tag, len(self.tag)), ABSENT
        for slot in range(first, first + _WAYS):
            found = slot if self.tag[slot] == tag else found
        return found

    def claim(self, key: Any, merit: float) -> int:
        """The key's slot, which is made if need be, with `merit` added."""
        tag = _tag(key)
        first = least = _first_slot(tag, len(self.tag))
        for slot in range(first, first + _WAYS):
            if self.tag[slot] == tag:
                self.merit[slot] += merit
                return slot
            if self.tag[least] and (not self.tag[slot] or self.merit[slot] < self.merit[least]):
                least = slot
        lost = min(self.merit[least], np.float32(1.0))
        for slot in range(first, first + _WAYS):
            self.merit[slot] -= lost
        self.used[0] += not self.tag[least]
        self.tag[least], self.merit[least] = tag, merit
        for i in range(self.values.shape[1]):
            self.values[least, i] = 0.0
        return least

    def release(self, slot: int) -> None:
        self.tag[slot], self.merit[slot] = 0, 0.0
        self.used[0] -= 1
