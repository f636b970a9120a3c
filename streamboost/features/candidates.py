"""Which new fields get columns at once, and which must first show that they recur.

Columns are never given back. So the keys of a map that keep changing, the words of a bag and the
fields of one freak event must get none: they would leave none for a field that comes later. Until
such a field has its columns, it is read as a hashed token.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from streamboost.core.errors import FormatError
from streamboost.core.state import Arrays
from streamboost.features import text
from streamboost.features.shapes.derived import source_field

# An object's keys are taken to change if an event lacks most of at least this many.
_FEWEST_KEYS = 8
# A field in doubt must come in this many events, and in a share of all that have any such field.
_SIGHTINGS = 10
# Counting starts again after this many events. Within that, so many names are counted.
_PERIOD, _MOST_NAMES = 1000, 8192
_STORED_AS = "candidates.sightings"
_DEEPEST = 16

# An object's flat name, which is "" for the event itself, and the name of a field in it.
Step = tuple[str, Hashable]


class Candidate(NamedTuple):
    """A kind of column that a cell lacks. Like a `Key`, it starts with the cell's name."""

    name: Hashable
    kind: int
    share: float  # of the events, in which it must come. 0 if it is not in doubt
    is_minor: bool  # it may take only the first half of the columns
    is_main: bool  # the value's plainest reading, without which it is not used


class Sightings:
    """How often each field in doubt has lately come in an event that was learned."""

    def __init__(self) -> None:
        self._events = 0
        self._counts: dict[int, int] = {}  # by the name's hash, since a map's keys may be data

    def suffice(self, candidate: Candidate) -> bool:
        """Whether they do with one more, that of the event at hand."""
        if not candidate.share:
            return True
        count = self._counts.get(_hashed(candidate), 0) + 1
        return count >= max(_SIGHTINGS, candidate.share * (self._events + 1))

    def add(self, candidates: Iterable[Candidate]) -> None:
        """Count those of one event."""
        names = sorted({_hashed(candidate) for candidate in candidates if candidate.share})
        if not names:
            return
        if self._events == _PERIOD:
            self._events, self._counts = 0, {}
        self._events += 1
        counts = self._counts
        for name in names:
            if name in counts or len(counts) < _MOST_NAMES:
                counts[name] = counts.get(name, 0) + 1

    def arrays(self) -> Arrays:
        """None, if no field has ever been in doubt. The first row has the number of events."""
        rows = [(0, self._events), *self._counts.items()]
        return {_STORED_AS: np.array(rows, np.uint32)} if self._events else {}

    def restore(self, arrays: Arrays) -> Arrays:
        """Returns the arrays that are not its own."""
        if (stored := arrays.get(_STORED_AS)) is not None:
            is_table = stored.dtype == np.uint32 and stored.shape[1:] == (2,) and len(stored)
            if not is_table or stored[0, 1] > _PERIOD:
                raise FormatError(f"array {_STORED_AS} of the saved model is malformed")
            (_, self._events), *counts = stored.tolist()
            self._counts = dict(counts)
        return {name: array for name, array in arrays.items() if name != _STORED_AS}


class Objects:
    """The objects in which many fields have columns. The event itself is one."""

    def __init__(self, fields: Iterable[Hashable]) -> None:
        children: defaultdict[str, set[Hashable]] = defaultdict(set)
        for name in fields:
            for parent, child in _path(name):
                children[parent].add(child)
        self._large = {name: own for name, own in children.items() if len(own) >= _FEWEST_KEYS}

    def changing(
        self, new: Iterable[Hashable], present: Collection[Hashable]
    ) -> dict[Hashable, str]:
        """For each new field that is a new key of an object whose keys change, that object.

        They change if the event, whose fields are `present`, lacks most of those with columns.
        """
        large = self._large
        found = dict.fromkeys(large, 0)
        for parent, child in {step for name in present for step in _path(name)} if large else ():
            if parent in large:
                found[parent] += child in large[parent]
        maps = {name: own for name, own in large.items() if 2 * found[name] < len(own)}
        return {
            name: parent
            for name in (new if maps else ())
            for parent, child in _path(name)
            if parent in maps and child not in maps[parent]
        }


@functools.lru_cache(4096)
def _path(name: Hashable) -> tuple[Step, ...]:
    """From the event down to the field that a cell of this name was read from."""
    field = source_field(name)
    if type(field) is not str:
        return (("", field),)
    parts = field.split(".", _DEEPEST)
    return tuple((".".join(parts[:i]), part) for i, part in enumerate(parts))


def _hashed(candidate: Candidate) -> int:
    return text.hashed(f"{candidate.kind}{candidate.name}")
