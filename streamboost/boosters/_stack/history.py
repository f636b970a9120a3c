"""A regression on the latest labels of each of an event's ids, and of each pair of them."""

from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._trees.lanes import Singles, singles
from streamboost.core.jit import Floats, Ints, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.core.state import require_finite
from streamboost.features import tokens
from streamboost.features.encoder import Encoder
from streamboost.features.evidence import pair_index
from streamboost.features.pairs import MOST_PAIRS
from streamboost.features.regression import IMPACT_MEMORY
from streamboost.features.table import ABSENT, Table
from streamboost.features.targets import Target, rough_log

# An id's sums fade with its own labels, and not with the stream's: over about this many.
_MEMORIES = (5.0, 200.0)
_SPANS = len(_MEMORIES)
# Each field and each pair of fields has its own weights, up to 63 columns. Then they are shared.
_GROUPS = 2048
# The variance of a weight's prior, and what a unit of curvature gives back to it.
_RATE_VARIANCE, _COUNT_VARIANCE, _DRIFT = 0.002, 0.001, 1e-4
_INTERCEPT_DRIFT = 0.01
_MEAN_COUNT_MEMORY = 300.0
# A field with this share of new values is a unique id, whose pairs never come again.
_UNIQUE = 0.99
_FIRST_SLOTS = 512
_BYTES, _BYTES_A_CLASS = 4_400_000, 300_000


