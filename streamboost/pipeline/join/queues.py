"""What the join remembers: events that wait, labels that came early, and ids that have left."""

import bisect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, Ints, compiled
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.store.index import NO_KEY, NOT_FOUND, KeyIndex, insert_keys, reserve_keys
from streamboost.pipeline.store.log import Log, chunks_of, keep_rows, reserve_rows, rows_of
from streamboost.pipeline.watermark import WATERMARK_RECORDS, credible

# In place of a label, in a row that has left the middle of its queue.
GONE = -2
# In place of a label, for an event whose outcome will never be known.
UNKNOWABLE = -3
# What has become of an id, in place of the handle of its waiting event.
LABELLED, EXPIRED, UNSEEN = -1, -2, -3

# An event's number is from `Numbering`. A label is an index into the join's list of them.
STORED_EVENT = [("number", "<i8"), ("key", "<i8"), ("since", "<f8")]
# What changes while it waits.
EVENT_STATUS = [
    ("received_at", "<f8"),  # when its label was read, by the wall clock
    ("amount", "<f8"),  # of its label, or 0 for a class
    ("delay", "<f4"),  # its age then
    ("label", "<i2"),
    ("learned", "<i2"),  # the label that the models know it by
    ("had_turn", "?"),  # to be learned as the default
    ("finished", "?"),  # it is learned and scored, and only a correction can change that
]
WAITING_EVENT = np.dtype([*STORED_EVENT, *EVENT_STATUS])
EARLY_LABEL = np.dtype(
    [("key", "<i8"), ("since", "<f8"), ("received_at", "<f8"), ("label", "<i8"), ("amount", "<f8")]
)
DEPARTED_ID = np.dtype([("key", "<i8"), ("fate", "i1")])

# Ids are remembered for this many events after they have left, to tell when one is sent again.
REMEMBERED_IDS = 1_000_000
# Rows that have left are cleared away when they outnumber the others by this many.
_SPARE_ROWS = 4096
# A *handle* is the low bits of an event's position in its queue. It keeps the index of ids small.
_HANDLE_MASK = 2**31 - 1
# Statuses are stored in pages of so many events, and only pages that may have changed are redone.
STATUS_PAGE, _PAGE_FLAGS = 16_384, 4096


