"""What models have predicted, as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.labels import unquoted

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(slots=True, eq=False)
class Predictions:
    """By event and model; the last two arrays also by class. It is indexed like an array.

    So `predictions[:, 0]` are the first model's, by event. What has no value is 0 or False, and
    padding therefore keeps old predictions valid when classes or models are added.
    """

    asked: Flags  # false where a model joined the pipeline after the event
    answered: Flags  # false where it was asked, but knew no class yet
    choice: NDArray[np.int64]  # the index of the class that it answered
    known: Flags  # the classes that it gave a probability
    probabilities: Floats

    @classmethod
    def blank(cls, events: int, models: int, classes: int) -> "Predictions":
        """Of models that were not asked."""
        shape = events, models
        by_model = np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, np.int64)
        return cls(*by_model, np.zeros((*shape, classes), bool), np.zeros((*shape, classes)))

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"], axis: int = 0) -> "Predictions":
        """Along the events, or with `axis=1` along the models."""
        if len(parts) == 1:
            return parts[0]
        classes = max(part.n_classes for part in parts)
        arrays = zip(*(part.widened(classes).arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(same, axis) for same in arrays))

    def arrays(self) -> Iterator[NDArray[Any]]:
        return iter((self.asked, self.answered, self.choice, self.known, self.probabilities))

    def __len__(self) -> int:
        return len(self.asked)

    def __getitem__(self, index: Any) -> "Predictions":
        return Predictions(*(array[index] for array in self.arrays()))

    def __setitem__(self, index: Any, other: "Predictions") -> None:
        for array, values in zip(
            self.arrays(), other.widened(self.n_classes).arrays(), strict=True
        ):
            array[index] = values

    def take(self, events: NDArray[np.intp]) -> "Predictions":
        """As indexing by an array, which is several times slower."""
        return Predictions(*(array.take(events, axis=0) for array in self.arrays()))

    @property
    def n_classes(self) -> int:
        return int(self.known.shape[-1])

    def widened(self, classes: int) -> "Predictions":
        """Predictions from when there were fewer classes, with the later ones as unknown."""
        if self.n_classes >= classes:
            return self
        shape = *self.asked.shape, classes
        known, probabilities = np.zeros(shape, bool), np.zeros(shape)
        known[..., : self.n_classes] = self.known
        probabilities[..., : self.n_classes] = self.probabilities
        return Predictions(self.asked, self.answered, self.choice, known, probabilities)

    def chose(self, classes: Any) -> Flags:
        """Where the answer was this class, or each event's own of these."""
        return self.answered & (self.choice == classes)

    def realigned(self, then: Sequence[str], now: Sequence[str]) -> "Predictions":
        """Those of the models `then`, for the models `now`. One that has joined was not asked."""
        if then == now:
            return self
        result = Predictions.blank(len(self), len(now), self.n_classes)
        for position, name in enumerate(now):
            if name in then:
                result[:, position] = self[:, then.index(name)]
        return result


def find_class(classes: Sequence[Any], wanted: Any) -> int | None:
    """The index of a class that the settings name, also if they have 1 for "1"."""
    if wanted in classes:
        return classes.index(wanted)
    return next((k for k, label in enumerate(classes) if unquoted(label) == unquoted(wanted)), None)


def plain(labels: Sequence[Any]) -> tuple[Any, ...]:
    """A model that was trained on an array has NumPy's scalars for classes."""
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
