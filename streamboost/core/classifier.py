"""The base of every classifier: River's interface in front of a compiled state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from river import base

from streamboost.core.batch import Batch
from streamboost.core.class_engine import ClassEngine
from streamboost.core.jit import Floats
from streamboost.core.loop import Tripwire
from streamboost.core.model import Model, read_labels, row_index
from streamboost.core.one_hot import OneHotColumns
from streamboost.core.params import Count
from streamboost.core.tables import Matrix, read_column
from streamboost.core.values import Features

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, kw_only=True)
class Classifier(Model[ClassEngine], base.MiniBatchClassifier):
    """A subclass is a `dataclass(eq=False)` of parameters with a `_fresh` method.

    Parameters
    ----------
    max_features
        Columns that the model keeps: one for each numeric feature and one for each category.
        Later ones are left out, with a warning.
    max_categories
        Categories kept of any one string feature. Later ones are left out, with a warning.
    max_classes
        A label that would add a class past this number raises `ValueError`.
    """

    max_categories: Count = 64
    max_classes: Count = 100

    # Whether the state may be built for more features than there are: see `growth.narrowed`.
    _spare_features: ClassVar[bool] = False

    def _new_engine(self) -> ClassEngine:
        columns = OneHotColumns(self.max_features, self.max_categories, type(self).__name__)
        max_width = self.max_features if self._spare_features else 0
        return ClassEngine(self._fresh, columns, self.max_classes, max_width)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels learned so far, in order of appearance."""
        return self._engine.classes

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one example with weight `w`."""
        self._engine.learn_one(x, y, w)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """The probability of each class seen so far."""
        probabilities = self._engine.predict_one(x)
        return dict(zip(self._engine.classes, probabilities, strict=False))

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """The most probable label, or None before the first example."""
        p = self._engine.predict_one(x)
        return self._engine.classes[p.index(max(p))] if p else None

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a data frame or 2-D array, exactly as if one by one."""
        self._process(self._read_table(X), read_labels(y), read_column(w, "weights"), ask=False)

    def predict_proba_many(self, X: Any) -> "pd.DataFrame":
        """A data frame with a column of probabilities for each class, in order of appearance."""
        import pandas as pd

        out = self._predict_table(X)
        return pd.DataFrame(out, row_index(X), pd.Index(self.classes[: out.shape[1]]))

    def predict_many(self, X: Any) -> "pd.Series":
        """The most probable label of each row."""
        import pandas as pd

        return pd.Series(self._best_labels(self._predict_table(X)), row_index(X)).infer_objects()

    def predict_then_learn(self, X: Any, y: Any, w: Any = None) -> NDArray[np.object_]:
        """Predict each row of a data frame or 2-D array and then learn it, in compiled code.

        Returns the labels predicted, with None where the model had not yet learned anything.
        An array's columns are the features 0, 1, and so on.
        """
        rows, weights = self._read_table(X), read_column(w, "weights")
        return self._best_labels(self._process(rows, read_labels(y), weights))

    def _process(
        self,
        rows: Batch | Matrix,
        labels: Sequence[Any],
        weights: Any = None,
        ask: Any = None,
        tripwire: Tripwire | None = None,
    ) -> Floats:
        """See `batches.run_batch`."""
        return self._engine.process(rows, labels, weights, ask, tripwire)

    def _predict_table(self, X: Any) -> Floats:
        rows = self._read_questions(X)
        return self._process(rows, [None] * len(rows))

    def _best_labels(self, probabilities: Floats) -> NDArray[np.object_]:
        labels = np.empty(len(self.classes) + 1, object)
        labels[1:] = self.classes
        # The column of zeros wins in a row that was not predicted, whose label is None.
        padded = np.zeros((len(probabilities), 1 + probabilities.shape[1]))
        padded[:, 1:] = probabilities
        return labels[padded.argmax(axis=1)]

    @property
    def _is_compiled(self) -> bool:
        return type(self._engine) is ClassEngine

    @property
    def _multiclass(self) -> bool:
        return True
