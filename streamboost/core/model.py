"""The base of every model: its parameters, how it reads tables, and how it is stored."""

import abc
import contextlib
import copy
import dataclasses
import secrets
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from river import base
from river.base.estimator import EstimatorMeta

from streamboost.core import params
from streamboost.core.batch import Batch
from streamboost.core.engine import Engine
from streamboost.core.errors import InputError
from streamboost.core.formats import Format, Learned
from streamboost.core.params import Count
from streamboost.core.state import State, restore
from streamboost.core.tables import Matrix, read_column, read_table
from streamboost.core.values import Features

_E = TypeVar("_E", bound=Engine)

# The rows of a table that are checked for whether the model knows any of its features.
_ROWS_CHECKED = 16


class _OwnInstances(EstimatorMeta):
    """To River, a pipeline is an instance of its last step's class. It has none of our methods."""

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls, instance)


@dataclass(eq=False, kw_only=True)
class Model(base.Estimator, Generic[_E], metaclass=_OwnInstances):
    """A subclass is a `dataclass(eq=False)` of parameters with a `_fresh` method."""

    max_features: Count = 1024

    # The versions of this kind's saved form.
    _format: ClassVar[Format] = Format()
    # Whether it keeps what it predicted, to judge itself by when the label comes.
    _remembers_predictions: ClassVar[bool] = False
    # Every subclass, by the name under which it is saved.
    _kinds: ClassVar[dict[str, type["Model[Any]"]]] = {}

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

    @abc.abstractmethod
    def _new_engine(self) -> _E: ...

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

    def _read_questions(self, X: Any) -> Batch | Matrix:
        """A table that is only to be predicted."""
        rows, columns = self._read_table(X), self._engine.columns
        with self._engine.lock:
            first = rows.cut(0, _ROWS_CHECKED)
            unknown = (key for _, key in columns.encode(first).unknown)
            columns.warn_if_all_new(first.present_names(), unknown)
        return rows

    def _compile(self) -> None:
        self._engine.compile()

    @property
    def _nbytes(self) -> int:
        return sum(array.nbytes for array in self._engine.arrays().values())

    @property
    def _is_compiled(self) -> bool:
        """False if part of the model lives in Python objects, which only pickle can store."""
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

    def _nested(self) -> Iterator["Model[Any]"]:
        """This model, then its learner if that is one of ours."""
        model: Any = self
        while isinstance(model, Model):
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


def read_labels(y: Any) -> list[Any]:
    labels = list(read_column(y, "labels"))
    if type(None) in set(map(type, labels)):
        raise InputError("every row needs a label, but one is None")
    return labels


def row_index(X: Any) -> Any:
    return getattr(X, "index", None) if hasattr(X, "columns") else None
