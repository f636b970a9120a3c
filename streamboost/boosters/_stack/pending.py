"""What was known of recent events when they were predicted, kept until their labels come."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.lanes import Singles, singles
from streamboost.core.jit import Flags, Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.state import require_finite
from streamboost.features.gate import field_index
from streamboost.features.table import ABSENT, Table, combine

_FIRST_SLOTS = 256
_BYTES, _BYTES_A_CLASS = 1_700_000, 250_000
# Labels count as late for this many after one that was.
_LATENESS_MEMORY = 2000
# In place of a key: whatever event is learned next.
_ANY_EVENT = np.uint64(1)


@compiled
class Pending(NamedTuple):
    """A prediction's record is found again by a hash of the event's row.

    It has two notes for each category field, and then the parts' scores: for classes, less those
    of class 0. The latest record is kept apart, so that an event which is learned at once never
    enters the table. There each has a random merit, mostly low and seldom very high: so however
    many events wait for however long, a sample of their records lasts until the labels come.
    """

    d: int
    k: int
    first_score: int  # that is kept
    first_part: int
    parts: int  # that are kept
    table: Table
    latest_key: NDArray[np.uint64]  # (1,) 0 for none
    latest: Singles  # its record
    late: Ints  # (1,) labels until they count as prompt again
    tmp_key: NDArray[np.uint64]  # (1,) of the last forward pass
    tmp_paused: Flags  # (1,) predictions are not kept

    @classmethod
    def blank(
        cls, d: int, loss: Loss, parts: range, size_factor: int, size: float = 1.0
    ) -> "Pending":
        """`size` is a factor on the bytes that the table may reach."""
        k, first_score = loss.k, int(loss.is_relative())
        width = 2 * field_index(d) + len(parts) * max(k - first_score, 0)
        return cls(
            d,
            k,
            first_score,
            parts.start,
            len(parts),
            Table.blank(
                width, _FIRST_SLOTS * size_factor, int(size * (_BYTES + _BYTES_A_CLASS * k))
            ),
            latest_key=np.zeros(1, np.uint64),
            latest=singles(width),
            late=np.zeros(1, np.int64),
            tmp_key=np.zeros(1, np.uint64),
            tmp_paused=np.zeros(1, bool),
        )

    def take_over(self, old: "Pending") -> None:
        """Move the logits past new notes. Those of fewer classes are of no use.

        The model grows just before it learns an event, which is most likely the latest, and new
        columns change that event's hash.
        """
        if (self.d, self.k) == (old.d, old.k):
            return
        if self.k != old.k:
            self.table.empty()
        start, added = old.notes(), self.notes() - old.notes()
        logits = self.table.values[:, start:]
        logits[...] = np.roll(logits, added, axis=1)
        self.latest[start:] = 0.0
        self.latest_key[0] = _ANY_EVENT if old.latest_key[0] else 0

    def check(self) -> None:
        require_finite(self)

    def notes(self) -> int:
        return 2 * field_index(self.d)

    def is_latest(self) -> bool:
        return self.latest_key[0] == self.tmp_key[0] or self.latest_key[0] == _ANY_EVENT

    def is_waiting(self) -> bool:
        """Whether the event of the last forward pass has been predicted, and not learned since."""
        return self.is_latest() or self.table.find(self.tmp_key[0]) != ABSENT

    @not_inlined
    def forward(self, x: Floats, summary: Floats, signal: Floats) -> None:
        """Hash the row. If the event is waiting, overwrite both notes with those of its record."""
        key, d = np.uint64(1), self.d
        for j in range(len(x)):
            if not math.isnan(x[j]):  # so that later columns and padding change nothing
                key = combine(key + np.uint64(j if j < d else 0), np.float64(x[j]).view(np.uint64))
        self.tmp_key[0] = max(key, _ANY_EVENT + np.uint64(1))
        slot, is_latest = self.table.find(self.tmp_key[0]), self.is_latest()
        for field in range(len(summary)):
            signal[field] = np.float32(signal[field])  # as it would come back from a record
            if is_latest:
                summary[field], signal[field] = self.latest[2 * field], self.latest[2 * field + 1]
            elif slot != ABSENT:
                record = self.table.values[slot]
                summary[field], signal[field] = record[2 * field], record[2 * field + 1]

    def recorded(self, part: int, otherwise: float) -> float:
        """A part's last score in the record of the last forward pass's event, if that waits."""
        slot, cell = self.table.find(self.tmp_key[0]), self.cell(part, self.k - 1)
        if self.latest_key[0] == self.tmp_key[0]:
            return self.latest[cell]
        return otherwise if slot == ABSENT else self.table.values[slot, cell]

    def shelve_latest(self) -> None:
        """Move the latest record to the table, unless it is that of the last forward pass."""
        key: Any = self.latest_key[0]
        if key and not self.is_latest():
            merit = 2.0**16 / (1.0 + (key & np.uint64(0xFFFF)))
            table, used = self.table, self.table.used[0]
            record = table.values[table.claim(key, merit)]
            # A young table may lose so many that the first to be found would come too late.
            if table.used[0] == used and len(table.tag) < table.capacity:
                self.late[0] = _LATENESS_MEMORY
            for i in range(len(self.latest)):
                record[i] = self.latest[i]

    def cell(self, part: int, c: int) -> int:
        return self.notes() + self.parts * (c - self.first_score) + part - self.first_part

    @not_inlined
    def keep(self, summary: Floats, signal: Floats, logits: Singles) -> None:
        """Make the record of an event that is not waiting."""
        self.shelve_latest()
        self.latest_key[0] = self.tmp_key[0]
        for field in range(len(summary)):
            self.latest[2 * field], self.latest[2 * field + 1] = summary[field], signal[field]
        for part in range(self.first_part, self.first_part + self.parts):
            base = logits[part * self.k] if self.first_score else np.float32(0.0)
            for c in range(self.first_score, self.k):
                self.latest[self.cell(part, c)] = logits[part * self.k + c] - base

    @not_inlined
    def recall(self, logits: Singles) -> bool:
        """Replace the parts' logits with those of the event's prediction, and drop its record.

        Returns whether the parts may be judged by them. They may not if the record is lost, or
        never was, while labels are late: the part that follows the last few labels would look best.
        """
        self.shelve_latest()
        prompt = self.is_latest()
        self.latest_key[0] = 0
        for i in range(len(self.latest)):
            self.latest[i] = 0.0
        self.late[0] = max(self.late[0] - 1, 0)
        slot = self.table.find(self.tmp_key[0])
        if slot == ABSENT:
            return prompt or self.late[0] == 0
        record = self.table.values[slot]
        for part in range(self.first_part, self.first_part + self.parts):
            for c in range(self.k):
                is_kept = c >= self.first_score
                logits[part * self.k + c] = record[self.cell(part, c)] if is_kept else 0.0
        for i in range(len(record)):
            record[i] = 0.0
        self.table.release(slot)
        self.late[0] = _LATENESS_MEMORY
        return True
