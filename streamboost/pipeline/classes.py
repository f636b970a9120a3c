"""Checks a label against every model's limit before any model learns it."""

from collections.abc import Iterable
from typing import Any

from streamboost.core.batches import is_multiclass
from streamboost.core.classifier import Classifier
from streamboost.core.labels import ClassIndex

_RIVER_CLASSES = 100  # River's own classifiers have no limit, but metrics and memory need one


class ClassLimits:
    """The classes that the scores and each model will have, once the labels so far are learned."""

    def __init__(self, models: Iterable[Any], scored: Iterable[Any]) -> None:
        ours, others = [], []
        for model in models:
            if isinstance(model, Classifier):
                ours.append(model)
            else:
                others.append(_RIVER_CLASSES if is_multiclass(model) else 2)
        self._models = [ClassIndex(model.classes, model.max_classes) for model in ours]
        known = dict.fromkeys([*scored, *(label for model in ours for label in model.classes)])
        limit = min(others) if others else max(model.max_classes for model in ours)
        self._scored = ClassIndex(known, max(limit, len(known)))
        self.limit = min([limit, *(model.max_classes for model in ours)])
        self._everywhere: set[Any] = {None}

    def fits(self, label: Any) -> bool:
        return label in self._everywhere or all(
            classes.fits(label) for classes in (self._scored, *self._models)
        )

    def admit(self, label: Any) -> bool:
        """Add a label if it fits."""
        if fits := self.fits(label):
            self.add(label)
        return fits

    def all_known(self, labels: Iterable[Any]) -> bool:
        return self._everywhere.issuperset(labels)

    def add(self, label: Any, weight: float = 1.0) -> None:
        """Raises `InputError` for a label that does not fit."""
        if label not in self._everywhere:
            if weight:  # an example of weight 0 is scored, but teaches no class
                for classes in self._models:
                    classes.add(label)
                self._everywhere.add(label)
            self._scored.add(label)
