"""Turns the reader's row into features. An example is encoded before its label is added."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, Ints, compiled, not_inlined
from streamboost.core.scaler import Scaler
from streamboost.core.state import require_finite, require_within
from streamboost.features import tokens
from streamboost.features.evidence import Residual
from streamboost.features.gate import Gate, field_index
from streamboost.features.giveaways import Giveaways
from streamboost.features.label_lag import HOUR, WEEKDAY, LabelLag
from streamboost.features.pairs import MOST_PAIRS, Pairing
from streamboost.features.priors import Priors
from streamboost.features.rates import Rates
from streamboost.features.regression import Design, Regression
from streamboost.features.table import combine
from streamboost.features.targets import Target
from streamboost.features.time_gaps import TimeGaps
from streamboost.features.tokens import Tokens

# The first regression is plain and steady. The second has pairs of categories, and follows drift.
MODELS = 2
_DEVIATIONS = {
    tokens.CATEGORY: (0.5, 0.4),
    tokens.CLOCK: (0.3, 0.2),
    tokens.WORD: (2.5, 4.0),
    tokens.WORD_PAIR: (1.5, 2.0),
    tokens.LETTERS: (3.5, 0.0),
    tokens.SPARSE: (1.0, 1.0),
    tokens.PAIR: (0.0, 0.2),
    tokens.SLOPE: (0.3, 0.1),
    tokens.LOG_SLOPE: (0.3, 0.0),
    tokens.STEP: (0.2, 0.2),
    tokens.WHOLE: (1.2, 0.0),
}
_DESIGN = Design(
    np.array([_DEVIATIONS[kind] for kind in range(tokens.KINDS)]),
    tmp_drift=np.array([1e-6, 1e-4]),
    tmp_intercept_drift=np.array([4e-3, 4e-2]),
)
_FIRST_SLOTS = 1024
_BYTES, _BYTES_A_CLASS = 5_000_000, 900_000

_STEPS_A_DEVIATION = 2.0
_TOKENS_A_NUMBER = 4
_LARGEST_CODE = 1e15
# An id with this many rare labels to expect has steady encodings. The trees get them even if its
# field predicts nothing alone, since it may do so together with a number.
_WELL_KNOWN = 30.0
# So they do if this share of the field's values is new: few repeats leave little noise to fit, and
# a repeat, as of a text, often settles the label.
_MOSTLY_NEW = 0.8


@compiled
class Encoder(NamedTuple):
    """The features are the reader's columns, filled in, and scores of the regressions.

    Those are one for each regression, and with more than two classes one for each class. Features
    are only ever appended, so `position` has the place of each: first the regressions', then the
    classes', then the columns'.
    """

    d: int
    position: Ints
    priors: Priors
    scaler: Scaler  # of each column, and of its logarithm
    rates: Rates
    gate: Gate
    pairing: Pairing
    gaps: TimeGaps
    lag: LabelLag
    giveaways: Giveaways
    regression: Regression
    tokens: Tokens
    tmp_is_calendar: Flags  # (columns,) it has the event's hour or weekday
    tmp_numbers: Floats  # what the scaler sees
    tmp_features: Floats

    @classmethod
    def blank(cls, d: int, target: Target, size_factor: int) -> "Encoder":
        loss = target.loss
        k, design = (
            loss.k,
            _DESIGN._replace(tmp_deviation=target.score_scale * _DESIGN.tmp_deviation),
        )
        width = MODELS + (k if k > 2 else 0) + d
        most = tokens.MOST_HASHES + _TOKENS_A_NUMBER * d + MOST_PAIRS
        return cls(
            d,
            np.arange(width),
            Priors.blank(target),
            Scaler.blank(2 * d),
            Rates.blank(d, target.statistics, size_factor),
            Gate.blank(d),
            Pairing.blank(d),
            TimeGaps.blank(),
            LabelLag.blank(target.groups),
            Giveaways.blank(d),
            Regression.blank(
                design, d, loss, most, _FIRST_SLOTS * size_factor, _BYTES + _BYTES_A_CLASS * k
            ),
            Tokens.blank(most),
            tmp_is_calendar=np.zeros(d, bool),
            tmp_numbers=np.zeros(2 * d),
            tmp_features=np.zeros(width),
        )

    def take_over(self, old: "Encoder") -> None:
        scores, old_scores = len(self.position) - self.d, len(old.position) - old.d
        new = np.arange(len(old.position), len(self.position))
        new_scores, new_columns = np.split(new, [scores - old_scores])
        kept_scores, kept_columns = np.split(old.position, [old_scores])
        self.position[:] = np.concatenate([kept_scores, new_scores, kept_columns, new_columns])

    def check(self) -> None:
        require_finite(self)
        require_within("position", self.position, 0, len(self.position))
        self.gaps.check_columns(self.d)

    def has_capacity(self) -> bool:
        return self.rates.table.has_capacity() and self.regression.table.has_capacity()

    def set_feature(self, column: int, value: float) -> None:
        self.tmp_features[self.position[len(self.position) - self.d + column]] = value

    def is_days_column(self, column: int) -> bool:
        """Whether the event has a time here, which follows its hour and its weekday."""
        is_calendar = self.tmp_is_calendar
        return column >= 2 and is_calendar[column - 1] and not is_calendar[column]

    @not_inlined
    def forward(self, x: Floats) -> None:
        """Write `tmp_features`."""
        self.priors.forward()
        self.read_columns(x)
        self.read_runs(x)
        self.pairing.forward(self.tokens)
        self.add_number_tokens()
        self.regression.forward(self.tokens)
        features, score = self.tmp_features, self.regression.tmp_coded_score
        k = score.shape[1]
        for m in range(MODELS):
            features[self.position[m]] = self.regression.loss.margin(score[m])
        for c in range(k if k > 2 else 0):
            features[self.position[MODELS + c]] = score[0, c] + score[1, c]

    def read_columns(self, x: Floats) -> None:
        """Copy the row's numbers, with a gap in place of each time."""
        numbers, at = self.tmp_numbers, self.d
        for j in range(self.d):
            numbers[2 * j], self.tmp_is_calendar[j] = x[j], False
        while at < len(x) and x[at] >= 0.0:
            if x[at] == tokens.CLOCK:
                self.tmp_is_calendar[int(x[at + 1])] = True
            at += tokens.RUN_HEADER + int(x[at + 3])
        self.gaps.forward(x)
        for j in range(self.d):
            if self.is_days_column(j):
                numbers[2 * j] = self.gaps.feature(j, x[j])
                for part in (HOUR, WEEKDAY):
                    if self.lag.hides(part, self.gaps, j):
                        numbers[2 * (j - 2 + part)] = math.nan
        for j in range(self.d):
            value = numbers[2 * j]
            self.set_feature(j, value)
            numbers[2 * j + 1] = math.copysign(math.log(1.0 + abs(value)), value)

    def read_runs(self, x: Floats) -> None:
        """Make tokens of the row's hashes, and fill each category's columns."""
        seen, gate, at = self.tokens, self.gate, self.d
        variance = self.priors.target.residual(self.priors.tmp_expected, 0, 1.0).variance
        seen.tmp_count[0] = 0
        for field in range(len(gate.tmp_signal)):
            gate.tmp_signal[field] = 0.0
        while at < len(x) and x[at] >= 0.0:
            kind, column, value, count = int(x[at]), int(x[at + 1]), x[at + 2], int(x[at + 3])
            at += tokens.RUN_HEADER + count
            if kind == tokens.CLOCK and math.isnan(self.tmp_numbers[2 * column]):
                continue
            for i in range(at - count, at):
                seen.append(kind, column, combine(int(x[i]), column + 1), value, True)
            if kind == tokens.CATEGORY:
                last, field = seen.tmp_count[0] - 1, field_index(column)
                encoded = self.rates.encode(seen.tmp_key[last], self.priors)
                gate.tmp_signal[field], information = self.rates.lean(self.priors, variance)
                is_safe = information >= _WELL_KNOWN or self.rates.novelty[column] >= _MOSTLY_NEW
                shown = seen.tmp_for_trees[last] = gate.shown[field] or is_safe
                for i in range(len(encoded)):
                    self.set_feature(column + i, encoded[i] if shown else math.nan)

    def add_number_tokens(self) -> None:
        self.scaler.standardize(self.tmp_numbers)
        for j in range(self.d):
            number = self.tmp_numbers[2 * j]
            if math.isnan(number):
                continue
            z, log_z = self.scaler.tmp_z[2 * j], self.scaler.tmp_z[2 * j + 1]
            whole = abs(number) < _LARGEST_CODE and number == math.floor(number)
            codes = 0, 0, math.floor(_STEPS_A_DEVIATION * log_z), int(number) if whole else 0
            values = z, log_z, 1.0, 1.0
            for i in range(_TOKENS_A_NUMBER - 1 + whole):
                key = combine(codes[i], -1 - _TOKENS_A_NUMBER * j - i)
                self.tokens.append(tokens.SLOPE + i, j, key, values[i], False)

    def observe(self) -> None:
        """Take note of the event of the last forward pass. Call it once, as early as may be."""
        self.gaps.observe()

    @not_inlined
    def learn(self, y: Any, w: float, gate_weight: float) -> float:
        """Add the label of the last forward pass. Returns its weight relative to the mean.

        `gate_weight` is a factor on that weight in the gate's tests.
        """
        seen, priors, regression = self.tokens, self.priors, self.regression
        now, target = priors.events[0], priors.target
        group = target.group(y, priors.tmp_expected)
        if regression.loss.is_relative():  # a good field gives an amount's group away, too
            self.giveaways.learn(self.tmp_numbers, seen, group, target.commonest(priors.sums))
        relative = priors.learn(y, w)
        self.scaler.update(self.tmp_numbers, 1.0)
        of_prior = target.residual(priors.tmp_expected, y, relative)
        regression.predict(0, priors.tmp_score)
        self.pairing.learn(seen, now + 1, of_prior, target.residual(regression.tmp_p, y, relative))
        self.gate.learn(Residual(of_prior.value, of_prior.variance, gate_weight * relative))
        self.learn_times(group, of_prior)
        regression.learn(seen, priors.tmp_score, y, relative)
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] == tokens.CATEGORY:
                self.rates.learn(target, seen.tmp_key[i], seen.tmp_column[i], now, y, relative)
        return relative

    def learn_times(self, group: int, residual: Residual) -> None:
        gaps, scaler = self.gaps, self.scaler
        gaps.learn(residual)
        self.lag.learn(gaps, self.priors, group)
        for field in range(gaps.fields[0]):
            if gaps.choose_reference(field):  # the column is on another scale from here on
                for j in range(2 * gaps.column[field], 2 * gaps.column[field] + 2):
                    scaler.weight[j] = scaler.mean[j] = 0.0
                    scaler.squares[j] = scaler.deviation[j] = 0.0
        for j in range(self.d):
            if self.is_days_column(j):
                gaps.register(j)
