"""The base of every classifier: River's interface in front of a compiled state."""

import abc
import contextlib
import copy
import dataclasses
import secrets
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from river import base
from river.base.estimator import EstimatorMeta

from streamboost.core import params
from streamboost.core.batch import Batch
from streamboost.core.engine import Engine
from streamboost.core.errors import InputError
from streamboost.core.formats import Format, Learned
from streamboost.core.jit import Floats
from streamboost.core.one_hot import OneHotColumns
from streamboost.core.params import Count
from streamboost.core.state import State, restore
from streamboost.core.tables import Matrix, read_column, read_table
from streamboost.core.values import Features

if TYPE_CHECKING:
    import pandas as pd

# The rows of a table that are checked for whether the model knows any of its features.
_ROWS_CHECKED = 16


class _OwnInstances(EstimatorMeta):
    """To River, a pipeline is an instance of its last step's class. It has none of our methods."""

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls, instance)


@dataclass(eq=False, kw_only=True)
class Classifier(base.MiniBatchClassifier, metaclass=_OwnInstances):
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

    max_features: Count = 1024
    max_categories: Count = 64
    max_classes: Count = 100

    # The versions of this kind's saved form.
    _format: ClassVar[Format] = Format()
    # Whether the state may be built for more features than there are: see `growth.narrowed`.
    _spare_features: ClassVar[bool] = False
    # Whether it keeps what it predicted, to judge itself by when the label comes.
    _remembers_predictions: ClassVar[bool] = False
    # Every subclass, by the name under which it is saved.
    _kinds: ClassVar[dict[str, type["Classifier"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._kinds.setdefault(cls.__name__, cls)

    def __post_init__(self) -> None:
        params.validate(self)
        seed = getattr(self, "seed", 0)
        self._entropy: int = secrets.randbits(64) if seed is None else seed
        self._engine = self._new_engine()

    @abc.abstractmethod
    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        """A blank state for `d` features and `k` classes (either may be 0), seeded by `_entropy`.

        Arrays that grow with the stream are sized in proportion to `size_factor`. It starts at 1,
        and doubles whenever the state's `has_capacity()` says no.
        """

    def _new_engine(self) -> Engine:
        columns = OneHotColumns(self.max_features, self.max_categories, type(self).__name__)
        max_width = self.max_features if self._spare_features else 0
        return Engine(self._fresh, columns, self.max_classes, max_width)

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
        self._process(self._read_table(X), _labels(y), read_column(w, "weights"), ask=False)

    def predict_proba_many(self, X: Any) -> "pd.DataFrame":
        """A data frame with a column of probabilities for each class, in order of appearance."""
        import pandas as pd

        out = self._predict_table(X)
        return pd.DataFrame(out, _row_index(X), pd.Index(self.classes[: out.shape[1]]))

    def predict_many(self, X: Any) -> "pd.Series":
        """The most probable label of each row."""
        import pandas as pd

        return pd.Series(self._best_labels(self._predict_table(X)), _row_index(X)).infer_objects()

    def predict_then_learn(self, X: Any, y: Any, w: Any = None) -> NDArray[np.object_]:
        """Predict each row of a data frame or 2-D array and then learn it, in compiled code.

        Returns the labels predicted, with None where the model had not yet learned anything.
        An array's columns are the features 0, 1, and so on.
        """
        rows, weights = self._read_table(X), read_column(w, "weights")
        return self._best_labels(self._process(rows, _labels(y), weights))

    def _process(
        self, rows: Batch | Matrix, labels: Sequence[Any], weights: Any = None, ask: Any = None
    ) -> Floats:
        """See `batches.run_batch`."""
        return self._engine.process(rows, labels, weights, ask)

    def _leaving_no_trace(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which predicting leaves the state as it is."""
        return contextlib.nullcontext()

    def _read_table(self, X: Any) -> Batch | Matrix:
        table = read_table(X, self._is_number)
        if not isinstance(table, Matrix):
            return self._read_events(table)
        return table if self._takes_matrix else self._read_events(table.dicts())

    def _read_events(self, events: Sequence[Features]) -> Batch:
        return Batch.from_dicts(events)

    @property
    def _takes_matrix(self) -> bool:
        """Whether it can do without the dictionaries of a table of numbers."""
        return self._is_compiled

    def _is_number(self, name: Hashable) -> bool:
        """River's own classifiers keep no columns here, and get numbers as they came."""
        return not self._is_compiled or self._engine.columns.is_number(name)

    def _predict_table(self, X: Any) -> Floats:
        rows, columns = self._read_table(X), self._engine.columns
        with self._engine.lock:
            first = rows.cut(0, _ROWS_CHECKED)
            unknown = (key for _, key in columns.encode(first).unknown)
            columns.warn_if_all_new(first.present_names(), unknown)
        return self._process(rows, [None] * len(rows))

    def _best_labels(self, probabilities: Floats) -> NDArray[np.object_]:
        labels = np.empty(len(self.classes) + 1, object)
        labels[1:] = self.classes
        # The column of zeros wins in a row that was not predicted, whose label is None.
        padded = np.zeros((len(probabilities), 1 + probabilities.shape[1]))
        padded[:, 1:] = probabilities
        return labels[padded.argmax(axis=1)]

    def _compile(self) -> None:
        self._engine.compile()

    @property
    def _nbytes(self) -> int:
        return sum(array.nbytes for array in self._engine.arrays().values())

    @property
    def _is_compiled(self) -> bool:
        """False if part of the model lives in Python objects, which only pickle can store."""
        return type(self._engine) is Engine

    @property
    def _multiclass(self) -> bool:
        return True

    def _export(self) -> Learned:
        """What has been learned. The arrays are the model's own, not copies."""
        engine = self._engine
        keys, arrays = engine.columns.keys, engine.arrays()
        return Learned(self._entropy, engine.size_factor, keys, engine.classes, arrays)

    def _import(self, learned: Learned) -> None:
        """Take over what another model with these parameters has learned."""
        self._entropy = learned.entropy
        self._engine = self._new_engine()
        self._engine.grow(learned.keys, learned.classes, learned.room)
        restore(self._engine.state, learned.arrays)

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _nested(self) -> Iterator["Classifier"]:
        """This model, then its learner if that is one of ours."""
        model: Any = self
        while isinstance(model, Classifier):
            yield model
            model = getattr(model, "model", None)

    def _migrated(self, learned: Learned, versions: Sequence[int]) -> Learned:
        """`learned` as it would be stored today, given the format version of each of `_nested`."""
        for model, version in zip(self._nested(), versions, strict=False):
            learned = model._format.migrate(version, learned)
        return learned

    def __getstate__(self) -> dict[str, Any]:
        return {
            "versions": tuple(model._format.version for model in self._nested()),
            "parameters": self._parameters(),
            "learned": vars(self._export()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind = type(self)
        versions = state.get("versions", (1, 1))  # the first release wrote none
        kind.__init__(self, **kind._format.upgrade(kind.__name__, versions[0], state["parameters"]))
        self._import(self._migrated(Learned(**state["learned"]), versions))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A new model with the same parameters and, if asked, all that this one has learned."""
        clone = super().clone(new_params)
        if include_attributes:
            state = copy.deepcopy(self.__getstate__())
            clone.__setstate__({**state, "parameters": clone._parameters()})
        return clone


def _labels(y: Any) -> list[Any]:
    labels = list(read_column(y, "labels"))
    if type(None) in set(map(type, labels)):
        raise InputError("every row needs a label, but one is None")
    return labels


def _row_index(X: Any) -> Any:
    return getattr(X, "index", None) if hasattr(X, "columns") else None
