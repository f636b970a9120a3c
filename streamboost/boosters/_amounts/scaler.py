"""Fits the transform of the amounts to the latest labels, and tells which labels are wild."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._amounts.swing import Swing
from streamboost.boosters._amounts.transform import LEAST_SCALE, PowerTransform
from streamboost.core.jit import Flags, Floats, Ints, compiled, kernel, not_inlined
from streamboost.core.state import require_finite, require_within

_SAMPLE = 256
_DECILE = 1.2816  # of the standard normal distribution
# The transform is the sample's own for this many labels, and then an average over more and more.
_YOUNG, _MEMORY = 32.0, 25_000.0
# It is pulled along once the sample's centre is this many scales away, or its scale or skew differ
# by this much in the logarithm. The pull closes the gap in about `_PULL_TIME` labels.
_CENTRE_SLACK, _SCALE_SLACK, _SKEW_SLACK, _PULL_TIME = 1.5, 1.0, 0.6, 64.0
# The scale grows so that the level's swing is at most this many scales. A level within this part
# of the swing does not pull the centre.
_MOST_SWING, _SWING_SLACK = 4.0, 0.6
# A trimmed mean is nearer to the long tail than the median, so it shows only this part of a skew.
_SHOWN_SKEW = 0.8
# Less skew than this may be chance. With the most, the transform is the logarithm of a wide range.
_LEAST_SKEW, _MOST_SKEW = 0.1, 1.25
# A label is wild if it is this many times as far from the centre as any has lately been.
_WILD = 3.0
# An answer is at most this many times as far.
_ANSWERED = 1.25
# The largest reach keeps the squares of standardised amounts within what a float can add up.
_LEAST_REACH, _LARGEST_REACH, _REACH_MEMORY = 3.0, 1e6, 10_000.0
# So many labels in a row, this many scales away, are a new regime.
_NEW_REGIME, _FAR = 12, 8.0
_REPEAT_MEMORY = 256.0


@kernel
def _step(gap: float, rate: float, slack: float) -> float:
    """How far to move towards an estimate. What is left of the gap is at most three slacks."""
    excess = max(abs(gap) - slack, 0.0)
    size = max(rate * abs(gap), excess / _PULL_TIME, excess - 2.0 * slack)
    return math.copysign(size, gap)


@compiled
class AmountScaler(NamedTuple):
    """It goes by the deciles and the trimmed mean of a sample, which wild labels do not move.

    What has been learned is in the transform's units, so the transform stands nearly still through
    seasons. A trend pulls it along, and the learners then see the labels without that trend.

    The sample leaves out a label that equals the one before. So among many zeros it has the scale
    of the other labels.
    """

    transform: PowerTransform
    swing: Swing
    sample: Floats  # a ring
    ordered: Floats  # the same, sorted
    sampled: Ints  # (1,) since the regime began
    labels: Floats  # (1,) likewise
    level: Floats  # (1,) the sample's centre
    swing_amount: Floats  # (1,) its swing, in the labels' unit
    last: Floats  # (1,) label
    last_tame: Floats  # (1,) label that was not wild
    repeated: Floats  # (1,) the last label that equalled the one before
    repeats: Floats  # (1,) the share of recent labels that did
    reach: Floats  # (1,) in scales from the centre, of the farthest recent labels
    far_run: Ints  # (1,) sampled labels in a row
    has_negatives: Flags  # (1,)

    @classmethod
    def blank(cls) -> "AmountScaler":
        return cls(
            PowerTransform.blank(),
            Swing.blank(),
            sample=np.zeros(_SAMPLE),
            ordered=np.zeros(_SAMPLE),
            sampled=np.zeros(1, np.int64),
            labels=np.zeros(1),
            level=np.zeros(1),
            swing_amount=np.zeros(1),
            last=np.zeros(1),
            last_tame=np.zeros(1),
            repeated=np.zeros(1),
            repeats=np.zeros(1),
            reach=np.full(1, _LEAST_REACH),
            far_run=np.zeros(1, np.int64),
            has_negatives=np.zeros(1, bool),
        )

    def check(self) -> None:
        require_finite(self)
        require_within("sampled", self.sampled, 0, 2**62)
        require_within("labels", self.labels, 0, np.inf)

    def limit(self) -> float:
        """In scales from the centre. Labels beyond it are wild."""
        return _WILD * self.reach[0]

    def bound(self) -> float:
        """In scales from the centre. No answer lies beyond it."""
        return _ANSWERED * self.reach[0]

    @not_inlined
    def amount(self, u: float, shift: float) -> float:
        """The answer for a standardised `u` and a trend. It is negative only if a label was."""
        if self.sampled[0] == 1:
            return self.last[0]
        amount = shift + self.transform.amount(min(max(u, -self.bound()), self.bound()))
        return amount if self.has_negatives[0] else max(amount, 0.0)

    @not_inlined
    def learn(self, amount: float) -> bool:
        """Returns whether the label is wild. Labels like it stop being so if they keep coming."""
        is_repeat = self.sampled[0] > 0 and amount == self.last[0]
        self.last[0] = amount
        self.has_negatives[0] |= amount < 0.0
        if is_repeat:
            self.repeated[0] = amount
        else:
            self.add(amount)
            is_far = abs(self.transform.standardize(amount)) > _FAR
            self.far_run[0] = self.far_run[0] + 1 if is_far else 0
            if self.far_run[0] == _NEW_REGIME:
                self.restart()
        self.labels[0] += 1.0
        # The tiny term keeps it from fading into subnormal numbers, which are slow.
        gap = is_repeat + 1e-30 - self.repeats[0]
        self.repeats[0] += gap / min(self.labels[0], _REPEAT_MEMORY)
        self.fit()
        distance, limit = abs(self.transform.standardize(amount)), self.limit()
        faded = self.reach[0] * (1.0 - 1.0 / _REACH_MEMORY)
        self.reach[0] = max(faded, min(distance, limit, _LARGEST_REACH), _LEAST_REACH)
        if distance <= limit:
            self.last_tame[0] = amount
        return distance > limit

    @not_inlined
    def add(self, amount: float) -> None:
        ordered, at, cell = self.ordered, self.sampled[0], self.sampled[0] % _SAMPLE
        size = min(at + 1, _SAMPLE)
        if at >= _SAMPLE:
            at = 0
            for i in range(_SAMPLE - 1):
                at += ordered[i] < self.sample[cell]
        while at > 0 and ordered[at - 1] > amount:
            ordered[at] = ordered[at - 1]
            at -= 1
        while at + 1 < size and ordered[at + 1] < amount:
            ordered[at] = ordered[at + 1]
            at += 1
        ordered[at] = self.sample[cell] = amount
        self.sampled[0] += 1

    def restart(self) -> None:
        """Keep only the run of far labels. It passes through the unused end of `ordered`."""
        for age in range(1, _NEW_REGIME + 1):
            self.ordered[_SAMPLE - age] = self.sample[(self.sampled[0] - age) % _SAMPLE]
        self.sampled[0] = self.far_run[0] = 0
        self.labels[0], self.reach[0] = 0.0, _LEAST_REACH
        for i in range(_SAMPLE - _NEW_REGIME, _SAMPLE):
            self.add(self.ordered[i])

    def fit(self) -> None:
        ordered, size, transform = self.ordered, min(self.sampled[0], _SAMPLE), self.transform
        trim = (size + 7) // 10
        low, high, total = ordered[trim], ordered[size - 1 - trim], 0.0
        for i in range(trim, size - trim):
            total += ordered[i] - low
        below = total / (size - 2 * trim)
        above = high - low - below
        repeated = min(max(self.repeated[0], low), high)
        centre = low + below + self.repeats[0] * (repeated - low - below)
        self.level[0], skew = centre, 0.0
        scale = abs(centre) if centre else 1.0
        if below > 0.0 and above > 0.0:
            scale = math.sqrt(below * above) / _DECILE
            skew = math.log(above / below) / (_SHOWN_SKEW * _DECILE) * size / (size + _YOUNG)
            skew = math.copysign(min(max(abs(skew) - _LEAST_SKEW, 0.0), _MOST_SKEW), skew)
        elif size > 1:
            scale = ordered[size - 1] - ordered[0]
        age = min(self.labels[0], self.sampled[0])
        rate = 1.0 if age <= _YOUNG else 1.0 / min(0.5 * age, _MEMORY)
        scale = max(scale, LEAST_SCALE)
        if age <= _YOUNG:
            self.swing.reset(centre)
        self.swing.update(centre, scale)
        swing = self.swing_amount[0] = self.swing.size() * scale
        growth = math.log(max(scale, swing / _MOST_SWING) / transform.scale[0])
        transform.scale[0] *= math.exp(_step(growth, rate, _SCALE_SLACK))
        transform.scale[0] = max(transform.scale[0], swing / _MOST_SWING)
        slack = max(_CENTRE_SLACK * transform.scale[0], _SWING_SLACK * swing)
        # From the estimate, or else the centre that a wild label left would round it away.
        gap = centre - transform.centre[0]
        transform.centre[0] = centre - (gap - _step(gap, rate, slack))
        transform.skew[0] += _step(skew - transform.skew[0], rate, _SKEW_SLACK)
