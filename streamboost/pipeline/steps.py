"""The work that a batch of records makes for the models."""

from dataclasses import dataclass, field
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
