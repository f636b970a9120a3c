"""The work that a batch of records makes for the models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self


@dataclass
class Steps:
    """In order: row i is predicted if `ask[i]`, and then learned unless its label is None."""

    offsets: list[int] = field(default_factory=list)  # of the events, which tell them apart
    features: list[dict[str, Any]] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    ask: list[bool] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    def add(
        self, offset: int, features: dict[str, Any], label: Any, weight: float, ask: bool
    ) -> None:
        self.offsets.append(offset)
        self.features.append(features)
        self.labels.append(label)
        self.weights.append(weight)
        self.ask.append(ask)

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(*(column[start:stop] for column in vars(self).values()))

    def select(self, flags: Sequence[bool]) -> Self:
        return type(self)(*(list(compress(column, flags)) for column in vars(self).values()))

    def extend(self, other: "Steps") -> None:
        for column, more in zip(vars(self).values(), vars(other).values(), strict=True):
            column.extend(more)

    def between_lessons(self) -> Iterator[Self]:
        """Runs of steps in which every prediction comes before anything is learned."""
        start, taught = 0, False
        for i, (label, ask) in enumerate(zip(self.labels, self.ask, strict=True)):
            if ask and taught:
                yield self.cut(start, i)
                start, taught = i, False
            taught |= label is not None
        yield self.cut(start, len(self))
