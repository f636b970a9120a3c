"""What becomes of the cells that lack columns: candidates for them, and tokens meanwhile."""

import itertools
import operator
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import IN_LIST, IS_NUMBER, IS_STRING, LOOKS_LIKE_NUMBER, Batch
from streamboost.core.jit import Ints
from streamboost.features import sparse
from streamboost.features.candidates import Candidate, Objects
from streamboost.features.given import GivenKinds
from streamboost.features.kinds import CATEGORY, NUMBER, PARTS
from streamboost.features.rows import DOUBTFUL_SHIFT, GIVEN, NO_COLUMN, UNREADABLE
from streamboost.features.shapes.derived import KEYED

# An event that leaves so many columns empty, or brings so many, casts doubt on its new fields.
_MANY_EMPTY, _MANY_NEW = 32, 128
# The share of events in which a field in doubt must come. It is higher for an entry of a map,
# higher still for one that a token serves as well, and highest once half of the columns are taken.
_FIELD_SHARE, _ENTRY_SHARE, _WORD_SHARE, _SCARCE_SHARE = 0.01, 0.04, 0.1, 0.5
_HIGHEST_WORD_COUNT = 50
_WIDTHS = np.array([len(parts) for parts in PARTS.values()])
_KINDS = [[kind for kind in PARTS if bits >> kind & 1] for bits in range(1 << len(PARTS))]
_SURE = (1 << DOUBTFUL_SHIFT) - 1
_OWN = IS_NUMBER | IS_STRING


class _LackingCell(NamedTuple):
    row: int
    name: Hashable
    lacking: int
    flags: int
    number: float
    hash: int


class Newcomers:
    """For a model whose columns of each kind begin at `first`, and for as long as they do."""

    def __init__(
        self, first: Mapping[int, Mapping[Hashable, int]], given: GivenKinds, max_features: int
    ) -> None:
        self._given, self._names = given, {name for names in first.values() for name in names}
        self._width = sum(len(PARTS[kind]) * len(names) for kind, names in first.items())
        self._many_empty = min(_MANY_EMPTY, max_features // 4) or 1
        self._entry_share = _SCARCE_SHARE if 2 * self._width > max_features else _ENTRY_SHARE
        self._objects = Objects(self._names)

    def of(
        self, batch: Batch, lacking: NDArray[np.uint16], table: Ints
    ) -> tuple[list[tuple[int, Candidate]], dict[int, sparse.Runs]]:
        """Each candidate with its row, and the runs by row. `lacking` is from `rows.write_rows`."""
        places, starts = np.flatnonzero(lacking & ~np.uint16(UNREADABLE)), batch.cells.starts
        cells, every = batch.cells.values[places], batch.cells.values
        widths = ((table[:, :GIVEN] != NO_COLUMN) @ _WIDTHS)[every["field"]]
        filled = np.r_[0, np.cumsum(widths * (every["flags"] != 0))]
        empty = (self._width - np.diff(filled[starts])).tolist()
        found = map(
            _LackingCell,
            (starts.searchsorted(places, "right") - 1).tolist(),
            map(batch.names.__getitem__, cells["field"].tolist()),
            lacking[places].tolist(),
            *(cells[column].tolist() for column in ("flags", "number", "hash")),
        )
        unknown, runs = [], {}
        for row, group in itertools.groupby(found, operator.attrgetter("row")):
            new = list(group)
            in_doubt = empty[row] >= self._many_empty or _brings_many(new)
            maps = self._changing(batch, row, new) if in_doubt else {}
            for cell in new:
                unknown += [(row, one) for one in self._candidates(cell, in_doubt, maps)]
            tokens = ((cell.name, _run(cell, in_doubt, cell.name in maps)) for cell in new)
            if own := {name: run for name, run in tokens if run}:
                runs[row] = sparse.in_order(own)
        return unknown, runs

    def _changing(self, batch: Batch, row: int, new: list[_LackingCell]) -> dict[Hashable, str]:
        cells = batch.cells.values[batch.cells.starts[row] : batch.cells.starts[row + 1]]
        present = map(batch.names.__getitem__, cells["field"][cells["flags"] != 0].tolist())
        return self._objects.changing([cell.name for cell in new], list(present))

    def _candidates(
        self, cell: _LackingCell, in_doubt: bool, maps: Mapping[Hashable, str]
    ) -> list[Candidate]:
        name, sure, doubtful = cell.name, cell.lacking & _SURE, cell.lacking >> DOUBTFUL_SHIFT
        is_own, is_given = bool(cell.flags & _OWN), name in self._given
        is_entry = (name in maps or _is_keyed(cell)) and not is_given
        is_word = is_entry and _is_word(cell)
        share = max(self._entry_share, _WORD_SHARE * is_word) if is_entry else _FIELD_SHARE
        is_minor = not is_given and bool(not is_own or cell.flags & IN_LIST or maps.get(name))
        sure_share = 0.0 if is_given or (is_own and not in_doubt) else share
        is_main = is_own and not is_word
        found = [Candidate(name, kind, sure_share, is_minor, is_main) for kind in _KINDS[sure]]
        for kind in _KINDS[doubtful]:
            is_amount = kind == NUMBER and bool(cell.flags & LOOKS_LIKE_NUMBER)
            found.append(
                Candidate(name, kind, share, is_minor or kind != NUMBER, is_main and is_amount)
            )
        return found


def _brings_many(new: list[_LackingCell]) -> bool:
    if len(new) * _WIDTHS.sum() < _MANY_NEW:
        return False
    counts = Counter(cell.lacking & _SURE for cell in new)
    return sum(n * len(PARTS[k]) for bits, n in counts.items() for k in _KINDS[bits]) >= _MANY_NEW


def _is_keyed(cell: _LackingCell) -> bool:
    return not cell.flags & _OWN and KEYED in str(cell.name)


def _is_word(cell: _LackingCell) -> bool:
    """Whether it is a string, or a number that could be a word's count or share."""
    value = cell.number
    if not (cell.lacking | cell.lacking >> DOUBTFUL_SHIFT) >> NUMBER & 1:
        return True
    return 0 < value <= 1 or (1 < value <= _HIGHEST_WORD_COUNT and value % 1 == 0)


def _run(cell: _LackingCell, in_doubt: bool, is_in_map: bool) -> bytes | None:
    is_entry = is_in_map or _is_keyed(cell)
    if cell.lacking >> NUMBER & 1 and (cell.flags & _OWN or is_entry):
        return sparse.number_run(cell.name, cell.number) if cell.number else None
    if (is_entry or (in_doubt and cell.flags & _OWN)) and cell.lacking >> CATEGORY & 1:
        return sparse.string_run(cell.name, cell.hash)
    return None
