"""How far a stream has surely got in event time, when some of its times are wrong.

The watermark follows the earliest time among the last five records, as long as that moves at a
plausible pace. A larger *jump* is either a true gap or a run of wrong times. The watermark stands
still until more than `LONGEST_RUN` records have confirmed it, or five have taken it back.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, compiled, kernel
from streamboost.pipeline.times import DISORDER_SECONDS, NEVER

# The records in a row that it takes to move a watermark, so that a few wrong times cannot.
WATERMARK_RECORDS = 5
LONGEST_RUN = 1000  # of wrong times in a row that cost no other record anything
# A run that is taken back lies within this many records, even if it began inside a true gap's.
_RETRACTED_RECORDS = 2 * (LONGEST_RUN + WATERMARK_RECORDS)
_ALL_RECORDS = 2**62
# A step of this many mean intervals is plausible. The quietest hour of a night seldom has one.
_PLAUSIBLE_INTERVALS = 100.0
# For so many records a stream is young: neither its pace nor its first time is to be trusted yet.
_YOUNG_RECORDS = 100
# A confirmed jump is undone by this many times as many records as have borne it out.
_OUTVOTED = 10

_STATE = np.dtype(
    [
        ("time", "f8"),
        ("records", "i8"),
        ("mean_interval", "f8"),
        # The jump that waits to be confirmed: its records, the time at which it landed, how far
        # plausible steps have led from there, and the furthest that it has got.
        ("run", "i8"),
        ("run_start", "f8"),
        ("run_time", "f8"),
        ("furthest", "f8"),
        # The last confirmed jump, or the stream's start: the times that it left out, the records
        # that have borne it out, and those in a row that have had such a time.
        ("gap_start", "f8"),
        ("gap_end", "f8"),
        ("support", "i8"),
        ("in_gap", "i8"),
    ]
)


@kernel
def credible(time: float, earliest: float) -> float:
    """A record's time, unless the earliest of those just behind it shows it to be far ahead."""
    return earliest if time - earliest > DISORDER_SECONDS else time


