"""The row that the reader makes of an event, and the tokens that the encoder makes of the row.

A row has one number for each column, NaN if it has none, and then runs of hashes:

    kind | column | value | count | that many hashes | kind | ...

It ends with the array or with a NaN. A time has three columns: its hour, its weekday, and its days
since the year 1. The first two also have a `CLOCK` run each.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, Ints, compiled
from streamboost.features.table import combine

# Kinds of token that the reader writes.
CATEGORY = 0  # a whole string, which also fills its column and the next two
CLOCK = 1  # an hour or a weekday
WORD = 2
WORD_PAIR = 3
LETTERS = 4  # a few in a row, of one word
SPARSE = 5  # a number whose name has no column, as in a bag of words
# Kinds that the encoder adds.
PAIR = 6  # of two categories
SLOPE = 7  # a standardised number
LOG_SLOPE = 8
STEP = 9  # the range that a number is in
WHOLE = 10  # a whole number, taken as a code
KINDS = 11

RUN_HEADER = 4
NO_COLUMN = -1
# Of one event. The reader leaves out any more.
MOST_HASHES = 4096


@compiled
class Tokens(NamedTuple):
    """Those of the last forward pass."""

    tmp_count: Ints  # (1,)
    tmp_key: NDArray[np.uint64]
    tmp_value: NDArray[np.float32]
    tmp_kind: NDArray[np.uint8]
    tmp_column: NDArray[np.int32]
    tmp_other: NDArray[np.int32]  # the second column of a pair, else the same
    tmp_for_trees: Flags  # it counts in the scores that the trees get as features

    @classmethod
    def blank(cls, most: int) -> "Tokens":
        kinds = np.uint64, np.float32, np.uint8, np.int32, np.int32, np.bool_
        return cls(np.zeros(1, np.int64), *(np.zeros(most, kind) for kind in kinds))  # type: ignore[arg-type]

    def append(self, kind: int, column: int, key: Any, value: float, for_trees: bool) -> None:
        i = self.tmp_count[0]
        self.tmp_key[i], self.tmp_value[i], self.tmp_kind[i] = key, value, kind
        self.tmp_column[i] = self.tmp_other[i] = column
        self.tmp_for_trees[i] = for_trees
        self.tmp_count[0] = i + 1

    def append_pair(self, a: int, b: int) -> None:
        """Of the tokens `a` and `b`."""
        key = combine(self.tmp_key[a], self.tmp_key[b])
        for_trees = self.tmp_for_trees[a] and self.tmp_for_trees[b]
        self.append(PAIR, int(self.tmp_column[a]), key, 1.0, for_trees)
        self.tmp_other[self.tmp_count[0] - 1] = self.tmp_column[b]
