"""The kinds that a user has given to fields, and warnings where the events do not bear them out."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.amounts import NO_NUMBER
from streamboost.core.batch import Batch
from streamboost.core.columns import warn_caller
from streamboost.features import text
from streamboost.features.kinds import ANY, CATEGORY, LEFT_OUT, NUMBER, TEXT, TIME
from streamboost.features.reading import FieldKinds
from streamboost.features.rows import UNREADABLE
from streamboost.features.shapes.derived import TAGS, source_field

_PARAMETERS = {CATEGORY: "categories", TEXT: "texts", TIME: "times", NUMBER: "numbers"}
# Rows without a field, and values of it that cannot be read, before a warning.
_ENOUGH_ROWS, _ENOUGH_VALUES = 1000, 10
_NO_VALUE = frozenset(
    text.hashed(spelling)
    for word in NO_NUMBER
    for spelling in (word, word.title(), word.upper(), "NaN")
)


class GivenKinds:
    """It warns once of each field. `strings` are the fields whose strings are never unpacked."""

    def __init__(self, kinds: FieldKinds, owner: str) -> None:
        self.kinds, self.strings, self._owner = kinds, kinds.categories | kinds.texts, owner
        pairs = zip(kinds, _PARAMETERS, strict=True)
        self._kind_of = {name: kind for names, kind in pairs for name in names}
        self._unseen, self._rows = set(self._kind_of), 0
        self._unreadable: Counter[Hashable] = Counter()

    def __contains__(self, name: Hashable) -> bool:
        return name in self._kind_of

    def of(self, names: Sequence[Hashable]) -> list[int]:
        """The kind of each of a batch's names, which count as seen."""
        if not self._kind_of:
            return [ANY] * len(names)
        if self._unseen:
            self._unseen.difference_update(names, map(source_field, names))
        return list(map(self._kind, names))

    def _kind(self, name: Any) -> int:
        """A code is not taken apart, and a list of codes is only a set of them."""
        if name not in self and source_field(name) in self.kinds.categories:
            return ANY if name.endswith(TAGS) else LEFT_OUT
        return self._kind_of.get(name, ANY)

    def note_rows(self, count: int) -> None:
        self._rows += count
        while self._unseen and self._rows >= _ENOUGH_ROWS:
            self._unseen.remove(name := min(self._unseen, key=str))
            self._warn(name, "which no event so far has had; nested names are written like 'a.b'")

    def note_unreadable(self, batch: Batch, lacking: NDArray[np.uint16]) -> None:
        if not self._kind_of:
            return
        cells = batch.cells.values[lacking == UNREADABLE]
        for field, hashed in zip(cells["field"].tolist(), cells["hash"].tolist(), strict=True):
            name = batch.names[field]
            if name in self and hashed not in _NO_VALUE:
                self._unreadable[name] += 1
                if self._unreadable[name] == _ENOUGH_VALUES:
                    self._warn(name, "but values of it cannot be read so, and count as missing")

    def _warn(self, name: Hashable, fault: str) -> None:
        parameter = _PARAMETERS[self._kind_of[name]]
        warn_caller(f"{self._owner}: `{parameter}` names the field {name!r:.80}, {fault}")
