"""The engine of a regressor, whose answer is a mean and the quantiles that are asked for."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.columns import Columns
from streamboost.core.engine import Engine
from streamboost.core.jit import Floats
from streamboost.core.labels import (
    read_amount,
    read_amounts,
)
from streamboost.core.state import State
from streamboost.core.tables import Matrix
from streamboost.core.values import Features


class AmountEngine(Engine):
    """The state's `predict` is given a row with NaN and then the levels, and overwrites all."""

    _unlabelled = np.full(1, np.nan)

    def __init__(self, fresh: Callable[[int, int, int], State], columns: Columns) -> None:
        super().__init__(fresh, columns)
        self._out = np.zeros((1, 1))

    def predict_one(self, x: Features, levels: Sequence[float] = ()) -> list[float]:
        """The mean and each quantile, or NaN for all before the first label."""
        with self.lock:
            return self._predict_one(x, np.array([[np.nan, *levels]]) if levels else self._out)

    def process(
        self,
        rows: Batch | Matrix,
        labels: Sequence[Any],
        weights: Any,
        ask: Any,
        levels: Sequence[float],
    ) -> Floats:
        """See `batches.run_amounts`."""
        labels, w, asked = self._read_steps(len(rows), labels, weights, ask)
        y, out = read_amounts(labels), np.full((len(rows), 1 + len(levels)), np.nan)
        out[asked, 1:] = levels
        with self.lock:
            for row in np.flatnonzero(np.isnan(y)).tolist():
                if labels[row] is not None:
                    self.columns.warn_of_null(labels[row])
            self._run_blocks(rows, y, w, asked, out, ())
        return out

    def _read_label(self, label: Any, w: float) -> tuple[float | None, Sequence[Hashable]]:
        if (y := read_amount(label)) is None and w:
            self.columns.warn_of_null(label)
        return y, ()

    def _answer_width(self, out: Floats) -> int:
        return int(out.shape[1])
