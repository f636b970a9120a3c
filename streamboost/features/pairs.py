"""Chooses which of an event's categories are paired with one another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, Floats, Ints, compiled, not_inlined
from streamboost.features import tokens
from streamboost.features.evidence import KeyTests, Residual, pair_index
from streamboost.features.table import combine
from streamboost.features.tokens import Tokens

MOST_PAIRED = 12
MOST_PAIRS = MOST_PAIRED * (MOST_PAIRED - 1) // 2
# Pairs that are tested on one event, which is all those of 32 fields. With more fields the pairs
# take turns of this many events.
_MOST_TESTED, _TURN = 512, 500
_TESTS, _SKETCH_CELLS = 4096, 2**14
# The z-scores that count. That of a pair is above what the best of hundreds reaches by chance.
_PAIR_Z, _FIELD_Z = 5.0, 3.0
# The priority of a field that predicts by itself lies between half of this and this.
BEST_SINGLE_PRIORITY = 2.0
_PRIORITY_MEMORY = 5000.0


@compiled
class Pairing(NamedTuple):
    """A field that has never changed is not paired. Of the rest, those of highest priority are.

    If there are too many, all their pairs are tested on what the plain regression gets wrong.
    First come the fields of the pairs that explain most of it, and then those that predict alone.
    Arrays are by column.
    """

    varies: Flags
    last_key: NDArray[np.uint64]
    last_event: Ints  # the number of the last example that had the field, or 0
    priority: Floats
    tests: KeyTests
    tmp_count: Ints  # (1,) of the candidates
    tmp_candidate: Ints  # the tokens that may be paired
    tmp_chosen: Flags  # by candidate

    @classmethod
    def blank(cls, d: int) -> "Pairing":
        return cls(
            varies=np.zeros(d, bool),
            last_key=np.zeros(d, np.uint64),
            last_event=np.zeros(d, np.int64),
            priority=np.zeros(d),
            tests=KeyTests.blank(_TESTS, _SKETCH_CELLS),
            tmp_count=np.zeros(1, np.int64),
            tmp_candidate=np.zeros(d, np.int64),
            tmp_chosen=np.zeros(d, bool),
        )

    @not_inlined
    def forward(self, seen: Tokens) -> None:
        """Append a token for each pair."""
        candidate, chosen, n = self.tmp_candidate, self.tmp_chosen, 0
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] <= tokens.CLOCK and self.varies[seen.tmp_column[i]]:
                candidate[n] = i
                n += 1
        self.tmp_count[0] = n
        for i in range(n):
            chosen[i] = n <= MOST_PAIRED
        for _ in range(MOST_PAIRED if n > MOST_PAIRED else 0):
            best, highest = 0, -np.inf
            for i in range(n):
                priority = self.priority[seen.tmp_column[candidate[i]]]
                if priority > highest and not chosen[i]:
                    best, highest = i, priority
            chosen[best] = True
        for second in range(n):
            for first in range(second if chosen[second] else 0):
                if chosen[first]:
                    seen.append_pair(candidate[first], candidate[second])

    @not_inlined
    def learn(self, seen: Tokens, event: int, of_prior: Residual, of_plain: Residual) -> None:
        """`event` counts from 1. The residuals are of the class shares and the plain regression."""
        for i in range(seen.tmp_count[0]):
            if seen.tmp_kind[i] <= tokens.CLOCK:
                column, key = seen.tmp_column[i], seen.tmp_key[i]
                if self.last_event[column]:
                    was_absent = self.last_event[column] != event - 1
                    self.varies[column] |= was_absent or self.last_key[column] != key
                self.last_key[column], self.last_event[column] = key, event
        n = self.tmp_count[0]
        if n <= MOST_PAIRED:
            return
        # Each candidate is tested with those that are up to half way round the list from it.
        distances = n // 2
        tested = min(max(_MOST_TESTED // n, 1), distances)
        for i in range(n):
            a = self.tmp_candidate[i]
            column = seen.tmp_column[a]
            self.priority[column] *= 1.0 - 1.0 / _PRIORITY_MEMORY
            test = pair_index(column, column) % _TESTS
            self.tests.add(test, seen.tmp_key[a], of_prior)
            z = self.tests.z(test)
            if z >= _FIELD_Z:
                alone = BEST_SINGLE_PRIORITY * z / (z + _FIELD_Z)
                self.priority[column] = max(self.priority[column], alone)
            for turn in range(event // _TURN * tested, (event // _TURN + 1) * tested):
                distance = 1 + turn % distances
                if 2 * distance < n or i < distance:  # or else the other has tested the pair
                    self.test_pair(seen, a, self.tmp_candidate[(i + distance) % n], of_plain)

    def test_pair(self, seen: Tokens, a: int, b: int, residual: Residual) -> None:
        test = pair_index(seen.tmp_column[a], seen.tmp_column[b]) % _TESTS
        self.tests.add(test, combine(seen.tmp_key[min(a, b)], seen.tmp_key[max(a, b)]), residual)
        z = self.tests.z(test)
        if z >= _PAIR_Z:
            for column in (seen.tmp_column[a], seen.tmp_column[b]):
                self.priority[column] = max(self.priority[column], z)
