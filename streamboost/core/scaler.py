"""Running standardisation, so that learners take raw features.

Plain running moments never get over a huge value, such as a sensor's error code. Two rules protect
them, and leave them exactly as they are on data that has no such values.

- A wild value stays out, unless so many come that they are the feature's new scale.
- Some get in all the same: the first values of a stream cannot be judged. So the latest run of
  values that are far closer together than the deviation has moments of its own. Once that run is
  too long to be a lull, the feature restarts from it.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from streamboost.core.formats import Learned, Revision
from streamboost.core.jit import Flags, Floats, compiled, kernel
from streamboost.core.state import Arrays

Moments = tuple[float, float, float]  # weight, mean, and the sum of squared deviations

Z_LIMIT = 5.0
# No value counts as more than the first number of deviations. Heavy tails reach that far, as
# amounts of money do, but not to the second: a value beyond it is a stray. So is a repeat of the
# last value beyond the first, since an error code comes again to the last digit and a tail never.
_OUTLIER, _STRAY = 100.0, 10_000.0
_SETTLED = 10.0  # the weight from which a deviation is something to judge by

# The columns of `Scaler.guard`.
# `_HISTORY` is the feature's weight, were it never faded.
_GUARD_COLUMNS = 8
(
    _LIGHTNESS,
    _STRAYS,
    _HISTORY,
    _LAST_OUTLIER,
    _RUN_WEIGHT,
    _RUN_MEAN,
    _RUN_SQUARES,
    _RUN_EVIDENCE,
) = range(_GUARD_COLUMNS)

# A value this many deviations from a mean bears the deviation out. Three in five normal values do,
# but hardly any if a few large ones have made the deviation.
_TELLING = 0.5
# Lightness gains 1 from a telling value and loses this from another, so it rises where over a
# fifth are telling. Tails count as light from half of its maximum on.
_LIGHTNESS_LOSS, _MAX_LIGHTNESS = 0.25, 32.0

# Strays are wild until `_PATIENCE` are counted. Each other value but 0 takes a little off the
# count, so they become the scale after a long burst, or in the end if over 3% of values are strays.
_FORGIVEN, _PATIENCE = 1 / 32, 128.0

# A run lasts while its deviation is this many times smaller than the feature's. One that lies off
# the mean may be one state of several, as of a machine at rest, and must be far narrower to win.
_NARROW, _NARROW_OFF_CENTRE = 4.0, 10_000.0
# Where values bear the moments out, only one this many deviations off begins a run. That spares
# nearly all of them the work.
_UNUSUAL = 2.0
# A run's evidence is the count of its own telling values. With the first number it can tell an
# outlier, and with the second its moments are good to about a tenth.
_SOME_EVIDENCE, _ENOUGH_EVIDENCE = 8.0, 32.0
# It loses this much by an outlier, which ends it if over 3% are outliers, and this much by a value
# that tells nothing, so that a run which a large value has spoilt ends too.
_OUTLIER_COST, _IDLE_COST = 16.0, 1 / 256
# Moments of fewer values than this would give the values away.
_ANONYMOUS_EVIDENCE = 3.0


@kernel
def add_to_moments(weight: float, mean: float, squares: float, gap: float, w: float) -> Moments:
    """Welford's step, for a value of weight `w` that lies `gap` above the mean."""
    share = w / (weight + w)
    return weight + w, mean + share * gap, squares + weight * share * gap * gap


