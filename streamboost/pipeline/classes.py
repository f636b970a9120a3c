"""Checks a label against every model's limit before any model learns it."""

from collections.abc import Iterable
from typing import Any

from streamboost.core.classifier import Classifier

_RIVER_CLASSES = 100  # River's own classifiers have no limit, but metrics and memory need one


class ClassLimits:
    """Follows which classes each model will know once the steps so far have run."""

    def __init__(self, models: Iterable[Any], scored: Iterable[Any]) -> None:
        self._models: list[tuple[set[Any], int]] = []
        others = []
        for model in models:
            if isinstance(model, Classifier):
                self._models.append((set(model.classes), model.max_classes))
            else:
                others.append(_RIVER_CLASSES if model._multiclass else 2)
        self._scored = set(scored).union(*(classes for classes, _ in self._models))
        self._limit = min(others) if others else max(limit for _, limit in self._models)
        self._everywhere: set[Any] = set()

    def fits(self, label: Any) -> bool:
        return label in self._everywhere or all(
            label in classes or len(classes) < limit
            for classes, limit in ((self._scored, self._limit), *self._models)
        )

    def add(self, label: Any, weight: float) -> None:
        if label not in self._everywhere:
            self._scored.add(label)
            if weight:  # an example of weight 0 is scored, but teaches no class
                self._everywhere.add(label)
                for classes, _ in self._models:
                    classes.add(label)
