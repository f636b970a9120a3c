"""Compiled code that writes a batch's cells as the rows that the encoder takes: see `tokens`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import (
    CELL,
    HAS_TIME,
    HAS_TOKENS,
    IS_NUMBER,
    IS_STRING,
    IS_SUMMARISED,
    TOKEN,
)
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.times import unix_seconds
from streamboost.core.values import int64
from streamboost.features import tokens
from streamboost.features.kinds import ANY, CATEGORY, TEXT, TIME, VECTOR, readings
from streamboost.features.shapes.derived import FIXED_POINT
from streamboost.features.text import TOKEN_HEADER

# A field's row of the table has its first column of each kind, or `NO_COLUMN`. Last comes the kind
# that the user has given it.
GIVEN = VECTOR + 1
NO_COLUMN = tokens.NO_COLUMN
# What a cell lacks has a bit for each kind of column, shifted by this if the reading is doubtful.
DOUBTFUL_SHIFT = 8
UNREADABLE = 1 << GIVEN  # the cell does not fit the kind that was given
# In the order of runs, this stands for those of a vector's components.
COMPONENTS = -1

_SECONDS_A_DAY = 86_400
_DAYS_BEFORE_1970 = 719_163  # as `date.toordinal` counts them
# Letter groups are kept apart from words by this, and a pair's hash is made with these.
_LETTER_GROUP_SHIFT, _PAIR_FACTOR = 2**32, 65_599
# The length of a vector, where that of a text is 1.
_COMPONENT_SCALE = 1.0


@compiled
class RowWriter(NamedTuple):
    """A row's runs come in a fixed order, so that the order of an event's fields does not matter.

    `order` has the kind of token and the column of each run that a row may have.
    """

    d: int
    order: Ints  # (runs, 2)
    # By column, for the row being written:
    tmp_cell: Ints  # the cell that belongs to it, or -1
    tmp_token: Ints  # where that cell's tokens start

    @classmethod
    def of(cls, d: int, order: Ints) -> "RowWriter":
        return cls(d, order, np.zeros(d, np.int64), np.zeros(d, np.int64))

    def place_cell(self, cell: Any, index: int, token: int, columns: Ints, row: Floats) -> int:
        """Fill the cell's columns. Returns what it lacks."""
        flags, number = int64(cell["flags"]), cell["number"]
        sure, doubtful, allowed = readings(flags, number, columns[GIVEN])
        kinds, absent = sure | doubtful | allowed, 0
        if not kinds:
            return UNREADABLE if flags & (IS_STRING | IS_NUMBER) else 0
        for kind in range(GIVEN):
            column = columns[kind]
            if not kinds >> kind & 1:
                continue
            if column == NO_COLUMN:
                absent |= 1 << kind
            elif kind == TIME:
                seconds = number if flags & HAS_TIME else unix_seconds(number)
                self.place_time(math.floor(seconds), int64(cell["utc_offset"]), column, row)
                self.tmp_cell[column] = self.tmp_cell[column + 1] = index
            elif kind == CATEGORY:
                self.tmp_cell[column] = index
            else:
                row[column] = cell["length"] if kind == TEXT else number
                if token >= 0 and (kind == TEXT or kind == VECTOR):  # noqa: SIM109
                    self.tmp_cell[column], self.tmp_token[column] = index, token
        if flags & IS_SUMMARISED and columns[GIVEN] == ANY:
            return 0
        return sure & absent | (doubtful & absent) << DOUBTFUL_SHIFT

    def place_time(self, seconds: int, utc_offset: int, column: int, row: Floats) -> None:
        """The hour and the weekday are those of the time's own zone."""
        day, second = divmod(seconds + utc_offset, _SECONDS_A_DAY)
        row[column] = second // 3600 + second // 60 % 60 / 60
        row[column + 1] = (day + 3) % 7  # 1970 began on a Thursday
        row[column + 2] = day + _DAYS_BEFORE_1970 + (second - utc_offset) / _SECONDS_A_DAY

    def write_runs(self, cells: Any, hashes: Any, row: Floats) -> int:
        """Returns where the runs end. Those that would end past the row are not written."""
        end = self.d
        for run in range(len(self.order)):
            kind, column = self.order[run, 0], self.order[run, 1]
            if self.tmp_cell[column] < 0:
                continue
            if kind == COMPONENTS:
                end = self.write_components(column, hashes, row, end)
                continue
            count, first = 1, 0
            if kind >= tokens.WORD:
                header = self.tmp_token[column]
                count, first = int64(hashes[header + kind - tokens.WORD]), header + TOKEN_HEADER
                first += (kind > tokens.WORD) * int64(hashes[header])
                first += (kind > tokens.WORD_PAIR) * 2 * int64(hashes[header + 1])
                if count == 0:
                    continue
            start = end + tokens.RUN_HEADER
            end = start + count
            if end > len(row):
                continue
            # Each run has the length 1 as a vector, so a long text weighs no more than a short one.
            row[start - 4], row[start - 3] = kind, column
            row[start - 2], row[start - 1] = math.pow(count, -0.5), count
            if kind == tokens.CATEGORY:
                row[start] = cells[self.tmp_cell[column]]["hash"]
            elif kind == tokens.CLOCK:
                row[start] = math.floor(row[column])
            else:
                for i in range(count):
                    row[start + i] = _token(kind, hashes, first, i)
        return end

    def write_components(self, column: int, hashes: Any, row: Floats, end: int) -> int:
        """Each is a word that has its own value. Returns where those end that a row may have."""
        header = self.tmp_token[column]
        room = (self.d + tokens.MOST_HASHES - end) // (tokens.RUN_HEADER + 1)
        for i in range(min(int64(hashes[header]), room)):
            end += tokens.RUN_HEADER + 1
            if end <= len(row):
                row[end - 5], row[end - 4] = tokens.WORD, column
                row[end - 3] = _COMPONENT_SCALE * (
                    hashes[header + TOKEN_HEADER + i] / FIXED_POINT - 1.0
                )
                row[end - 2], row[end - 1] = 1, i
        return end


