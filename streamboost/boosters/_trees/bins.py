"""The features of a long window, as one byte each, in bins that follow the stream."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.forest import Bytes
from streamboost.boosters._trees.lanes import Singles, singles
from streamboost.boosters._trees.window import TrainingWindow
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.state import require_within, stored_as

CODES = 256
MISSING = 0
# A bin is split when the values that it had to round add up to this share of one class's examples.
_MAX_CROWDING = 1.0 / 32.0


@compiled
@stored_as(crowding="strain")
class Bins(NamedTuple):
    """Bin `code` of feature j holds the values from `low[j, code]` to `high[j, code]`.

    Each new value gets a bin of its own while there is one to spare, so that single values of a
    coarse feature stay exact. After that a bin is split when it has been crowded, and the two
    lightest neighbours are joined. Every class weighs the same in this, so the few examples of a
    rare one keep their distance from the rest.
    """

    code: Bytes  # (features, rows)
    top: Ints  # (features,) the highest code in use
    low: Floats  # (features, CODES), NaN for MISSING
    high: Floats
    crowding: Singles  # (features, CODES) the weight of the values rounded to each bin
    tmp_mass: Floats  # (CODES,)

    @classmethod
    def blank(cls, d: int, rows: int) -> "Bins":
        bounds = np.full((d, CODES), np.nan), np.full((d, CODES), np.nan)
        codes = np.zeros((d, rows), np.uint8), np.zeros(d, np.int64)
        return cls(*codes, *bounds, singles(d, CODES), np.zeros(CODES))

    def check(self) -> None:
        require_within("top", self.top, 0, CODES)
        require_within("code", self.code.max(axis=1) - self.top, -CODES, 1)

    def value(self, j: Any, row: Any) -> float:
        return self.high[j, self.code[j, row]]

    @not_inlined
    def put(
        self, row: int, x: Floats, window: TrainingWindow, loss: Loss, class_weight: Floats
    ) -> None:
        """Write the features of a row of `window`. A row of class c weighs `class_weight[c]`."""
        for j in range(len(x)):
            self.code[j, row] = MISSING
            value, low, high, count = x[j], self.low[j], self.high[j], self.top[j]
            if math.isnan(value):
                continue
            code = self.search_sorted(j, value)
            if code > count or not low[code] == high[code] == value:
                nearest = code
                if code > count or (code > 1 and value - high[code - 1] < low[code] - value):
                    nearest = code - 1
                self.crowding[j, nearest] += class_weight[loss.output(window.y[row])]
                if count == CODES - 1 and self.crowding[j, nearest] < _MAX_CROWDING:
                    code = nearest
                    low[code], high[code] = min(low[code], value), max(high[code], value)
                else:
                    if count == CODES - 1:
                        self.merge_lightest(j, window, loss, class_weight)
                    code = self.insert(j, value, window.size())
            self.code[j, row] = code

    def search_sorted(self, j: int, value: float) -> int:
        """The first bin that is not wholly below `value`, or one past the last."""
        below, step = 0, CODES // 2
        while step:
            ahead = below + step
            below += step * ((ahead <= self.top[j]) & (self.high[j, ahead] < value))
            step //= 2
        return below + 1

    def merge_lightest(
        self, j: int, window: TrainingWindow, loss: Loss, class_weight: Floats
    ) -> None:
        mass, codes = self.tmp_mass, self.code[j]
        for code in range(CODES):
            mass[code] = self.crowding[j, code] = 0.0
        for row in range(window.size()):
            mass[codes[row]] += class_weight[loss.output(window.y[row])]
        first = 1
        for code in range(2, CODES - 1):
            if mass[code] + mass[code + 1] < mass[first] + mass[first + 1]:
                first = code
        self.high[j, first] = self.high[j, first + 1]
        for code in range(first + 1, CODES - 1):
            self.low[j, code], self.high[j, code] = self.low[j, code + 1], self.high[j, code + 1]
        for row in range(window.size()):
            codes[row] -= codes[row] > np.uint8(first)
        self.top[j] -= 1

    def insert(self, j: int, value: float, rows: int) -> int:
        """Make a bin for `value`. If it splits one, the rows of that one go to its wider side."""
        low, high, codes = self.low[j], self.high[j], self.code[j]
        code = self.search_sorted(j, value)
        start = stop = value
        if code <= self.top[j] and low[code] <= value:
            if low[code] == high[code]:
                return code
            if value - low[code] > high[code] - value:
                stop, high[code] = high[code], np.nextafter(value, -math.inf)
                code += 1
            else:
                start, low[code] = low[code], np.nextafter(value, math.inf)
        for moved in range(self.top[j], code - 1, -1):
            low[moved + 1], high[moved + 1] = low[moved], high[moved]
        low[code], high[code] = start, stop
        for row in range(rows):
            codes[row] += codes[row] >= np.uint8(code)
        self.top[j] += 1
        return code
