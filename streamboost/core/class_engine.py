"""The engine of a classifier, which numbers the labels and grows with their classes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.columns import Columns
from streamboost.core.engine import NO_STOPS, Engine, Stops
from streamboost.core.jit import Floats
from streamboost.core.labels import (
    NO_LABEL,
    ClassIndex,
    check_label,
    spells_null,
)
from streamboost.core.loop import Tripwire
from streamboost.core.state import State
from streamboost.core.tables import Matrix
from streamboost.core.values import Features, Key


class ClassEngine(Engine):
    _unlabelled = np.full(1, NO_LABEL, np.int64)

    def __init__(
        self,
        fresh: Callable[[int, int, int], State],
        columns: Columns,
        max_classes: int,
        max_width: int = 0,
    ) -> None:
        super().__init__(fresh, columns, max_width)
        self._max_classes = max_classes
        self._index = ClassIndex(limit=max_classes)

    def grow(self, keys: Sequence[Key], classes: Sequence[Hashable], size_factor: int) -> None:
        index = ClassIndex((*self.classes, *classes), self._max_classes)
        out = np.zeros((1, len(self.classes) + len(classes)))
        super().grow(keys, classes, size_factor)
        self._index, self._out = index, out

    def predict_one(self, x: Features) -> list[float]:
        """One probability for each of `classes`."""
        with self.lock:
            return self._predict_one(x, self._out)

    def process(
        self,
        rows: Batch | Matrix,
        labels: Sequence[Any],
        weights: Any,
        ask: Any,
        tripwire: Tripwire | None,
    ) -> Floats:
        """See `batches.run_batch`."""
        labels, w, asked = self._read_steps(len(rows), labels, weights, ask)
        with self.lock:
            y, classes = self._index.preview(labels)
            if null := next((x for x in set(labels) if spells_null(x) and x not in classes), None):
                self.columns.warn_of_null(null)
            out, stops = np.zeros((len(rows), len(classes))), NO_STOPS
            if tripwire and (column := ClassIndex(classes).find(tripwire.label)) != NO_LABEL:
                stops = Stops(column, tripwire.limits, tripwire.call)
            self._run_blocks(rows, y, w, asked, out, classes, stops)
        return out

    def _read_label(self, label: Any, w: float) -> tuple[float | None, Sequence[Hashable]]:
        try:
            return self._index.numbers[label], ()
        except (KeyError, TypeError):
            check_label(label)
        (y,), classes = self._index.preview([label if w else None])
        if w and y == NO_LABEL:
            self.columns.warn_of_null(label)
        return None if y == NO_LABEL else y, classes[len(self.classes) :]

    def _answer_width(self, out: Floats) -> int:
        return len(self.classes)
