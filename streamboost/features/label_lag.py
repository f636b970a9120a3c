"""Notices when one class's labels come so much sooner that hours and weekdays would mislead."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, compiled, not_inlined
from streamboost.core.vectors import argmax
from streamboost.features.evidence import pair_index
from streamboost.features.priors import Priors
from streamboost.features.time_gaps import TimeGaps

HOUR, WEEKDAY = 0, 1
_PERIOD_DAYS = (1.0, 7.0)
# In labels of one class. Its time follows closely, and its delay is a steadier mean.
_TIME_MEMORY, _DELAY_MEMORY = 5.0, 50.0
# Hidden while the lag would overstate a class by the first share, until that falls to the second.
_HIDE_FROM, _SHOW_BELOW = 0.2, 0.15
# The parts remember about this many examples at most.
_LONGEST_MEMORY = 400_000


@compiled
class LabelLag(NamedTuple):
    """If installs are known at once and their absence a day later, today has only installs.

    In a young model the weekday then seems to give the label away. So the hour and the weekday of
    fields that follow the stream count as missing until enough periods have had both classes.
    """

    labels: Floats  # (classes,) counted
    time: Floats  # (classes,) in days, of the events whose labels came last
    delay: Floats  # (classes,) of those behind the most advanced class
    hidden: Flags  # (2,) by HOUR and WEEKDAY

    @classmethod
    def blank(cls, k: int) -> "LabelLag":
        return cls(np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(2, bool))

    def hides(self, part: int, gaps: TimeGaps, days_column: int) -> bool:
        """With a single class so far, any other may yet prove to be slower."""
        return len(self.labels) < 2 or (self.hidden[part] and gaps.follows_stream(days_column))

    @not_inlined
    def learn(self, gaps: TimeGaps, priors: Priors, y: int) -> None:
        """`y` is the target's `group` of the label."""
        now = gaps.now()
        if math.isnan(now):
            return
        self.labels[y] += 1.0
        self.time[y] += (now - self.time[y]) / min(self.labels[y], _TIME_MEMORY)
        delay = max(self.time[argmax(self.time)] - now, 0.0)
        self.delay[y] += (delay - self.delay[y]) / min(self.labels[y], _DELAY_MEMORY)

        commonest, lag, others = argmax(self.labels), 0.0, 0.0
        for c in range(len(self.labels)):
            lag += self.labels[c] * (self.delay[c] - self.delay[commonest])
            others += self.labels[c] * (c != commonest)
        lag = abs(lag) / max(others, 1.0)
        # Evenly spread times lie a quarter of their span from their running mean. A model of the
        # first format has learned more examples than it has times for.
        clock = pair_index(gaps.clock[0], gaps.clock[0])
        examples = min(priors.events[0], _LONGEST_MEMORY)
        span = 4.0 * gaps.series.deviation[clock] * max(examples / gaps.series.seen[clock], 1.0)
        for part in range(len(self.hidden)):
            limit = _SHOW_BELOW if self.hidden[part] else _HIDE_FROM
            self.hidden[part] = min(lag, _PERIOD_DAYS[part]) > limit * max(span - lag, 0.0)
