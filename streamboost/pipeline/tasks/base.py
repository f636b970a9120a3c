"""What a processor asks of its kind of label."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from streamboost.core.batch import Batch
from streamboost.core.jit import Floats, Ints
from streamboost.core.loop import Labels, Tripwire
from streamboost.pipeline.outputs import PredictionRecord
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import Predictions

_P = TypeVar("_P", bound=Predictions)


class Task(abc.ABC, Generic[_P]):
    """It runs one model at a time, and puts that model's answers into records."""

    reason_key: ClassVar[str]  # what a reason's figure is called
    positive: Any = None  # the class that is flagged

    def for_requests(self) -> Self:
        """One whose use leaves this one as it is."""
        return self

    def meet(self, models: Iterable[Any], labels: Sequence[Any]) -> None:
        """These models are about to be run, on steps with these labels."""

    def adopt(self, made: _P, other: Self) -> _P:
        """Another shard's predictions, as they would be laid out here."""
        return made

    @abc.abstractmethod
    def blank(self, events: int) -> _P:
        """Of one model that was not asked."""

    @abc.abstractmethod
    def run(self, model: Any, steps: Steps, tripwire: Tripwire | None) -> _P:
        """What one of our models predicts for the steps that are asked."""

    @abc.abstractmethod
    def peek(self, model: Any, rows: Batch) -> _P:
        """As `run` without labels, but a model that remembers its predictions does not."""

    @abc.abstractmethod
    def ask_river(self, model: Any, x: dict[str, Any]) -> Any:
        """The answer of one of River's models, for `from_river`."""

    @abc.abstractmethod
    def from_river(self, answers: Sequence[Any]) -> _P: ...

    @abc.abstractmethod
    def records(self, ids: Sequence[Any], made: _P, *rest: Iterable[Any]) -> list[PredictionRecord]:
        """`made` has one prediction for each event. `rest` are the records' further columns."""

    @abc.abstractmethod
    def summaries(self, made: _P) -> list[dict[str, Any]]:
        """A challenger's predictions, as a record shows them."""

    @abc.abstractmethod
    def groups(self, labels: Sequence[Any]) -> Ints:
        """For each label the group that `learn_share` counts it in, or `NO_LABEL`."""

    @abc.abstractmethod
    def watched(self, made: _P) -> Floats:
        """One model's scores, whose drift is watched. NaN where it gave none."""

    @abc.abstractmethod
    def scored_and_right(self, labels: Labels, made: _P) -> tuple[Ints, Ints]:
        """For each model, how many predictions count, and how many of them were right."""
