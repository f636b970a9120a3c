"""What the parts said of recent predictions, kept until their labels come."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.lanes import Singles, singles
from streamboost.core.jit import Flags, Floats, Ints, compiled
from streamboost.core.state import require_finite
from streamboost.features.table import ABSENT, Table, combine

_FIRST_SLOTS = 256
_BYTES, _BYTES_A_CLASS = 2_000_000, 250_000
# Labels count as late for this many after one that was.
_LATENESS_MEMORY = 2000


@compiled
class Pending(NamedTuple):
    """Predictions are found again by a hash of the event's features.

    The latest is kept apart, so that an event which is learned at once leaves no trace. The others
    go to a table, each with a random merit of heavy tail: however many are waiting, a sample of
    them lasts until its labels come.
    """

    d: int
    table: Table
    latest_key: NDArray[np.uint64]  # (1,) 0 for none
    latest: Singles  # (parts * classes,)
    late: Ints  # (1,) labels until they count as prompt again
    tmp_key: NDArray[np.uint64]  # (1,) of the event looked at
    tmp_paused: Flags  # (1,) predictions are not kept

    @classmethod
    def blank(cls, d: int, parts: int, k: int, room: int) -> "Pending":
        table = Table.blank(parts * k, _FIRST_SLOTS * room, _BYTES + _BYTES_A_CLASS * k)
        key = np.zeros(1, np.uint64)
        return cls(
            d, table, key, singles(parts * k), np.zeros(1, np.int64), key.copy(), np.zeros(1, bool)
        )

    def take_over(self, old: "Pending") -> None:
        """What was said of fewer classes is of no use, and new columns change the latest's hash."""
        if len(self.latest) != len(old.latest):
            self.table.empty()
        if (self.d, len(self.latest)) != (old.d, len(old.latest)):
            self.drop_latest()

    def check(self) -> None:
        require_finite(self)

    def drop_latest(self) -> None:
        self.latest_key[0] = 0
        for i in range(len(self.latest)):
            self.latest[i] = 0.0

    def forward(self, x: Floats) -> None:
        """Hash the row in a way that later columns and padding do not change."""
        key, d = np.uint64(1), self.d
        for j in range(len(x)):
            if not math.isnan(x[j]):
                key = combine(key + np.uint64(j if j < d else 0), np.float64(x[j]).view(np.uint64))
        self.tmp_key[0] = key

    def shelve_latest(self) -> None:
        """Move the latest prediction to the table, unless it is of the event looked at."""
        key: Any = self.latest_key[0]
        if key and key != self.tmp_key[0]:
            merit = 2.0**16 / (1.0 + (key & np.uint64(0xFFFF)))
            table, used = self.table, self.table.used[0]
            values = table.values[table.claim(key, merit)]
            # A young table may lose so many that the first to be found would come too late.
            if table.used[0] == used and len(table.tag) < table.capacity:
                self.late[0] = _LATENESS_MEMORY
            for i in range(len(values)):
                values[i] = self.latest[i]

    def keep(self, logits: Singles) -> None:
        if not self.tmp_paused[0]:
            self.shelve_latest()
            self.latest_key[0] = self.tmp_key[0]
            for i in range(len(logits)):
                self.latest[i] = logits[i]

    def recall(self, logits: Singles) -> bool:
        """Replace what the parts say now with what they said when they predicted the event.

        Returns whether they may be judged by it. They may not if that is lost, or never was, while
        labels are late: the part that follows the last few labels would look best.
        """
        self.shelve_latest()
        prompt = self.latest_key[0] == self.tmp_key[0]
        self.drop_latest()
        self.late[0] = max(self.late[0] - 1, 0)
        slot = self.table.find(self.tmp_key[0])
        if slot == ABSENT:
            return prompt or self.late[0] == 0
        values = self.table.values[slot]
        for i in range(len(logits)):
            logits[i] = logits[i] if prompt else values[i]
            values[i] = 0.0
        self.table.release(slot)
        self.late[0] = _LATENESS_MEMORY
        return True
