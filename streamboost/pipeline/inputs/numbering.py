"""Numbers a shard's events as they are taken, and remembers which records they were.

The join needs numbers that rise. A replay may merge the partitions in another order, so a number is
no identity. That is the event's *place*: its partition and offset, as one integer.
"""

import bisect
import operator
from collections.abc import Callable
from typing import Protocol

import numpy as np

from streamboost.core.jit import Ints
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.store.log import (
    Log,
    LogArchive,
    extend_rows,
    keep_rows,
    pop_rows,
    rows_of,
)

# Room for 131,072 partitions, each of which gets a million records a second for two years.
OFFSET_BITS = 46
_ROW = np.dtype([("number", "<i8"), ("place", "<i8")])
_SPARE_ROWS = 16_384  # those of events that have left are cleared away when they exceed the rest so
_offset = operator.attrgetter("offset")


def place_of(partitions: Ints | int, offsets: Ints) -> Ints:
    return np.left_shift(partitions, OFFSET_BITS) | offsets


def partitions_and_offsets(places: Ints) -> tuple[Ints, Ints]:
    return places >> OFFSET_BITS, places & (1 << OFFSET_BITS) - 1


class WaitingEvents(Protocol):
    @property
    def kept_events(self) -> int: ...
    @property
    def oldest_number(self) -> int | None: ...
    @property
    def kept_numbers(self) -> Callable[[], Ints]: ...


class Numbering:
    """As long as a shard reads only the partition with its own number, the offsets serve."""

    version = 1

    def __init__(self, shard: int, offset: int) -> None:
        # By partition, an offset before which every event has been learned or never will be.
        self.finished: dict[int, int] = {}
        self._shard, self._next = shard, offset
        self._logged_from: int | None = None  # numbers before this are offsets
        self._log, self._archive = Log.blank(_ROW, may_spill=True), LogArchive(_ROW)

    def assign(self, events: EventBatch, waiting: WaitingEvents | None) -> Ints:
        """Their numbers. Of all earlier events, only the places of those that wait are kept."""
        self._forget(waiting)
        offsets = np.fromiter(map(_offset, events.records), np.int64, events.size)
        if self._logged_from is None and events.partitions.count(self._shard) == events.size:
            self._next = int(offsets[-1]) + 1 if events.size else self._next
            return offsets
        return self.assign_places(place_of(np.array(events.partitions, np.int64), offsets))

    def assign_places(self, places: Ints) -> Ints:
        if self._logged_from is None:
            self._logged_from = self._next
        rows = np.empty(len(places), _ROW)
        rows["number"] = numbers = np.arange(self._next, self._next + len(places))
        rows["place"] = places
        self._log, self._next = extend_rows(self._log, rows), self._next + len(places)
        return numbers

    def places(self, numbers: Ints) -> Ints:
        """Of events that wait, or that were numbered last."""
        places = place_of(self._shard, numbers)
        if self._logged_from is not None:
            rows, logged = rows_of(self._log), numbers >= self._logged_from
            places[logged] = rows["place"][_positions(rows["number"], numbers[logged])]
        return places

    def _forget(self, waiting: WaitingEvents | None) -> None:
        oldest = waiting.oldest_number if waiting else None
        oldest = self._next if oldest is None else oldest
        if self._logged_from is None or oldest < self._logged_from:
            self.finished[self._shard] = oldest
        if not self._log.size():
            return
        gone = pop_rows(self._log, bisect.bisect_left(rows_of(self._log)["number"], oldest))
        partitions, offsets = partitions_and_offsets(gone["place"])
        self.finished.update(zip(partitions.tolist(), (offsets + 1).tolist(), strict=True))
        if waiting and self._log.size() > 2 * waiting.kept_events + _SPARE_ROWS:
            keep_rows(self._log, np.isin(rows_of(self._log)["number"], waiting.kept_numbers()))

    def dump(self) -> StoredPart:
        skipped, newest, segments = self._archive.dump(self._log)
        header = {"next": self._next, "logged_from": self._logged_from, "skipped": skipped}
        return StoredPart(self.version, header, {"newest": as_array(newest)}, segments)

    def restore(self, stored: StoredPart) -> None:
        header, newest = stored.header, stored.arrays["newest"].tobytes()
        self._next, self._logged_from = header["next"], header["logged_from"]
        self._log = self._archive.restore(header["skipped"], newest, stored.segments, _ROW, True)


def _positions(column: Ints, numbers: Ints) -> Ints:
    """As `searchsorted`, which would first copy the whole column out of its rows."""
    found = np.zeros(len(numbers), np.int64)
    for bit in reversed(range(len(column).bit_length())):
        further = np.minimum(found + (1 << bit), len(column))
        found = np.where(column[further - 1] < numbers, further, found)
    return found