@compiled
class LabelHistory(NamedTuple):
    """Its inputs are each key's target encodings, short and long, and the log of its count.

    The encoder's regressions have a weight for each id. Here all ids of a field share their
    weights, so the model learns how far one or two labels of a new id are to be believed. As there,
    each weight has a variance and is updated by assumed-density filtering.
    """

    loss: Loss
    table: Table  # by key: a sum for each span and statistic of the target
    weight: Singles  # (groups, spans + classes) of the encodings, then of the count for each class
    certainty: Singles  # the part of each weight's prior variance that is gone
    mean_log_count: Singles  # (groups,)
    intercept: Floats  # (classes,)
    intercept_precision: Floats
    impact: Floats  # (columns,) fading mean square of what each adds to the label's logit
    tmp_count: Ints  # (1,) keys
    tmp_token: Ints  # (keys,)
    tmp_group: Ints
    tmp_encoding: Singles  # (keys, spans, classes)
    tmp_log_count: Floats  # (keys,) less its mean
    tmp_slope: Floats  # (keys, spans) of the log-likelihood, along the weight
    tmp_curvature: Floats
    tmp_prior: Singles  # (classes,) of the target's `effect`
    tmp_logits: Floats  # (classes,) which add to those of the classes' shares
    tmp_p: Floats

    @classmethod
    def blank(cls, d: int, target: Target, size_factor: int, size: float) -> "LabelHistory":
        """`size` is the part of its full size that the table may reach."""
        k, statistics = target.loss.k, target.statistics
        most_bytes, keys = int(size * (_BYTES + _BYTES_A_CLASS * statistics)), d + MOST_PAIRS
        groups = min(pair_index(d, 0), _GROUPS)
        return cls(
            target.loss,
            Table.blank(_SPANS * statistics, _FIRST_SLOTS * size_factor, most_bytes),
            weight=singles(groups, _SPANS + k),
            certainty=singles(groups, _SPANS + k),
            mean_log_count=singles(groups),
            intercept=np.zeros(k),
            intercept_precision=np.zeros(k),
            impact=np.zeros(d),
            tmp_count=np.zeros(1, np.int64),
            tmp_token=np.zeros(keys, np.int64),
            tmp_group=np.zeros(keys, np.int64),
            tmp_encoding=singles(keys, _SPANS, k),
            tmp_log_count=np.zeros(keys),
            tmp_slope=np.zeros((keys, _SPANS)),
            tmp_curvature=np.zeros((keys, _SPANS)),
            tmp_prior=singles(k),
            tmp_logits=np.zeros(k),
            tmp_p=np.zeros(k),
        )

    def check(self) -> None:
        require_finite(self)

    def choose_keys(self, encoder: Encoder) -> None:
        seen, novelty, n = encoder.tokens, encoder.rates.novelty, 0
        for i in range(seen.tmp_count[0]):
            kind, a, b = seen.tmp_kind[i], seen.tmp_column[i], seen.tmp_other[i]
            if kind == tokens.PAIR:
                unique_a = novelty[a] >= _UNIQUE and not encoder.tmp_is_calendar[a]
                kept = not (unique_a or (novelty[b] >= _UNIQUE and not encoder.tmp_is_calendar[b]))
            else:
                kept = kind <= tokens.CLOCK and encoder.pairing.varies[a]
            if kept:
                self.tmp_token[n], self.tmp_group[n] = i, pair_index(a, b) % _GROUPS
                self.table.prefetch(seen.tmp_key[i])
                n += 1
        self.tmp_count[0] = n

    @not_inlined
    def forward(self, encoder: Encoder) -> None:
        k = len(self.tmp_logits)
        encoder.priors.target.prepare_effects(encoder.priors.tmp_expected, self.tmp_prior)
        for c in range(k):
            self.tmp_logits[c] = self.intercept[c]
        self.choose_keys(encoder)
        # With constant sizes the loops over them are unrolled, which is far quicker.
        if encoder.priors.target.statistics == 2:
            self.add_up(encoder, 1 + self.loss.is_relative(), 2)
        else:
            self.add_up(encoder, k, k)

    def add_up(self, encoder: Encoder, k: int, statistics: int) -> None:
        target = encoder.priors.target
        for i in range(self.tmp_count[0]):
            slot, total = self.table.find(encoder.tokens.tmp_key[self.tmp_token[i]]), 0.0
            sums, encoding = self.table.values[slot], self.tmp_encoding[i]
            for span in range(_SPANS):
                total = 0.0
                for s in range(0 if slot == ABSENT else statistics):
                    total += sums[_SPANS * s + span] if target.is_count(s) else 0.0
                for c in range(k):
                    own = 0.0 if slot == ABSENT else sums[_SPANS * c + span]
                    is_needed = statistics == 2 or own != 0.0
                    encoding[span, c] = (
                        target.effect(own, total, self.tmp_prior[c]) if is_needed else 0.0
                    )
            log_count = rough_log(1.0 + total)
            self.tmp_log_count[i] = log_count - self.mean_log_count[self.tmp_group[i]]
            for c in range(k):
                self.tmp_logits[c] += self.term(i, c)

    def term(self, i: int, c: int) -> float:
        """What key `i` of the last forward pass adds to the logit of class `c`."""
        group = self.tmp_group[i]
        term = self.weight[group, _SPANS + c] * self.tmp_log_count[i]
        for span in range(_SPANS):
            term += self.weight[group, span] * self.tmp_encoding[i, span, c]
        return term

    @not_inlined
    def learn(self, encoder: Encoder, y: Any, w: float) -> None:
        if encoder.priors.target.statistics == 2:
            self.learn_keys(encoder, y, w, 1 + self.loss.is_relative(), 2)
        else:
            self.learn_keys(encoder, y, w, len(self.tmp_p), len(self.tmp_p))

    def learn_keys(self, encoder: Encoder, y: Any, w: float, k: int, statistics: int) -> None:
        loss, p, target = self.loss, self.tmp_p, encoder.priors.target
        for c in range(k):
            p[c] = encoder.priors.tmp_score[c] + self.tmp_logits[c]
        loss.activate(p)
        loss.observe(p, y)
        # The weights' inputs are much alike, so their steps together must not overshoot.
        step = w / (1.0 + w * self.measure(y, k))
        commonest = target.commonest(encoder.priors.sums)
        mean_rate = 1.0 / min(encoder.priors.events[0], _MEAN_COUNT_MEMORY)
        for column in range(len(self.impact)):
            self.impact[column] *= 1.0 - 1.0 / IMPACT_MEMORY
        for i in range(self.tmp_count[0]):
            token, group, log_count = self.tmp_token[i], self.tmp_group[i], self.tmp_log_count[i]
            base = self.term(i, commonest) if loss.is_relative() else 0.0
            impact = (self.term(i, loss.output(y)) - base) ** 2 * (1.0 / IMPACT_MEMORY)
            self.impact[encoder.tokens.tmp_column[token]] += impact
            self.impact[encoder.tokens.tmp_other[token]] += impact
            for span in range(_SPANS):
                slope, curvature = self.tmp_slope[i, span], self.tmp_curvature[i, span]
                self.update(group, span, _RATE_VARIANCE, step * slope, step * curvature)
            for c in range(k):
                gradient, hessian = loss.derivatives(p, y, c)
                slope, curvature = gradient * log_count, hessian * log_count**2
                self.update(group, _SPANS + c, _COUNT_VARIANCE, step * slope, step * curvature)
            self.mean_log_count[group] += mean_rate * log_count
            slot = self.table.claim(encoder.tokens.tmp_key[token], 1.0)
            for span in range(_SPANS):
                keep = 1.0 - 1.0 / _MEMORIES[span]
                for s in range(statistics):
                    at = _SPANS * s + span
                    total = keep * self.table.values[slot, at] + w * target.statistic(y, s)
                    # Subnormal numbers are slow.
                    self.table.values[slot, at] = total if abs(total) > 1e-9 else 0.0
        for c in range(k):
            miss, hessian = loss.derivatives(p, y, c)
            added = 0.5 * w * (hessian + miss * miss)
            kept = 1.0 - min(_INTERCEPT_DRIFT * loss.pace() * added, 0.5)
            self.intercept_precision[c] = kept * self.intercept_precision[c] + added
            self.intercept[c] += 0.5 * w * miss / (self.intercept_precision[c] + 2.0)

    def measure(self, y: Any, k: int) -> float:
        """Write `tmp_slope` and `tmp_curvature`. Returns the sum of variance times curvature."""
        loss, p, reach = self.loss, self.tmp_p, 0.0
        for i in range(self.tmp_count[0]):
            for span in range(_SPANS):
                mean = square = 0.0
                for c in range(k):
                    diagonal, coupling = loss.hessian_factors(p, c)
                    mean += coupling * self.tmp_encoding[i, span, c]
                    square += diagonal * self.tmp_encoding[i, span, c] ** 2
                own = self.tmp_encoding[i, span, loss.output(y)]
                slope = self.tmp_slope[i, span] = loss.slope(own, mean, p, y)
                # Half the curvature and half the squared gradient, which tempers a surprise.
                curvature = 0.5 * (max(square - mean * mean, 0.0) + slope * slope)
                self.tmp_curvature[i, span] = curvature
                uncertainty = 1.0 - self.certainty[self.tmp_group[i], span]
                reach += _RATE_VARIANCE * uncertainty * curvature
        return reach

    def update(self, group: int, at: int, prior: float, slope: float, curvature: float) -> None:
        certainty = self.certainty[group, at]
        variance = prior * (1.0 - certainty)
        self.weight[group, at] += variance * slope
        learned = min(variance * curvature, 0.5) * (1.0 - certainty)
        forgotten = min(_DRIFT * self.loss.pace() * curvature, 0.5) * certainty
        self.certainty[group, at] += learned - forgotten