@compiled
class Watermark(NamedTuple):
    state: Any  # (1,)
    recent: Floats  # the last records' times, the oldest first. `NEVER` before the first record

    @classmethod
    def restore(cls, stored: Sequence[float] = (NEVER,)) -> "Watermark":
        """Older formats have only the time, and the recent times that there were."""
        time, *recent = stored[: 1 + WATERMARK_RECORDS]
        seen = 0 if time == NEVER else LONGEST_RUN
        rest = stored[1 + WATERMARK_RECORDS :] or (seen, 0, 0, 0, 0, time, NEVER, time, seen, 0)
        padding = [NEVER] * (WATERMARK_RECORDS - len(recent))
        return cls(np.array([(time, *rest)], _STATE), np.array([*padding, *recent], float))

    def dump(self) -> list[float]:
        time, *rest = self.state.item()
        return [time, *self.recent.tolist(), *rest]

    def time(self) -> float:
        return self.state[0]["time"]

    def furthest(self) -> float:
        """The watermark as it will be if the jump that waits is a true gap."""
        return self.state[0]["furthest"]

    def is_too_old(self, time: float, horizon: float) -> bool:
        """Whether the record just observed is over `horizon` behind, and not the stream ahead."""
        state = self.state[0]
        doubts_start = state["support"] < min(state["in_gap"], _YOUNG_RECORDS)
        return time < state["time"] - horizon and not doubts_start

    def observe(self, time: float, horizon: float) -> int:
        """Take a record's time. `horizon` is for how long the caller keeps records.

        Returns how many of the last records may have times that are now taken back, and are to be
        no later than `furthest`. That is nearly always none.
        """
        if math.isnan(time):
            return 0
        state, step = self.state[0], self.plausible_step(horizon)
        if state["gap_start"] - step <= time < state["gap_end"] - step:
            state["in_gap"] += 1
            if state["in_gap"] <= max(LONGEST_RUN, _OUTVOTED * state["support"]):
                return 0
            for _ in range(WATERMARK_RECORDS):
                self.remember(time)
            self.start_at(time, state["in_gap"])
            return _ALL_RECORDS
        if time < state["time"] - step:  # a late record says nothing of how far the stream has got
            return 0
        state["records"] += 1
        state["support"] += 1
        state["in_gap"] = 0
        self.remember(time)
        return self.follow(self.plausible_step(horizon))

    def remember(self, time: float) -> None:
        for i in range(WATERMARK_RECORDS - 1):
            self.recent[i] = self.recent[i + 1]
        self.recent[WATERMARK_RECORDS - 1] = time

    def plausible_step(self, horizon: float) -> float:
        state = self.state[0]
        step = max(DISORDER_SECONDS, _PLAUSIBLE_INTERVALS * state["mean_interval"])
        if state["records"] >= _YOUNG_RECORDS or self.recent[0] == NEVER:
            return step
        shortest = math.inf
        for i in range(WATERMARK_RECORDS - 1):
            shortest = min(shortest, self.recent[i + 1] - self.recent[i])
        return max(step, _PLAUSIBLE_INTERVALS * shortest, 2 * horizon)

    def follow(self, step: float) -> int:
        state, earliest, latest, retracted = self.state[0], math.inf, NEVER, 0
        for i in range(WATERMARK_RECORDS):
            earliest, latest = min(earliest, self.recent[i]), max(latest, self.recent[i])
        if state["time"] == NEVER:
            self.start_at(self.first_time(step), state["support"])
            return 0
        allowed = step
        if latest < state["furthest"] - step:
            state["furthest"], retracted = max(latest, state["time"]), _RETRACTED_RECORDS
            if state["run"] and latest < state["run_time"] - step:
                # True time has gone on meanwhile, at what may have been its slowest pace.
                allowed, state["run"] = step * (1 + state["run"] / _OUTVOTED), 0
        if state["run"]:
            self.follow_run(earliest, step)
        elif earliest > state["time"] + allowed:
            state["run"], state["run_start"], state["run_time"] = 1, earliest, earliest
        else:
            interval = min(max(earliest - state["time"], 0.0), step)
            memory = min(state["records"], LONGEST_RUN)
            state["mean_interval"] += (interval - state["mean_interval"]) / memory
            state["time"] = max(state["time"], earliest)
        state["furthest"] = max(state["furthest"], earliest)
        return retracted

    def first_time(self, step: float) -> float:
        """The earliest of the first records that most of them are not far ahead of."""
        first = math.inf
        for i in range(WATERMARK_RECORDS):
            near = 0
            for j in range(WATERMARK_RECORDS):
                near += self.recent[j] <= self.recent[i] + step
            if 2 * near > WATERMARK_RECORDS:
                first = min(first, self.recent[i])
        return NEVER if self.recent[0] == NEVER else first

    def follow_run(self, earliest: float, step: float) -> None:
        state = self.state[0]
        if earliest < state["run_time"] - step:
            return
        state["run"] += 1
        if earliest <= state["run_time"] + step:
            state["run_time"] = max(state["run_time"], earliest)
        if state["run"] + WATERMARK_RECORDS - 1 <= LONGEST_RUN:
            return
        # The stream may have become slower for good. Its pace rises by steps, so that a second
        # jump within this run does not make all jumps plausible.
        pace = min((earliest - state["run_start"]) / LONGEST_RUN, step)
        state["mean_interval"] = max(state["mean_interval"], pace)
        state["gap_start"], state["gap_end"] = state["time"], state["run_start"]
        state["time"], state["support"], state["run"] = state["run_time"], LONGEST_RUN, 0

    def start_at(self, time: float, support: int) -> None:
        state = self.state[0]
        state["time"], state["furthest"], state["run"] = time, time, 0
        state["gap_start"], state["gap_end"] = NEVER, time
        state["support"], state["in_gap"] = support, 0


def _follow_times(watermark: Watermark, times: Floats, horizon: float, reached: Floats) -> None:
    """Write the watermark after each of `times`."""
    for i in range(len(times)):
        watermark.observe(times[i], horizon)
        reached[i] = watermark.time()


follow_times = EntryPoint(
    _follow_times, lambda: (Watermark.restore(), np.zeros(1), 1.0, np.zeros(1))
)
