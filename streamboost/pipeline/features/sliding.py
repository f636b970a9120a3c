"""The compiled part of a per-key window: a log of events, and a running statistic for each key."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.values import int64
from streamboost.features.table import combine
from streamboost.pipeline.features import exact_sum
from streamboost.pipeline.store.index import NO_KEY, NOT_FOUND, KeyIndex
from streamboost.pipeline.store.log import Log
from streamboost.pipeline.times import NEVER
from streamboost.pipeline.watermark import WATERMARK_RECORDS, Watermark, credible

STATISTICS = ("count", "since_last", "sum", "mean", "max", "distinct")
_COUNT, _SINCE_LAST, _SUM, _MEAN, _MAX, _DISTINCT = range(len(STATISTICS))

STORED_ROW = [("key", "<i8"), ("time", "<f8"), ("value", "<f8")]
# The rest are positions in the log. `next` chains a key's events. Its *peaks*, the values that no
# later one exceeds, have a chain in both directions; the first of them is the maximum.
ROW = np.dtype([*STORED_ROW, ("next", "i8"), ("next_peak", "i8"), ("previous_peak", "i8")])
_NO_ROW = -1

# What the index has for a key: its oldest and newest rows, their number, and then the statistic's
# own state. That is the digits of a sum, the first and last peak, or the distinct values' count.
_OLDEST, _NEWEST, _SIZE, _STATE = range(4)
_FIRST_PEAK, _LAST_PEAK = _STATE, _STATE + 1
_STATE_WIDTHS = (0, 0, exact_sum.DIGITS, exact_sum.DIGITS, 2, 1)

COUNTERS = np.dtype([("indexed", "i8"), ("dropped", "i8")])


@compiled
class SlidingWindow(NamedTuple):
    statistic: int
    seconds: float
    max_events: int
    log: Log
    keys: KeyIndex
    pairs: KeyIndex  # for "distinct": the newest row with each key and value
    watermark: Watermark
    # The position up to which the log is in the index, and the events that `max_events` has pushed
    # out early.
    counters: Any
    tmp_digits: Ints

    @classmethod
    def blank(cls, statistic: str, seconds: float, max_events: int) -> "SlidingWindow":
        kind = STATISTICS.index(statistic)
        indices = KeyIndex.blank(_STATE + _STATE_WIDTHS[kind]), KeyIndex.blank(1)
        rest: Any = Watermark.restore(), np.zeros(1, COUNTERS), np.zeros(exact_sum.DIGITS, np.int64)
        return cls(kind, float(seconds), max_events, Log.blank(ROW), *indices, *rest)

    def counted_at(self, time: float) -> float:
        """When an event counts as having come: never before the watermark."""
        return self.watermark.furthest() if math.isnan(time) else max(time, self.watermark.time())

    def read(self, key: int, time: float) -> float:
        """The statistic as of an event at `time`, and without it. NaN if there is none."""
        time = self.counted_at(time)
        if key == NO_KEY or time == NEVER:
            return math.nan
        slot, kind, log = self.keys.find(key), self.statistic, self.log
        if slot == NOT_FOUND:
            return math.nan if kind in (_SINCE_LAST, _MEAN, _MAX) else 0.0
        state, digits = self.keys.values[slot], self.tmp_digits
        size, position, repeated = state[_SIZE], state[_OLDEST], 0
        for place in range(exact_sum.DIGITS if kind in (_SUM, _MEAN) else 0):
            digits[place] = state[_STATE + place]
        # The oldest rows may be too old for this event, though not yet for the stream.
        while size and log.at(position)["time"] <= time - self.seconds:
            row = log.at(position)
            if kind in (_SUM, _MEAN):
                exact_sum.add(digits, -row["value"])
            elif kind == _DISTINCT:
                repeated += self.pairs.values[self.pairs.find(_pair(row)), 0] != position
            size, position = size - 1, row["next"]
        if kind == _COUNT:
            return size
        if kind == _DISTINCT:
            return state[_STATE] - (state[_SIZE] - size - repeated)
        if size == 0:
            return 0.0 if kind == _SUM else math.nan
        if kind == _SINCE_LAST:
            return max(0.0, time - log.at(state[_NEWEST])["time"])
        if kind == _MAX:
            peak = state[_FIRST_PEAK]
            while peak < position:
                peak = log.at(peak)["next_peak"]
            return log.at(peak)["value"]
        return exact_sum.rounded(digits) / (size if kind == _MEAN else 1)

    def add(self, key: int, time: float, value: float) -> None:
        """Count an event for those that follow, unless its value is NaN, and let old ones go."""
        log, watermark = self.log, self.watermark
        for position in range(log.first_of_last(watermark.observe(time, self.seconds)), log.tail()):
            if log.at(position)["time"] > watermark.furthest():
                log.change(position)["time"] = watermark.furthest()
        left_out = key == NO_KEY or math.isnan(value) or watermark.is_too_old(time, self.seconds)
        if not left_out and self.counted_at(time) > NEVER:
            row = log.append()
            row["key"], row["time"], row["value"] = key, self.counted_at(time), value
        self.index_new_rows()
        self.expire(watermark.time() - self.seconds)

    def expire(self, cutoff: float) -> None:
        log = self.log
        while log.size():
            earliest = time = log.at(log.head())["time"]
            for position in range(log.head(), min(log.head() + WATERMARK_RECORDS, log.tail())):
                earliest = min(earliest, log.at(position)["time"])
            if credible(time, earliest) > cutoff:
                if log.size() <= self.max_events:
                    return
                self.counters[0]["dropped"] += 1
            self.remove_oldest()

    def index_new_rows(self) -> None:
        log, kind = self.log, self.statistic
        for position in range(max(self.counters[0]["indexed"], log.head()), log.tail()):
            row = log.at(position)
            state = self.keys.values[self.keys.claim(row["key"])]
            peak = state[_LAST_PEAK] if kind == _MAX and state[_SIZE] else _NO_ROW
            if state[_SIZE]:
                log.at(state[_NEWEST])["next"] = position
            else:
                state[_OLDEST] = position
            state[_NEWEST] = position
            state[_SIZE] += 1
            if kind in (_SUM, _MEAN):
                exact_sum.add(state[_STATE:], row["value"])
            elif kind == _DISTINCT:
                state[_STATE] += self.pairs.find(_pair(row)) == NOT_FOUND
                self.pairs.values[self.pairs.claim(_pair(row)), 0] = position
            elif kind == _MAX:
                while peak >= log.head() and log.at(peak)["value"] < row["value"]:
                    peak = log.at(peak)["previous_peak"]
                if peak >= log.head():
                    log.at(peak)["next_peak"] = position
                else:
                    state[_FIRST_PEAK] = position
                row["previous_peak"], state[_LAST_PEAK] = peak, position
        self.counters[0]["indexed"] = log.tail()

    def remove_oldest(self) -> None:
        position, kind = self.log.head(), self.statistic
        row = self.log.pop()
        slot = self.keys.find(row["key"])
        state = self.keys.values[slot]
        state[_OLDEST] = row["next"]
        state[_SIZE] -= 1
        if kind in (_SUM, _MEAN):
            exact_sum.add(state[_STATE:], -row["value"])
        elif kind == _MAX and state[_FIRST_PEAK] == position:
            state[_FIRST_PEAK] = row["next_peak"]
        elif kind == _DISTINCT:
            pair = self.pairs.find(_pair(row))
            if self.pairs.values[pair, 0] == position:
                self.pairs.remove(pair)
                state[_STATE] -= 1
        if state[_SIZE] == 0:
            self.keys.remove(slot)


@kernel
def _pair(row: Any) -> int:
    """A key for a row's key and value. For "distinct" the value is a hash: a whole number."""
    return int(int64(combine(row["key"], int64(row["value"]))) | 1 << 62)


def _slide(
    window: SlidingWindow, keys: Ints, times: Floats, values: Floats, add: bool, out: Floats
) -> None:
    window.index_new_rows()  # those of a snapshot
    for i in range(len(keys)):
        out[i] = window.read(keys[i], times[i])
        if add:
            window.add(keys[i], times[i], values[i])


def _examples() -> tuple[Any, ...]:
    numbers = np.zeros(1)
    return (
        SlidingWindow.blank("count", 1, 1),
        np.zeros(1, np.int64),
        numbers,
        numbers,
        True,
        numbers,
    )


slide = EntryPoint(_slide, _examples)
