"""The base of the regressors: River's interface, and quantiles, in front of a compiled state."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamboost.core.amount_engine import AmountEngine
from streamboost.core.batch import Batch
from streamboost.core.jit import Floats
from streamboost.core.labels import read_levels
from streamboost.core.model import Model, read_labels, row_index
from streamboost.core.tables import Matrix, read_column
from streamboost.core.values import Features

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, kw_only=True)
class Regressor(Model[AmountEngine], base.MiniBatchRegressor):
    """Before the first label every answer is 0, as it is for River's regressors."""

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one example with weight `w`."""
        self._engine.learn_one(x, y, w)

    def predict_one(self, x: Features) -> float:
        """The mean."""
        (mean,) = self._engine.predict_one(x)
        return 0.0 if math.isnan(mean) else mean

    def predict_quantiles_one(self, x: Features, levels: Iterable[float]) -> dict[float, float]:
        """The quantile at each level between 0 and 1. A higher level never has a lower one."""
        levels = read_levels(levels)
        mean, *quantiles = self._engine.predict_one(x, levels)
        if math.isnan(mean):
            return dict.fromkeys(levels, 0.0)
        return dict(zip(levels, quantiles, strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a data frame or 2-D array, exactly as if one by one."""
        self._process(self._read_table(X), read_labels(y), read_column(w, "weights"), ask=False)

    def predict_many(self, X: Any) -> "pd.Series":
        """The mean of each row."""
        import pandas as pd

        return pd.Series(self._predict_table(X, [])[:, 0], row_index(X))

    def predict_quantiles_many(self, X: Any, levels: Iterable[float]) -> "pd.DataFrame":
        """A data frame with a column of quantiles for each level."""
        import pandas as pd

        levels = read_levels(levels)
        return pd.DataFrame(self._predict_table(X, levels)[:, 1:], row_index(X), pd.Index(levels))

    def predict_then_learn(self, X: Any, y: Any, w: Any = None) -> Floats:
        """Predict each row of a data frame or 2-D array and then learn it. Returns the means."""
        answers = self._process(self._read_table(X), read_labels(y), read_column(w, "weights"))
        return np.nan_to_num(answers[:, 0])

    def _process(
        self,
        rows: Batch | Matrix,
        labels: Sequence[Any],
        weights: Any = None,
        ask: Any = None,
        levels: Sequence[float] = (),
    ) -> Floats:
        """See `batches.run_amounts`."""
        return self._engine.process(rows, labels, weights, ask, levels)

    def _predict_table(self, X: Any, levels: Sequence[float]) -> Floats:
        rows = self._read_questions(X)
        return np.nan_to_num(self._process(rows, [None] * len(rows), levels=levels))