@compiled
class Scaler(NamedTuple):
    """Weighted mean and deviation of each feature. The first axis of every array is the feature."""

    weight: Floats
    mean: Floats
    squares: Floats
    deviation: Floats
    guard: Floats
    tmp_z: Floats
    tmp_restarted: Flags  # by the last update

    @classmethod
    def blank(cls, d: int) -> "Scaler":
        weight, mean, squares, deviation, z = (np.zeros(d) for _ in range(5))
        guard = np.zeros((d, _GUARD_COLUMNS))
        return cls(weight, mean, squares, deviation, guard, z, np.zeros(d, bool))

    def narrow(self, d: int) -> "Scaler":
        return Scaler._make(array[:d] for array in self)

    def standardize(self, x: Floats) -> None:
        """Write `x` to `tmp_z` in deviations from the mean, within ±Z_LIMIT; missing is 0."""
        for j in range(len(x)):
            gap = x[j] - self.mean[j]
            if math.isnan(gap) or gap == 0.0 or self.weight[j] == 0.0:
                self.tmp_z[j] = 0.0
            elif self.deviation[j] > 0.0:
                self.tmp_z[j] = min(max(gap / self.deviation[j], -Z_LIMIT), Z_LIMIT)
            else:
                self.tmp_z[j] = math.copysign(1.0, gap)

    def can_judge(self, j: int) -> bool:
        return self.weight[j] >= _SETTLED and self.deviation[j] > 0.0

    def clip_outlier(self, j: int, value: float) -> float:
        """`value`, pulled in if it is very far from what feature `j` has shown."""
        if not self.can_judge(j):
            return value
        reach = _OUTLIER * self.deviation[j]
        return min(max(value, self.mean[j] - reach), self.mean[j] + reach)

    def is_light(self, j: int) -> bool:
        return self.guard[j, _LIGHTNESS] >= 0.5 * _MAX_LIGHTNESS

    def is_stray(self, j: int, value: float) -> bool:
        gap = abs(value - self.mean[j])
        if not (gap > Z_LIMIT * self.deviation[j] and self.can_judge(j)):
            return False
        # 0 and 1 are no codes, but a category, however rare.
        repeated = value == self.guard[j, _LAST_OUTLIER] and value != 0.0 and value != 1.0
        return repeated or gap > _STRAY * self.deviation[j]

    def is_wild(self, j: int, value: float) -> bool:
        """Whether `update` would leave the value out."""
        return self.is_stray(j, value) and self.strays(j) < _PATIENCE

    def strays(self, j: int) -> float:
        """About how many wild values have come of late."""
        return self.guard[j, _STRAYS]

    def update(self, x: Floats, w: float) -> None:
        for j in range(len(x)):
            self.tmp_restarted[j] = False
            if math.isnan(x[j]):
                continue
            if self.is_stray(j, x[j]):
                wild = self.is_wild(j, x[j])
                self.guard[j, _STRAYS] += 1.0
                if wild:
                    continue
            elif self.strays(j) > 0.0 and x[j] != 0.0:  # 0 fits every scale
                self.guard[j, _STRAYS] = max(self.strays(j) - _FORGIVEN, 0.0)
            self.add(j, x[j], w)
            unusual = abs(x[j] - self.mean[j]) > _UNUSUAL * self.deviation[j]
            if self.is_light(j) and not unusual and self.guard[j, _RUN_WEIGHT] == 0.0:
                continue
            self.extend_run(j, x[j], w)
            if self.guard[j, _RUN_EVIDENCE] >= _ENOUGH_EVIDENCE and self.run_prevails(j):
                self.restart(j)

    def add(self, j: int, value: float, w: float) -> None:
        clipped = self.clip_outlier(j, value)
        if clipped != value:
            self.guard[j, _LAST_OUTLIER] = value
        self.guard[j, _HISTORY] = max(self.guard[j, _HISTORY], self.weight[j]) + w
        gap = clipped - self.mean[j]
        gain = 1.0 if abs(gap) > _TELLING * self.deviation[j] else -_LIGHTNESS_LOSS
        self.guard[j, _LIGHTNESS] = min(max(self.guard[j, _LIGHTNESS] + gain, 0.0), _MAX_LIGHTNESS)
        self.set_moments(j, add_to_moments(self.weight[j], self.mean[j], self.squares[j], gap, w))

    def set_moments(self, j: int, moments: Moments) -> None:
        self.weight[j], self.mean[j], self.squares[j] = moments
        self.deviation[j] = math.sqrt(self.squares[j] / self.weight[j])

    def run_moments(self, j: int) -> Moments:
        return self.guard[j, _RUN_WEIGHT], self.guard[j, _RUN_MEAN], self.guard[j, _RUN_SQUARES]

    def extend_run(self, j: int, value: float, w: float) -> None:
        weight, mean, squares = self.run_moments(j)
        evidence, gap = self.guard[j, _RUN_EVIDENCE], value - mean
        distance = weight * gap * gap  # the square of the value's z in the run, times `squares`
        if evidence >= _SOME_EVIDENCE and distance > _OUTLIER**2 * squares:
            evidence -= _OUTLIER_COST
        else:
            telling = (weight == 0.0) | (distance > _TELLING**2 * squares)
            evidence += 1.0 if telling else -_IDLE_COST
            weight, mean, squares = add_to_moments(weight, mean, squares, gap, w)
        narrow = _NARROW**2 * squares <= weight * self.deviation[j] ** 2
        # A factor, since on ordinary data a branch would go either way at random.
        kept = 1.0 * (narrow & (evidence > 0.0))
        self.guard[j, _RUN_WEIGHT], self.guard[j, _RUN_MEAN] = kept * weight, kept * mean
        self.guard[j, _RUN_SQUARES], self.guard[j, _RUN_EVIDENCE] = kept * squares, kept * evidence

    def run_prevails(self, j: int) -> bool:
        """Whether the run is too narrow for its share of the history to be a lull.

        A slow feature is narrow over any short stretch: a trend in proportion to that share, and a
        wave at its crest in proportion to the square. Hence the cube.
        """
        weight, mean, squares = self.run_moments(j)
        share = weight / self.guard[j, _HISTORY]
        central = abs(mean - self.mean[j]) < _TELLING * self.deviation[j]
        narrow = _NARROW if central else _NARROW_OFF_CENTRE
        return narrow * math.sqrt(squares / weight) < share**3 * self.deviation[j]

    def restart(self, j: int) -> None:
        self.set_moments(j, self.run_moments(j))
        self.guard[j, _STRAYS] = self.guard[j, _HISTORY] = 0.0
        for column in range(_RUN_WEIGHT, _GUARD_COLUMNS):
            self.guard[j, column] = 0.0
        self.tmp_restarted[j] = True


def forget_single_values(arrays: Arrays) -> None:
    """Blank, in a model's own arrays, what its scalers hold of any one event."""
    for name, guard in arrays.items():
        if name.endswith("scaler.guard"):
            guard[:, _LAST_OUTLIER] = 0.0
            guard[guard[:, _RUN_EVIDENCE] < _ANONYMOUS_EVIDENCE, _RUN_WEIGHT:] = 0.0


def add_guards(learned: Learned) -> Learned:
    guards = {
        name.removesuffix("weight") + "guard": np.zeros((len(weight), _GUARD_COLUMNS))
        for name, weight in learned.arrays.items()
        if name.endswith("scaler.weight")
    }
    return dataclasses.replace(learned, arrays={**guards, **learned.arrays})


# For the format of every kind of model that had a scaler before scalers had a guard.
GUARDED_SCALERS = Revision(migrate=add_guards)