@kernel
def _token(kind: int, hashes: Any, first: int, i: int) -> int:
    if kind == tokens.WORD_PAIR:
        a, b = int64(hashes[first + 2 * i]), int64(hashes[first + 2 * i + 1])
        return (3 * a + 1) * _PAIR_FACTOR + b
    return int64(hashes[first + i]) + (kind == tokens.LETTERS) * _LETTER_GROUP_SHIFT


@kernel
def _end_of_tokens(hashes: Any, start: int, stop: int) -> int:
    """Where the tokens that start at `start` end. Past `stop`, if they are malformed."""
    end = start + TOKEN_HEADER
    if end > stop:
        return end
    words, pairs = int64(hashes[start]), int64(hashes[start + 1])
    return end + words + 2 * pairs + int64(hashes[start + 2])


def _write_rows(
    writer: RowWriter,
    table: Ints,
    cell_starts: Ints,
    cells: Any,
    token_starts: Ints,
    hashes: Any,
    rows: Floats,
    ends: Ints,
    lacking: NDArray[np.uint16],
) -> tuple[int, bool]:
    """Fills `rows`, where each one's runs end, and the kinds of column that each cell lacks.

    Returns the width that the widest row needs, and whether any cell lacks a column.
    """
    widest, any_lacking = 0, False
    for i in range(len(rows)):
        row, token, stop = rows[i], token_starts[i], token_starts[i + 1]
        for j in range(len(row)):
            row[j] = math.nan
        for j in range(writer.d):
            writer.tmp_cell[j] = -1
        for index in range(cell_starts[i], cell_starts[i + 1]):
            cell, own = cells[index], -1
            if cell["flags"] & HAS_TOKENS:
                own, token = token, _end_of_tokens(hashes, token, stop)
            own = own if token <= stop else -1
            lacking[index] = writer.place_cell(cell, index, own, table[cell["field"]], row)
            any_lacking |= lacking[index] != 0
        ends[i] = writer.write_runs(cells, hashes, row)
        widest = max(widest, ends[i])
    return widest, any_lacking


def _examples() -> list[Any]:
    table, starts = np.zeros((2, 2), np.int64), np.zeros(1, np.int64)
    batch = starts, np.zeros(1, CELL), starts, np.zeros(1, TOKEN)
    return [
        RowWriter.of(1, table),
        table,
        *batch,
        np.zeros((2, 2)),
        starts,
        np.zeros(1, np.uint16),
    ]


write_rows = EntryPoint(_write_rows, _examples)
