"""Notices a column that alone gives the label away, as a copy of the label does."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, Floats, Ints, compiled, kernel, not_inlined
from streamboost.core.state import require_within
from streamboost.features import tokens
from streamboost.features.table import combine
from streamboost.features.tokens import Tokens

_CELLS = 1024
# A round lasts until the better baseline has made so many mistakes. Rounds double from the first
# length to the second, so that a leak is found early and a strong field is not taken for one by
# chance.
_FIRST_ROUND, _DOUBLINGS = 100, 4
_MOST_MISTAKES = 0.05  # of the baseline's
# The bits of a float64 below its sign, its exponent and the two that cut a doubling into quarters.
_FINE_BITS = 50


@kernel
def _code(number: float) -> int:
    """The same for numbers that are taken to mean the same. 0 is a missing one."""
    if math.isnan(number):
        return 0
    bits = int(np.float64(number + 0.0).view(np.int64))
    return 1 + (bits if number == np.floor(number) and abs(number) < _CELLS else bits >> _FINE_BITS)


@compiled
class Giveaways(NamedTuple):
    """Each column predicts the label that its value had last time.

    The baselines predict the commonest label and the previous one, so that neither a rare class nor
    labels in runs make a column look good.
    """

    label: NDArray[np.uint8]  # (columns, cells) the mark of each value's last label, or 0
    correct: Ints  # (columns,) in this round
    examples: Ints  # (1,) in this round
    baseline_mistakes: Ints  # (2,)
    last_label: Ints  # (1,)
    rounds: Ints  # (1,)
    found: Flags  # (columns,) in any round
    finds: Ints  # (1,) how many of those are set
    tmp_code: Ints  # (columns,)

    @classmethod
    def blank(cls, d: int) -> "Giveaways":
        return cls(
            label=np.zeros((d, _CELLS), np.uint8),
            correct=np.zeros(d, np.int64),
            examples=np.zeros(1, np.int64),
            baseline_mistakes=np.zeros(2, np.int64),
            last_label=np.zeros(1, np.int64),
            rounds=np.zeros(1, np.int64),
            found=np.zeros(d, bool),
            finds=np.zeros(1, np.int64),
            tmp_code=np.zeros(d, np.int64),
        )

    def check(self) -> None:
        require_within("rounds", self.rounds, 0, _DOUBLINGS + 1)

    @not_inlined
    def learn(self, x: Floats, seen: Tokens, y: int, commonest: int) -> None:
        """`x` has each column's number at twice its index."""
        for j in range(len(self.correct)):
            self.tmp_code[j] = _code(x[2 * j])
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] == tokens.CATEGORY:  # its value, and that it has one
                self.tmp_code[seen.tmp_column[i]] = np.int64(seen.tmp_key[i] >> np.uint64(1))
                self.tmp_code[seen.tmp_column[i] + 1] = 1
        mark = 1 + y % 255
        for j in range(len(self.correct)):
            cell = combine(self.tmp_code[j], 1) % np.uint64(_CELLS)
            self.correct[j] += (
                self.label[j, cell] == mark if self.label[j, cell] else y == commonest
            )
            self.label[j, cell] = mark
        self.examples[0] += 1
        self.baseline_mistakes[0] += y != commonest
        self.baseline_mistakes[1] += y != self.last_label[0]
        self.last_label[0] = y
        mistakes = min(self.baseline_mistakes[0], self.baseline_mistakes[1])
        if mistakes >= _FIRST_ROUND << self.rounds[0]:
            self.end_round(mistakes)

    def end_round(self, mistakes: int) -> None:
        for j in range(len(self.correct)):
            if self.examples[0] - self.correct[j] <= _MOST_MISTAKES * mistakes:
                self.finds[0] += not self.found[j]
                self.found[j] = True
            self.correct[j] = 0
        self.examples[0] = self.baseline_mistakes[0] = self.baseline_mistakes[1] = 0
        self.rounds[0] = min(self.rounds[0] + 1, _DOUBLINGS)
