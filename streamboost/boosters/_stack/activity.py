"""A regression on when each of an event's ids was last seen, and how busy it has lately been."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Flags, Floats, Ints, compiled, kernel, not_inlined
from streamboost.core.losses import LogLoss
from streamboost.core.state import require_finite, require_within
from streamboost.core.vectors import argmax
from streamboost.features import tokens
from streamboost.features.encoder import Encoder
from streamboost.features.gate import field_index
from streamboost.features.regression import Design, Regression
from streamboost.features.table import ABSENT, Table, combine
from streamboost.features.tokens import Tokens

# An id's cells. A moment takes two: the clock's seconds, and the number of events seen.
_SEEN_AT, _LABELLED_AT, _PACE, _UNLABELLED, _LABEL = 0, 2, 4, 5, 6
_CELLS = 7
# Moments are kept modulo this, which is 34 years of seconds, as the bits of a finite float32.
_WRAP = 2**30
_SECONDS_A_DAY = 86_400.0
# Where the clock has not moved, or there is none, this many events count as a second.
_EVENTS_A_SECOND = 1024.0
# An id's pace is the mean log of about this many of its latest gaps, so a burst shows at any scale.
_PACE_MEMORY = 3.0
_MOST_UNLABELLED = 180.0  # fills the bins of half a doubling that the summary has for it

# A summary's bits for the gap, the pace, the unlabelled events, last label's age and its class.
# They are 23, which a float32 holds exactly. A gap of 1 is a new id, and 0 is no summary.
_GAP_BITS, _PACE_BITS, _UNLABELLED_BITS, _AGE_BITS, _LABEL_BITS = 6, 5, 4, 5, 3
_NEW_ID = 1
# The tokens of a summary: its gap, that roughly with the last event's label, the pace, the events
# that wait for labels, and the last label with its age.
_DESIGN = Design(
    np.array([[0.15], [0.15], [0.15], [0.15], [0.15]]),
    tmp_drift=np.array([1e-4]),
    tmp_intercept_drift=np.array([4e-2]),
)
_TOKENS_A_FIELD = len(_DESIGN.tmp_deviation)
# The regression has a say from when it would have saved the other parts this much log loss, in all,
# until that is used up. Chance gets from the least evidence to there once in thousands of tries.
_LEAST_EVIDENCE, _ENOUGH_EVIDENCE, _MOST_EVIDENCE = -2.0, 6.0, 30.0
# The share of their loss that it must save, to be worth making answers depend on one another.
_PRICE = 0.003
_FIRST_SLOTS = 256
_BYTES = 1_800_000
_WEIGHT_BYTES, _WEIGHT_BYTES_A_CLASS = 100_000, 40_000


@kernel
def _doublings(seconds: float) -> float:
    """From 0, for one event, to 30 for 12 days and more."""
    return min(math.log2(max(_EVENTS_A_SECOND * seconds, 1.0)), 30.0)


@kernel
def _split(summary: int, bits: int) -> tuple[int, int]:
    """Its lowest bits, and the rest."""
    return summary % (1 << bits), summary >> bits


@compiled
class Activity(NamedTuple):
    """It follows events as they are predicted, since their labels may come long after a burst.

    So an id's `tmp_summary` holds only at the event's prediction, and the owner must put it back
    before the event is learned. The regression learns what the other parts together get wrong.
    Its logits are 0 until it has shown that it helps: until then no prediction affects another.
    """

    table: Table
    regression: Regression
    events: Ints  # (1,) seen
    evidence: Floats  # (1,) the log of a likelihood ratio, kept within bounds
    helps: Flags  # (1,)
    tokens: Tokens
    tmp_summary: Floats  # (fields,) by `field_index`
    tmp_seconds: Ints  # (1,) the event's time, or 0
    tmp_logits: Floats  # (classes,)

    @classmethod
    def blank(cls, d: int, k: int, size_factor: int, size: float) -> "Activity":
        """`size` is the part of its full size that the table of ids may reach."""
        fields, slots = field_index(d), _FIRST_SLOTS * size_factor
        most, weight_bytes = _TOKENS_A_FIELD * fields, _WEIGHT_BYTES + _WEIGHT_BYTES_A_CLASS * k
        return cls(
            Table.blank(_CELLS, slots, int(size * _BYTES)),
            Regression.blank(_DESIGN, d, LogLoss(k), most, slots, weight_bytes),
            events=np.zeros(1, np.int64),
            evidence=np.zeros(1),
            helps=np.zeros(1, bool),
            tokens=Tokens.blank(most),
            tmp_summary=np.zeros(fields),
            tmp_seconds=np.zeros(1, np.int64),
            tmp_logits=np.zeros(k),
        )

    def check(self) -> None:
        require_finite(self)
        require_within("events", self.events, 0, 2**62)

    def has_capacity(self) -> bool:
        return self.table.has_capacity() and self.regression.table.has_capacity()

    def is_followed(self, encoder: Encoder, token: int) -> bool:
        seen = encoder.tokens
        return (
            seen.tmp_kind[token] == tokens.CATEGORY
            and encoder.pairing.varies[seen.tmp_column[token]]
        )

    def stamp(self, cells: Any, at: int) -> None:
        cells[at] = np.uint32(self.tmp_seconds[0] % _WRAP).view(np.float32)
        cells[at + 1] = np.uint32(self.events[0] % _WRAP).view(np.float32)

    def since(self, cells: Any, at: int) -> float:
        """The `_doublings` of the time between this event and a moment."""
        then = np.int64(np.float32(cells[at]).view(np.uint32))
        seconds = abs((self.tmp_seconds[0] - then + _WRAP // 2) % _WRAP - _WRAP // 2)
        if seconds and then and self.tmp_seconds[0]:
            return _doublings(seconds)
        events = (self.events[0] - np.int64(np.float32(cells[at + 1]).view(np.uint32))) % _WRAP
        return _doublings(events / _EVENTS_A_SECOND)

    def next_pace(self, cells: Any, gap: float) -> float:
        """Kept with 1 added, so that 0 is none."""
        pace = cells[_PACE]
        return pace + (1.0 + gap - pace) / _PACE_MEMORY if pace else 1.0 + gap

    @not_inlined
    def summarize(self, encoder: Encoder) -> None:
        """Write `tmp_summary` as of now."""
        seen, now = encoder.tokens, encoder.gaps.now()
        self.tmp_seconds[0] = 0 if math.isnan(now) else int(_SECONDS_A_DAY * now + 0.5)
        for field in range(len(self.tmp_summary)):
            self.tmp_summary[field] = 0.0
        for i in range(seen.tmp_count[0]):
            if not self.is_followed(encoder, i):
                continue
            slot, summary = self.table.find(seen.tmp_key[i]), _NEW_ID
            if slot != ABSENT:
                cells = self.table.values[slot]
                gap, summary = self.since(cells, _SEEN_AT), 0
                if cells[_LABEL]:
                    summary = int(cells[_LABEL] - 1.0) % (1 << _LABEL_BITS) << _AGE_BITS
                    summary += 1 + int(self.since(cells, _LABELLED_AT))
                unlabelled = int(2.0 * math.log2(1.0 + cells[_UNLABELLED]))
                summary = (summary << _UNLABELLED_BITS) + unlabelled
                summary = (summary << _PACE_BITS) + int(self.next_pace(cells, gap))
                summary = (summary << _GAP_BITS) + _NEW_ID + 1 + int(2.0 * gap)
            self.tmp_summary[field_index(seen.tmp_column[i])] = summary

    @not_inlined
    def forward(self, encoder: Encoder) -> None:
        """Score `tmp_summary`."""
        seen = encoder.tokens
        self.tokens.tmp_count[0] = 0
        for i in range(seen.tmp_count[0]):
            column = int(seen.tmp_column[i])
            if seen.tmp_kind[i] != tokens.CATEGORY or not self.tmp_summary[field_index(column)]:
                continue
            gap, rest = _split(int(self.tmp_summary[field_index(column)]), _GAP_BITS)
            pace, rest = _split(rest, _PACE_BITS)
            unlabelled, last_label = _split(rest, _UNLABELLED_BITS)
            last_event = 0 if unlabelled else 1 + (last_label >> _AGE_BITS)
            codes = gap, (last_event << _GAP_BITS) + (gap + 2) // 4, pace, unlabelled, last_label
            for kind in range(1 if gap == _NEW_ID else _TOKENS_A_FIELD):
                key = combine(codes[kind], 1 + _TOKENS_A_FIELD * column + kind)
                self.tokens.append(kind, column, key, 1.0, False)
        self.regression.forward(self.tokens)
        for c in range(len(self.tmp_logits)):
            self.tmp_logits[c] = self.regression.tmp_score[0, c] if self.helps[0] else 0.0

    @not_inlined
    def learn(self, others: Floats, y: int, w: float) -> None:
        """`others` are the mixed logits of the other parts."""
        score, largest = self.regression.tmp_score[0], others[argmax(others)]
        without = with_half = 0.0
        for c in range(len(others)):
            odds = math.exp(others[c] - largest)
            without += odds
            with_half += odds * math.exp(0.5 * (score[c] - score[y]))
        loss = math.log(without) + largest - others[y]
        evidence = self.evidence[0] + w * (math.log(without / with_half) - _PRICE * loss)
        self.evidence[0] = min(max(evidence, _LEAST_EVIDENCE), _MOST_EVIDENCE)
        self.helps[0] = evidence > (0.0 if self.helps[0] else _ENOUGH_EVIDENCE)
        self.regression.learn(self.tokens, others, y, w)

    @not_inlined
    def observe(self, encoder: Encoder) -> None:
        """Take note of the event of the last forward pass, once."""
        seen = encoder.tokens
        for i in range(seen.tmp_count[0]):
            if self.is_followed(encoder, i):
                is_known = self.table.find(seen.tmp_key[i]) != ABSENT
                cells = self.table.values[self.table.claim(seen.tmp_key[i], 1.0)]
                if is_known:
                    cells[_PACE] = self.next_pace(cells, self.since(cells, _SEEN_AT))
                cells[_UNLABELLED] = min(cells[_UNLABELLED] + 1.0, _MOST_UNLABELLED)
                self.stamp(cells, _SEEN_AT)
        self.events[0] += 1

    @not_inlined
    def note_label(self, encoder: Encoder, y: int) -> None:
        seen = encoder.tokens
        for i in range(seen.tmp_count[0]):
            slot = self.table.find(seen.tmp_key[i]) if self.is_followed(encoder, i) else ABSENT
            if slot != ABSENT:
                cells = self.table.values[slot]
                cells[_UNLABELLED], cells[_LABEL] = max(cells[_UNLABELLED] - 1.0, 0.0), y + 1
                self.stamp(cells, _LABELLED_AT)
