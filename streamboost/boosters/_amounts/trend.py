"""Carries a steady trend on, from the latest labels to the event that is predicted."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, Ints, compiled, not_inlined
from streamboost.core.state import require_finite, require_within

# The labels' level is noted once in this many. A trend is steady if it has gone one way between all
# the notes that are kept, or between the least number of them while there are fewer.
_SPACING, _NOTES, _LEAST_NOTES = 128, 14, 8
_LATEST_MEMORY = 8.0
# It is carried on for at most this many times as long as the notes span.
_LONGEST_LEAD = 3.0


@compiled
class SteadyTrend(NamedTuple):
    """A *position* is an event's time on the stream's clock, or else its number among those seen.

    The other parts follow a trend as far as the labels have come. This one covers the rest of the
    way, which is long when labels are late.
    """

    by_clock: Flags  # (1,)
    labels: Ints  # (1,) since positions have been of that kind
    latest: Floats  # (1,) the position of the last few
    position_sum: Floats  # (1,) since the last note
    position: Floats  # (notes,) oldest first
    level: Floats
    slope: Floats  # (1,) 0 unless the trend is steady
    longest_lead: Floats  # (1,)
    matters: Flags  # (1,) it has moved a prediction by more than its spread

    @classmethod
    def blank(cls) -> "SteadyTrend":
        return cls(
            by_clock=np.zeros(1, bool),
            labels=np.zeros(1, np.int64),
            latest=np.zeros(1),
            position_sum=np.zeros(1),
            position=np.zeros(_NOTES),
            level=np.zeros(_NOTES),
            slope=np.zeros(1),
            longest_lead=np.zeros(1),
            matters=np.zeros(1, bool),
        )

    def check(self) -> None:
        require_finite(self)
        require_within("labels", self.labels, 0, 2**62)

    def shift(self, time: float, number: float) -> float:
        """What to add to the amount of an event. `time` may be NaN."""
        lead = (time if self.by_clock[0] else number) - self.latest[0]
        return self.slope[0] * min(lead, self.longest_lead[0]) if lead > 0.0 else 0.0

    def has_switched(self, shift_over_spread: float) -> bool:
        """Given that of a label's prediction: whether the trend has begun or ceased to matter."""
        before = self.matters[0]
        self.matters[0] = self.slope[0] != 0.0 and (before or abs(shift_over_spread) > 1.0)
        return self.matters[0] != before

    @not_inlined
    def learn(self, has_clock: bool, position: float, level: float, swing: float) -> None:
        """A move of the level is no trend while it is within the `swing` that the level has."""
        if has_clock != self.by_clock[0]:
            self.by_clock[0], self.labels[0] = has_clock, 0
            self.slope[0] = self.position_sum[0] = 0.0
        if math.isnan(position):
            return
        self.labels[0] += 1
        self.latest[0] += (position - self.latest[0]) / min(self.labels[0], _LATEST_MEMORY)
        self.position_sum[0] += position
        if self.labels[0] % _SPACING == 0:
            for i in range(_NOTES - 1):
                self.position[i], self.level[i] = self.position[i + 1], self.level[i + 1]
            self.position[-1], self.level[-1] = self.position_sum[0] / _SPACING, level
            self.position_sum[0] = 0.0
            self.fit(min(self.labels[0] // _SPACING, _NOTES), swing)

    def fit(self, notes: int, swing: float) -> None:
        """Of the slopes over the older and the newer half, take the lesser: a step is no trend."""
        first, middle, rises = _NOTES - notes, _NOTES - 1 - notes // 2, 0.0
        self.slope[0] = 0.0
        if notes < _LEAST_NOTES:
            return
        for i in range(first + 1, _NOTES):
            rises += np.sign(self.level[i] - self.level[i - 1])
        early = self.position[middle] - self.position[first]
        late = self.position[-1] - self.position[middle]
        moved = abs(self.level[-1] - self.level[first])
        if abs(rises) == notes - 1 and moved > swing and min(early, late) > 0.0:
            older = abs(self.level[middle] - self.level[first]) / early
            newer = abs(self.level[-1] - self.level[middle]) / late
            self.slope[0] = math.copysign(min(older, newer), rises)
            self.longest_lead[0] = _LONGEST_LEAD * (early + late)