@compiled
class EventQueue(NamedTuple):
    """The waiting events, by rising number."""

    log: Log
    live: Ints  # (2,) the rows that are not `GONE`, and those of them that are finished
    touched: Flags  # by page of statuses, in a ring

    @classmethod
    def of(cls, log: Log) -> "EventQueue":
        live = np.zeros(2, np.int64)
        for rows in chunks_of(log):
            live += np.sum(rows["label"] != GONE), np.sum(rows["finished"])
        return cls(log._replace(may_spill=True), live, np.zeros(_PAGE_FLAGS, bool))

    def at(self, position: int) -> Any:
        """An event's row, whose status may then be changed."""
        self.touched[position // STATUS_PAGE % _PAGE_FLAGS] = True
        return self.log.at(position)

    def is_touched(self, page: int) -> bool:
        return self.touched[page % _PAGE_FLAGS]

    def size(self) -> int:
        return self.live[0]

    def finished(self) -> int:
        return self.live[1]

    def waiting(self) -> int:
        return self.live[0] - self.live[1]

    def finish(self, row: Any) -> None:
        self.live[1] += not row["finished"]
        row["finished"] = True

    def append(self, number: int, key: int, since: float) -> Any:
        """An event whose time is far ahead of the next ones' gets theirs, or it would block all."""
        log = self.log
        for position in range(max(log.head(), log.tail() - WATERMARK_RECORDS + 1), log.tail()):
            corrected = credible(log.at(position)["since"], since)
            if corrected != log.at(position)["since"]:
                log.change(position)["since"] = corrected
        row = log.append()
        row["number"], row["key"], row["since"] = number, key, since
        row["label"] = row["learned"] = NO_LABEL
        row["received_at"] = row["delay"] = row["amount"] = 0.0
        row["had_turn"] = row["finished"] = False
        self.live[0] += 1
        return row

    def take_back(self, events: int, time: float) -> None:
        """The last so many events have come no later than `time`."""
        for position in range(self.log.first_of_last(events), self.log.tail()):
            if self.log.at(position)["since"] > time:
                self.log.change(position)["since"] = time

    def newest_handle(self) -> int:
        return self.log.tail() - 1 & _HANDLE_MASK

    def find(self, handle: int) -> Any:
        """The row of an event that waits."""
        return self.at(self.log.head() + (handle - self.log.head() & _HANDLE_MASK))

    def position_of(self, number: int) -> int:
        """In the log, of the first event with this number or a higher one."""
        low, high = self.log.head(), self.log.tail()
        while low < high:
            middle = (low + high) // 2
            if self.log.at(middle)["number"] < number:
                low = middle + 1
            else:
                high = middle
        return low

    def number_after(self, start: int, time: float, otherwise: int) -> int:
        """Of the first event, from the number `start` on, that came after `time`."""
        for position in range(self.position_of(start), self.log.tail()):
            if self.log.at(position)["since"] > time:
                return self.log.at(position)["number"]
        return otherwise

    def oldest(self) -> Any:
        return self.at(self.log.head())

    def remove(self, row: Any) -> None:
        self.live[0] -= 1
        self.live[1] -= row["finished"]
        row["label"], row["finished"] = GONE, False
        while self.log.size() and self.oldest()["label"] == GONE:
            self.log.pop()

    def numbers(self, start: int = 0) -> Ints:
        """Of the events that wait, from the number `start` on. For Python only."""
        chunks = chunks_of(self.log, _first_from(rows_of(self.log), start))
        found = [rows["number"][rows["label"] != GONE] for rows in chunks]
        return np.concatenate([np.zeros(0, np.int64), *found])

    def compact(self) -> bool:
        """Now and then, clear away rows that have left. Returns whether handles have changed."""
        if self.log.size() <= 2 * self.size() + _SPARE_ROWS:
            return False
        keep = np.concatenate([rows["label"] != GONE for rows in chunks_of(self.log)])
        keep[-WATERMARK_RECORDS:] = True  # `append` counts on its neighbours
        keep_rows(self.log, keep)
        self.touched[:] = True
        return True

    def reserved(self, more: int) -> "EventQueue":
        return self._replace(log=reserve_rows(self.log, more))


def _first_from(rows: NDArray[Any], number: int) -> int:
    """NumPy's `searchsorted` would copy the whole column first."""
    return bisect.bisect_left(rows["number"], number)


@compiled
class EarlyLabels(NamedTuple):
    """Labels whose events have not come, the oldest first."""

    log: Log
    positions: KeyIndex

    @classmethod
    def of(cls, rows: NDArray[Any]) -> "EarlyLabels":
        positions = KeyIndex.blank(1, len(rows))
        insert_keys(positions, rows["key"], np.arange(len(rows)))
        return cls(Log.of(rows), positions)

    def size(self) -> int:
        return self.positions.used[0]

    def holds(self, key: int) -> bool:
        return self.positions.find(key) != NOT_FOUND

    def append(self, key: int, since: float, received_at: float, label: int, amount: float) -> None:
        self.positions.values[self.positions.claim(key), 0] = self.log.tail()
        row = self.log.append()
        row["key"], row["since"], row["label"] = key, since, label
        row["received_at"], row["amount"] = received_at, amount

    def take_back(self, labels: int, time: float) -> None:
        """The last so many labels have come no later than `time`."""
        for position in range(self.log.first_of_last(labels), self.log.tail()):
            self.log.at(position)["since"] = min(self.log.at(position)["since"], time)

    def oldest(self) -> Any:
        return self.log.at(self.log.head())

    def take(self, key: int) -> tuple[int, float]:
        """Remove the label for this key, and return it with its amount. Or else `NO_LABEL`."""
        slot = self.positions.find(key)
        if slot == NOT_FOUND:
            return NO_LABEL, 0.0
        row = self.log.at(self.positions.values[slot, 0])
        label, amount, row["label"] = row["label"], row["amount"], GONE
        self.positions.remove(slot)
        while self.log.size() and self.oldest()["label"] == GONE:
            self.log.pop()
        return label, amount

    def rows(self) -> NDArray[Any]:
        """A copy. For Python only."""
        rows = rows_of(self.log)
        return rows[rows["label"] != GONE]

    def reserved(self, more: int) -> "EarlyLabels":
        crowded = self.log.size() > 2 * self.size() + _SPARE_ROWS
        log, positions = EarlyLabels.of(self.rows()) if crowded else self
        return EarlyLabels(reserve_rows(log, more), reserve_keys(positions, more))


@compiled
class KnownIds(NamedTuple):
    """Each id's waiting event, or its fate. Of those that have left, the last `limit` are kept."""

    fates: KeyIndex
    departed: Log
    limit: int

    @classmethod
    def of(cls, departed: Log, events: EventQueue, limit: int) -> "KnownIds":
        left = rows_of(departed)
        ids = cls(KeyIndex.blank(1, len(left) + int(events.size()), np.int32), departed, limit)
        insert_keys(ids.fates, left["key"], left["fate"])
        ids.point_to(events)
        return ids

    def point_to(self, events: EventQueue) -> None:
        """Note the handle of each event that waits. For Python only."""
        position = int(events.log.head())
        for rows in chunks_of(events.log):
            kept = np.flatnonzero(rows["label"] != GONE)
            insert_keys(self.fates, rows["key"][kept], position + kept & _HANDLE_MASK)
            position += len(rows)

    def get(self, key: int) -> int:
        """The handle of the id's waiting event, or `LABELLED`, `EXPIRED` or `UNSEEN`."""
        slot = self.fates.find(key)
        return UNSEEN if slot == NOT_FOUND else self.fates.values[slot, 0]

    def set(self, key: int, value: int) -> None:
        if key != NO_KEY:
            self.fates.values[self.fates.claim(key), 0] = value

    def leave(self, key: int, fate: int) -> None:
        if key == NO_KEY:
            return
        self.set(key, fate)
        self.departed.reuse_space()
        row = self.departed.append()
        row["key"], row["fate"] = key, fate
        while self.departed.size() > self.limit:
            slot = self.fates.find(self.departed.pop()["key"])
            if slot != NOT_FOUND and self.fates.values[slot, 0] < 0:
                self.fates.remove(slot)

    def reserved(self, new: int, leaving: int) -> "KnownIds":
        departed = reserve_rows(self.departed, min(leaving, 2 * self.limit))
        return KnownIds(reserve_keys(self.fates, new), departed, self.limit)
