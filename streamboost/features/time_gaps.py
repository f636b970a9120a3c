"""Finds the stream's clock among the time fields, and chooses what each other time counts from."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.state import require_within
from streamboost.features.evidence import KeyTests, Residual, pair_index
from streamboost.features.table import combine

# Time fields that are compared with one another. Any more count from the clock.
MOST_TIMES = 16
NONE = -1
_GAPS = MOST_TIMES * (MOST_TIMES + 1) // 2
_SKETCH_CELLS = 2048
_MEMORY, _PRESENCE_MEMORY = 100_000.0, 1000.0
# A series follows the stream if its mean step is at most this part of its mean deviation. That
# ratio is 1.4 for values in random order, and this is reached by about 20 values in a row.
_ORDERED, _LEAST_TO_JUDGE = 0.2, 30.0
# A new reference must beat the z-score of the present one, times the first and plus the second,
# because what the trees have learned of the column is lost.
_SWITCH_FACTOR, _SWITCH_MARGIN = 1.2, 3.0
_CLOCK_LOYALTY = 1.1
_SECONDS_A_DAY = 86_400.0


@compiled
class Series(NamedTuple):
    """Running means of several series of numbers, in the order in which events are first seen."""

    seen: Floats
    mean: Floats
    deviation: Floats  # absolute
    last: Floats
    step: Floats  # absolute, from one value to the next
    changes: Floats  # the share of steps that are not 0

    @classmethod
    def blank(cls, n: int) -> "Series":
        return cls(*(np.zeros(n) for _ in cls._fields))

    def add(self, i: int, value: float) -> None:
        if self.seen[i] == 0.0:
            self.mean[i] = self.last[i] = value
        self.seen[i] += 1.0
        rate = 1.0 / min(self.seen[i], _MEMORY)
        self.deviation[i] += rate * (abs(value - self.mean[i]) - self.deviation[i])
        self.mean[i] += rate * (value - self.mean[i])
        self.step[i] += rate * (abs(value - self.last[i]) - self.step[i])
        self.changes[i] += rate * ((value != self.last[i]) - self.changes[i])
        self.last[i] = value

    def is_known(self, i: int) -> bool:
        return self.seen[i] >= _LEAST_TO_JUDGE

    def is_ordered(self, i: int) -> bool:
        """Whether it follows the stream, or is constant."""
        return self.is_known(i) and self.step[i] <= _ORDERED * self.deviation[i]


@compiled
class TimeGaps(NamedTuple):
    """A time's column of days is its gap to the reference field that has predicted labels best.

    A gap that follows the stream is never chosen, because its future values have not been seen.
    The date itself is a candidate only where there is no clock, as with a lone date of birth.
    Fields are numbered as they are first learned. A gap has the `pair_index` of its fields, and a
    field's own date that of the field with itself.
    """

    fields: Ints  # (1,) how many
    column: Ints  # (MOST_TIMES,) of each field's days
    reference: Ints  # (MOST_TIMES,) another field, the field itself for its date, or NONE
    clock: Ints  # (1,) the field that says when the event happened, or NONE
    presence: Floats  # (MOST_TIMES,) the share of recent events that had the field
    series: Series  # by gap
    tests: KeyTests
    tmp_days: Floats  # (MOST_TIMES,) of the last forward pass, NaN if missing

    @classmethod
    def blank(cls) -> "TimeGaps":
        return cls(
            fields=np.zeros(1, np.int64),
            column=np.zeros(MOST_TIMES, np.int64),
            reference=np.full(MOST_TIMES, NONE),
            clock=np.full(1, NONE),
            presence=np.zeros(MOST_TIMES),
            series=Series.blank(_GAPS),
            tests=KeyTests.blank(_GAPS, _SKETCH_CELLS),
            tmp_days=np.zeros(MOST_TIMES),
        )

    def check_columns(self, d: int) -> None:
        require_within("fields", self.fields, 0, MOST_TIMES + 1)
        require_within("column", self.column[: self.fields[0]], 0, d)
        for name, chosen in ("reference", self.reference), ("clock", self.clock):
            require_within(name, chosen, NONE, self.fields[0])

    def forward(self, x: Floats) -> None:
        for field in range(self.fields[0]):
            self.tmp_days[field] = x[self.column[field]]

    def now(self) -> float:
        """The event's time in days, or NaN."""
        return math.nan if self.clock[0] == NONE else self.tmp_days[self.clock[0]]

    def field_at(self, column: int) -> int:
        for field in range(self.fields[0]):
            if self.column[field] == column:
                return field
        return NONE

    def gap(self, field: int, reference: int) -> float:
        if reference == NONE:
            return math.nan
        return self.tmp_days[field] - (0.0 if reference == field else self.tmp_days[reference])

    def feature(self, column: int, days: float) -> float:
        """What the model is given for the time `days` in this column."""
        field = self.field_at(column)
        return days - self.now() if field == NONE else self.gap(field, self.reference[field])

    def follows_stream(self, column: int) -> bool:
        field = self.field_at(column)
        return field != NONE and self.series.is_ordered(pair_index(field, field))

    def register(self, column: int) -> None:
        if self.fields[0] < MOST_TIMES and self.field_at(column) == NONE:
            self.column[self.fields[0]], self.tmp_days[self.fields[0]] = column, math.nan
            self.fields[0] += 1

    @not_inlined
    def observe(self) -> None:
        """Take note of an event when it is first seen. Labels may come in any order."""
        for a in range(self.fields[0]):
            present = not math.isnan(self.tmp_days[a])
            rate = 1.0 / min(self.series.seen[pair_index(a, a)] + 1.0, _PRESENCE_MEMORY)
            self.presence[a] += rate * (present - self.presence[a])
            for b in range(a + 1):
                if not math.isnan(self.gap(a, b)):
                    self.series.add(pair_index(a, b), self.gap(a, b))

    @not_inlined
    def learn(self, residual: Residual) -> None:
        """Test each gap, in bins of half a doubling, and find the clock."""
        clock, best = NONE, 0.0
        for a in range(self.fields[0]):
            for b in range(a + 1):
                test = pair_index(a, b)
                gap = self.gap(a, b) - (self.series.mean[test] if a == b else 0.0)
                if not math.isnan(gap):
                    size = int(2.0 * math.log2(1.0 + _SECONDS_A_DAY * abs(gap)))
                    self.tests.add(test, combine(test + 1, 2 * size + (gap < 0.0)), residual)
            own = pair_index(a, a)
            merit = self.presence[a] * (1.0 + self.series.changes[own])
            merit *= _CLOCK_LOYALTY if a == self.clock[0] else 1.0
            if self.series.is_ordered(own) and self.presence[a] > 0.5 and merit > best:
                clock, best = a, merit
        self.clock[0] = clock

    def is_usable(self, field: int, reference: int) -> bool:
        if reference == field:
            if self.clock[0] != NONE:
                return False
        elif self.reference[reference] == field:  # that column has this gap already
            return False
        return not self.series.is_ordered(pair_index(field, reference))

    @not_inlined
    def choose_reference(self, field: int) -> bool:
        """Returns whether it has changed."""
        before = chosen = self.reference[field]
        if chosen != NONE and not self.is_usable(field, chosen):
            chosen = NONE
        if field != self.clock[0]:
            z = 0.0 if chosen == NONE else max(self.tests.z(pair_index(field, chosen)), 0.0)
            needed = _SWITCH_FACTOR * z + _SWITCH_MARGIN
            usual = field if self.clock[0] == NONE else self.clock[0]
            for other in range(self.fields[0]):
                gap = pair_index(field, other)
                if self.series.is_known(gap) and self.is_usable(field, other):
                    if self.tests.z(gap) > needed:
                        chosen, needed = other, self.tests.z(gap)
                    elif chosen == NONE and other == usual:
                        chosen = other
        self.reference[field] = chosen
        return chosen != before
