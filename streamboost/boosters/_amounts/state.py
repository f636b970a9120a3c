"""The state of `StreamBoostRegressor`: what happens with each event."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._amounts import spread as spread_parts
from streamboost.boosters._amounts import transform as transform_cells
from streamboost.boosters._amounts.errors import ErrorHistograms
from streamboost.boosters._amounts.mean import MeanCorrection
from streamboost.boosters._amounts.misses import HIGH, LOW, MissRate
from streamboost.boosters._amounts.runs import ErrorRuns
from streamboost.boosters._amounts.scaler import AmountScaler
from streamboost.boosters._amounts.spread import Spread
from streamboost.boosters._amounts.transform import LEAST_SCALE, TAIL, PowerTransform
from streamboost.boosters._amounts.trend import SteadyTrend
from streamboost.boosters._stack.coverage import Coverage
from streamboost.boosters._stack.history import LabelHistory
from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._stack.pending import Pending
from streamboost.boosters._stack.scores import HISTORY, LONG, PRIOR, QUICK, Scores
from streamboost.boosters._stack.state import history_size, quick_trees
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.long_memory import LongMemory
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.state import require_finite, require_within
from streamboost.features.encoder import Encoder
from streamboost.features.targets import AmountTarget
from streamboost.features.time_gaps import NONE

# The parts are `StreamBoost`'s up to the history. Then come the last label, and the mean of the
# trees' latest errors for each of these memories.
_LAST_LABEL, _RECENT_ERRORS = HISTORY + 1, HISTORY + 2
_ERROR_MEMORIES = (1.0, 8.0, 64.0)
_FIRST_WEIGHTS = (1.0, 0.3, 0.2, 0.2, 0.0, 0.25, 0.2, 0.0, 0.05, 0.0, 0.0, 0.0, 0.0)
# A prediction's record has those parts, then the spread's, and then these.
_SPREAD_PARTS = len(_FIRST_WEIGHTS)
LOCATION, _SPREAD, _LOW, _HIGH = (_SPREAD_PARTS + spread_parts.PARTS + i for i in range(4))
_NUMBER = _HIGH + 1  # of the event, among those seen
_EXPERIENCE = _HIGH + 2  # the labels that had been learned
_SHIFT = _HIGH + 3  # by the trend, in scales
_TRANSFORM = _HIGH + 4
_RECORD = _TRANSFORM + transform_cells.CELLS
# An event's number is kept modulo this, at which float32 stops counting.
_WRAP = 2**24
# The table of records also has the bytes that `StreamBoost` gives to the ids' activity.
_PENDING_SIZE = 1.5
_FAR_BELOW = -1e30  # in place of minus infinity, which a saved model may not hold
# Growing the arrays copies the whole state, which on a short stream is a third of the time.
_HEAD_START = 4
# In the logarithm of the scale. A doubling leaves a tenth of the weight of the older examples.
_SCALE_STEP, _SCALE_FADE = 0.3, 3.3
# A wild label is learned as one that is this many spreads from its prediction.
_WILD_ERROR = 4.0


@compiled
class AmountStack(NamedTuple):
    """The parts predict the *location* of the transformed label, and `spread` their error.

    A quantile is the location plus the spread times a quantile of `errors`, transformed back.
    """

    encoder: Encoder
    quick: TreeEnsemble
    long: LongMemory
    history: LabelHistory
    scores: Scores
    mixer: Mixer
    pending: Pending
    coverage: Coverage
    scaler: AmountScaler
    trend: SteadyTrend
    spread: Spread
    errors: ErrorHistograms
    misses: MissRate
    runs: ErrorRuns
    mean: MeanCorrection
    then: PowerTransform  # as it was when the last label's event was predicted
    recent_errors: Floats
    faded_at_scale: Floats  # (1,)
    events: Ints  # (1,) seen
    tmp_shift: Floats  # (1,) by the trend
    tmp_no_notes: Floats  # (fields,) in place of the ids' activity

    @classmethod
    def blank(cls, d: int, size_factor: int, window: int, seed: int) -> "AmountStack":
        target, size_factor = AmountTarget(), _HEAD_START * size_factor
        encoder = Encoder.blank(d, target, size_factor)
        width, loss = len(encoder.tmp_features), target.loss
        return cls(
            encoder,
            quick_trees(width, loss, size_factor, seed),
            LongMemory.blank(width, loss, window, size_factor, seed + 1),
            LabelHistory.blank(d, target, size_factor, history_size(d)),
            Scores.blank(loss.k, _RECORD),
            Mixer.blank(loss, _FIRST_WEIGHTS),
            Pending.blank(d, loss, range(_RECORD), size_factor, _PENDING_SIZE),
            Coverage.blank(target.groups),
            AmountScaler.blank(),
            SteadyTrend.blank(),
            Spread.blank(encoder, window, size_factor, seed + 2),
            ErrorHistograms.blank(),
            MissRate.blank(),
            ErrorRuns.blank(),
            MeanCorrection.blank(),
            PowerTransform.blank(),
            recent_errors=np.zeros(len(_ERROR_MEMORIES)),
            faded_at_scale=np.ones(1),
            events=np.zeros(1, np.int64),
            tmp_shift=np.zeros(1),
            tmp_no_notes=np.zeros_like(encoder.gate.tmp_signal),
        )

    def check(self) -> None:
        require_finite(self, exempt=("forest.threshold", "window.x", "bins.low", "bins.high"))
        require_within("faded_at_scale", self.faded_at_scale, 0.5 * LEAST_SCALE, np.inf)

    def has_capacity(self) -> bool:
        return (
            self.quick.window.has_capacity()
            & self.long.window.has_capacity()
            & self.encoder.has_capacity()
            & self.history.table.has_capacity()
            & self.spread.has_capacity()
        )

    @not_inlined
    def forward(self, x: Floats) -> None:
        encoder, quick, long, scores = self.encoder, self.quick, self.long, self.scores
        record, transform = scores.tmp_logits, self.scaler.transform
        encoder.forward(x)
        self.history.forward(encoder)
        self.pending.forward(x, self.tmp_no_notes, encoder.gate.tmp_signal)
        scores.read_encoder(encoder)
        long.forward(encoder.tmp_features, scores.tmp_offset)
        quick.forward(encoder.tmp_features)
        scores.read_trees(
            long.tmp_score, quick.forest.tmp_score, quick.linear.tmp_score, quick.blend
        )
        record[HISTORY] = self.history.tmp_logits[0]
        last = transform.unskew(transform.standardize(self.scaler.last_tame[0]))
        record[_LAST_LABEL] = last - record[PRIOR]
        for i in range(len(self.recent_errors)):
            record[_RECENT_ERRORS + i] = self.recent_errors[i]
        self.mixer.predict(record, self.mixer.tmp_p)
        bound = self.scaler.bound()
        location = min(max(self.mixer.tmp_p[0], transform.unskew(-bound)), transform.unskew(bound))
        record[LOCATION] = location
        record[_SPREAD] = self.spread.forward(encoder, location, record[_SPREAD_PARTS:])
        record[_LOW], record[_HIGH] = self.quantile(LOW), self.quantile(HIGH)
        record[_NUMBER] = self.pending.recorded(_NUMBER, self.events[0] % _WRAP)
        record[_EXPERIENCE] = encoder.priors.events[0]
        self.tmp_shift[0] = self.trend.shift(encoder.gaps.now(), self.number())
        record[_SHIFT] = min(abs(self.tmp_shift[0]) / transform.scale[0], bound)
        transform.write(record[_TRANSFORM:], self.tmp_shift[0])

    def quantile(self, level: float) -> float:
        """Of the transformed label of the last forward pass."""
        location, spread = self.scores.tmp_logits[LOCATION], self.scores.tmp_logits[_SPREAD]
        error = self.errors.quantile(np.float64(location), level)
        return max(location + self.misses.widening() * spread * error, _FAR_BELOW)

    def number(self) -> float:
        """That of the event of the last forward pass, from when it was first seen."""
        return self.events[0] - (self.events[0] - self.scores.tmp_logits[_NUMBER]) % _WRAP

    def observe(self) -> None:
        self.encoder.observe()
        self.events[0] += 1

    @not_inlined
    def predict(self, x: Floats, out: Floats) -> None:
        record, pending, scaler = self.scores.tmp_logits, self.pending, self.scaler
        if not scaler.sampled[0]:
            for i in range(len(out)):
                out[i] = math.nan
            return
        out[0] = scaler.amount(self.standardized_mean(scaler.transform), self.tmp_shift[0])
        for i in range(1, len(out)):
            u = scaler.transform.reskew(self.quantile(out[i]))
            out[i] = scaler.amount(u, self.tmp_shift[0])
        if not (pending.tmp_paused[0] or pending.is_waiting()):
            self.observe()
            pending.keep(self.tmp_no_notes, self.encoder.gate.tmp_signal, record)

    @not_inlined
    def learn(self, x: Floats, amount: float, w: float) -> None:
        encoder, quick, scaler = self.encoder, self.quick, self.scaler
        record = self.scores.tmp_logits
        could_predict = scaler.sampled[0] > 1
        is_wild = scaler.learn(amount)
        self.forget_other_scales()
        y = self.transformed(scaler.transform, amount, is_wild)
        error = y - record[PRIOR] - 0.5 * (record[LONG] + record[QUICK])
        for i in range(len(self.recent_errors)):
            self.recent_errors[i] += (error + 1e-30 - self.recent_errors[i]) / _ERROR_MEMORIES[i]

        was_waiting = self.pending.is_waiting()
        known = self.pending.recall(record)
        if known and not was_waiting:  # it has never been predicted
            self.observe()
        if known:
            has_clock = encoder.gaps.clock[0] != NONE
            position = encoder.gaps.now() if has_clock else self.number()
            self.trend.learn(has_clock, position, scaler.level[0], scaler.swing_amount[0])
        group = encoder.priors.target.group(y, encoder.priors.tmp_expected)
        fairness = self.coverage.weigh(group, 0.5, known)
        relative = encoder.learn(y, w, fairness)
        self.history.learn(encoder, y, relative)
        if known and could_predict:
            # The errors of a model that knew far less say little about this one.
            maturity = (record[_EXPERIENCE] + 1.0) / encoder.priors.events[0]
            self.judge(amount, is_wild, fairness * relative * maturity**2)
        self.long.learn(encoder.tmp_features, self.scores.tmp_offset, y, relative)
        seen = quick.window.seen[0]
        quick.learn(encoder.tmp_features, y, w)
        if quick.window.seen[0] <= seen and not self.pending.late[0]:  # at a drift
            self.mixer.loosen()

    def forget_other_scales(self) -> None:
        """The long memory holds labels in the scale of their time, so they fade as that changes."""
        change = abs(math.log(self.scaler.transform.scale[0] / self.faded_at_scale[0]))
        if change > _SCALE_STEP:
            self.long.window.fade(math.exp(-_SCALE_FADE * min(change, 1.0)))
            self.faded_at_scale[0] = self.scaler.transform.scale[0]

    def standardized_mean(self, transform: PowerTransform) -> float:
        record = self.scores.tmp_logits
        location, spread = np.float64(record[LOCATION]), np.float64(record[_SPREAD])
        last = np.float64(record[PRIOR]) + record[_LAST_LABEL]
        return self.mean.predict(transform, location, spread, last, self.scaler.bound())

    def transformed(self, transform: PowerTransform, amount: float, is_wild: bool) -> float:
        """The label as the parts learn it: not so far from the prediction as to throw them."""
        record = self.scores.tmp_logits
        reach = min(_WILD_ERROR * record[_SPREAD], TAIL) if is_wild else TAIL
        y = transform.unskew(transform.standardize(amount))
        # Only ever towards 0, or else a runaway prediction would be taught its own value.
        return min(max(y, min(record[LOCATION] - reach, 0.0)), max(record[LOCATION] + reach, 0.0))

    @not_inlined
    def judge(self, amount: float, is_wild: bool, w: float) -> None:
        """Learn from the record of the event's prediction, in the units of that time."""
        record, then, limit = self.scores.tmp_logits, self.then, self.scaler.limit()
        location, spread = np.float64(record[LOCATION]), np.float64(record[_SPREAD])
        then.read(record[_TRANSFORM:])
        y, u = self.transformed(then, amount, is_wild), then.standardize(amount)
        if self.trend.has_switched(record[_SHIFT] / spread):
            self.mixer.restart()  # whose weights have made up for the lag as well as they could
        w_alone = w * self.runs.independence(y - location)
        # Events whose errors are small say most about the weights.
        self.mixer.learn(record, y, w_alone * 2.0 / (1.0 + spread / self.spread.usual[0]))
        self.spread.learn(self.encoder, record[_SPREAD_PARTS:], abs(y - location), w, w_alone)
        is_least = amount == 0.0 and not self.scaler.has_negatives[0]
        exact = then.unskew(u)
        self.errors.learn(location, -math.inf if is_least else (exact - location) / spread, w)
        # An interval that lies below 0 is moved up to there, and so holds a 0.
        missed = exact < record[_LOW] or (exact > record[_HIGH] and not is_least)
        self.misses.learn(missed, self.encoder.priors.events[0] - record[_EXPERIENCE], w)
        if not is_wild:
            self.standardized_mean(then)
            self.mean.learn(min(max(u, -limit), limit), w_alone)
