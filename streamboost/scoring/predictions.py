"""What models have predicted, as arrays."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamboost.core.labels import unquoted

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(slots=True, eq=False)
class Predictions(abc.ABC):
    """By event and model. It is indexed like an array, so `predictions[:, 0]` are one model's.

    What has no value is 0 or False, so padding keeps old predictions valid when models are added.
    """

    asked: Flags  # false where a model joined the pipeline after the event
    answered: Flags  # false where it was asked, but had learned nothing yet

    @abc.abstractmethod
    def arrays(self) -> Iterator[NDArray[Any]]: ...

    @abc.abstractmethod
    def first_informed(self) -> NDArray[np.intp]:
        """For each event, the first model that has learned enough to answer, or else the first."""

    @abc.abstractmethod
    def _with_arrays(self, arrays: Iterable[NDArray[Any]]) -> Self: ...

    @abc.abstractmethod
    def _laid_out_for(self, others: Sequence[Self]) -> Self:
        """With the classes or levels that will serve all of these."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self], axis: int = 0) -> Self:
        """Along the events, or with `axis=1` along the models."""
        if len(parts) == 1:
            return parts[0]
        last = parts[-1]._laid_out_for(parts)
        arrays = zip(*(part._laid_out_for([last]).arrays() for part in parts), strict=True)
        return last._with_arrays(np.concatenate(same, axis) for same in arrays)

    def __len__(self) -> int:
        return len(self.asked)

    def __getitem__(self, index: Any) -> Self:
        return self._with_arrays(array[index] for array in self.arrays())

    def __setitem__(self, index: Any, other: Self) -> None:
        for array, values in zip(self.arrays(), other._laid_out_for([self]).arrays(), strict=True):
            array[index] = values

    def take(self, events: NDArray[np.intp]) -> Self:
        """As indexing by an array, which is several times slower."""
        return self._with_arrays(array.take(events, axis=0) for array in self.arrays())

    def realigned(self, then: Sequence[str], now: Sequence[str]) -> Self:
        """Those of the models `then`, for the models `now`. One that has joined was not asked."""
        if then == now:
            return self
        result = self._with_arrays(
            np.zeros((len(self), len(now), *array.shape[2:]), array.dtype)
            for array in self.arrays()
        )
        for position, name in enumerate(now):
            if name in then:
                result[:, position] = self[:, then.index(name)]
        return result


@dataclass(slots=True, eq=False)
class ClassPredictions(Predictions):
    """The last two arrays also go by class."""

    choice: NDArray[np.int64]  # the index of the class that it answered
    known: Flags  # the classes that it gave a probability
    probabilities: Floats

    @classmethod
    def blank(cls, events: int, models: int, classes: int) -> Self:
        """Of models that were not asked."""
        shape = events, models
        by_model = np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, np.int64)
        return cls(*by_model, np.zeros((*shape, classes), bool), np.zeros((*shape, classes)))

    def arrays(self) -> Iterator[NDArray[Any]]:
        return iter((self.asked, self.answered, self.choice, self.known, self.probabilities))

    def first_informed(self) -> NDArray[np.intp]:
        """That takes two classes. Failing those, one is better than none."""
        models: NDArray[np.intp] = np.minimum(self.known.sum(axis=2), 2).argmax(axis=1)
        return models

    @property
    def n_classes(self) -> int:
        return int(self.known.shape[-1])

    def widened(self, classes: int) -> Self:
        """Predictions from when there were fewer classes, with the later ones as unknown."""
        if self.n_classes >= classes:
            return self
        shape = *self.asked.shape, classes
        known, probabilities = np.zeros(shape, bool), np.zeros(shape)
        known[..., : self.n_classes] = self.known
        probabilities[..., : self.n_classes] = self.probabilities
        return type(self)(self.asked, self.answered, self.choice, known, probabilities)

    def chose(self, classes: Any) -> Flags:
        """Where the answer was this class, or each event's own of these."""
        return self.answered & (self.choice == classes)

    def _with_arrays(self, arrays: Iterable[NDArray[Any]]) -> Self:
        return type(self)(*arrays)

    def _laid_out_for(self, others: Sequence[Self]) -> Self:
        return self.widened(max(other.n_classes for other in others))


@dataclass(slots=True, eq=False)
class AmountPredictions(Predictions):
    """`quantiles` also goes by level. A model that gives none is taken to give `value` for each."""

    value: Floats
    has_quantiles: Flags
    quantiles: Floats  # NaN at a level that the pipeline did not have at the time
    levels: tuple[float, ...]

    @classmethod
    def blank(cls, events: int, models: int, levels: tuple[float, ...]) -> Self:
        """Of models that were not asked."""
        shape = events, models
        asked, answered, has_quantiles = (np.zeros(shape, bool) for _ in range(3))
        quantiles = np.zeros((*shape, len(levels)))
        return cls(asked, answered, np.zeros(shape), has_quantiles, quantiles, levels)

    @classmethod
    def of(cls, values: Floats, levels: tuple[float, ...], quantiles: Floats | None = None) -> Self:
        """Of models that were asked. A value is NaN where there was no answer."""
        answered = np.isfinite(values)
        has_quantiles = answered & (quantiles is not None)
        if quantiles is None:
            quantiles = values[..., None].repeat(len(levels), axis=-1)
        values, quantiles = (
            np.where(answered, values, 0),
            np.where(answered[..., None], quantiles, 0),
        )
        return cls(np.ones(values.shape, bool), answered, values, has_quantiles, quantiles, levels)

    def arrays(self) -> Iterator[NDArray[Any]]:
        return iter((self.asked, self.answered, self.value, self.has_quantiles, self.quantiles))

    def first_informed(self) -> NDArray[np.intp]:
        models: NDArray[np.intp] = self.answered.argmax(axis=1)
        return models

    def at_levels(self, levels: tuple[float, ...]) -> Self:
        if levels == self.levels:
            return self
        quantiles = np.full((*self.asked.shape, len(levels)), np.nan)
        for position, level in enumerate(levels):
            if level in self.levels:
                quantiles[..., position] = self.quantiles[..., self.levels.index(level)]
        return replace(self, quantiles=quantiles, levels=levels)

    def _with_arrays(self, arrays: Iterable[NDArray[Any]]) -> Self:
        columns: list[Any] = [*arrays, self.levels]
        return type(self)(*columns)

    def _laid_out_for(self, others: Sequence[Self]) -> Self:
        return self.at_levels(others[-1].levels)


def find_class(classes: Sequence[Any], wanted: Any) -> int | None:
    """The index of a class that the settings name, also if they have 1 for "1"."""
    if wanted in classes:
        return classes.index(wanted)
    return next((k for k, label in enumerate(classes) if unquoted(label) == unquoted(wanted)), None)


def plain(labels: Sequence[Any]) -> tuple[Any, ...]:
    """A model that was trained on an array has NumPy's scalars for classes."""
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
