"""Tells which labels are classes: those that fit every model, and have shown that they are meant.

A model never forgets a class, and each one costs it time and memory. So a misspelt label must not
become one, nor take the place of a true class that comes later.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamboost.core.batches import is_multiclass
from streamboost.core.classifier import Classifier
from streamboost.core.labels import ClassIndex, unquoted
from streamboost.scoring.predictions import plain

_RIVER_CLASSES = 100  # River's own classifiers have no limit, but metrics and memory need one
# A new label is a class once it has been met this often. A slip is seldom made thrice.
SIGHTINGS = 3
# Among a stream's first labels new classes are to be expected, so they need no proof, until they
# have taken half of the places.
_FIRST_LABELS = 1000
_MOST_UNPROVEN = 1000  # labels whose sightings are counted


class ClassRegister:
    """`named` are the default label and the positive class. `trusting` asks for no proof."""

    def __init__(
        self, models: Mapping[str, Any], named: Sequence[Any] = (), trusting: bool = False
    ) -> None:
        self.labels_seen = 0
        self._models, self._trusting = models, trusting
        self._default = next(iter(named), None)
        self._named = {unquoted(label) for label in named if label is not None}
        self.reset()

    def reset(self) -> None:
        """Know only the classes that the models have now."""
        ours = [model for model in self._models.values() if isinstance(model, Classifier)]
        others = [model for model in self._models.values() if not isinstance(model, Classifier)]
        limits = [_RIVER_CLASSES if is_multiclass(model) else 2 for model in others]
        self.limit: int = min([*limits, *(model.max_classes for model in ours)])
        self.classes = ClassIndex()
        # Unquoted, with their sightings. The one met last is at the end.
        self.unproven: dict[Any, int] = {}
        self._indices = [ClassIndex(model.classes, model.max_classes) for model in ours]
        self._indices += [ClassIndex(limit=limit) for limit in limits]
        self.admit(label for model in ours for label in plain(model.classes))
        self.admit([self._default])

    def fits(self, label: Any) -> bool:
        return label in self.classes or all(index.fits(label) for index in self._indices)

    def admit(self, labels: Iterable[Any]) -> None:
        """Make these labels classes without proof, as far as they fit."""
        for label in labels:
            if label is not None and self.fits(label):
                self.classes.add(label)
                self.unproven.pop(unquoted(label), None)
                for index in self._indices:
                    index.add(label)

    def see_all(self, *batches: list[Any]) -> bool:
        """Whether each label is a class or None.

        If so they have been counted and given their classes' spellings, and need no `see`.
        """
        others = set[Any]().union(*batches).difference(self.classes.numbers, [None])
        if not all(label in self.classes for label in others):
            return False
        for labels in batches:
            self.labels_seen += len(labels) - labels.count(None)
            if others:
                labels[:] = map(self.classes.spelling, labels)
        return True

    def see(self, label: Any) -> bool:
        """Count a sighting. Returns whether the label is a class now."""
        self.labels_seen += 1
        key = unquoted(label)
        if not self.fits(label):
            self.unproven.pop(key, None)
        elif label not in self.classes:
            self.unproven[key] = self.unproven.pop(key, 0) + 1
            if self.unproven[key] >= SIGHTINGS or self._is_expected(label):
                self.admit([label])
            elif len(self.unproven) > _MOST_UNPROVEN:
                del self.unproven[next(iter(self.unproven))]
        return label in self.classes

    def _is_expected(self, label: Any) -> bool:
        expected = len(self._named.union(map(unquoted, self.classes.labels)))
        young = self.labels_seen <= _FIRST_LABELS and expected < self.limit / 2
        return self._trusting or young or expected < 2 or unquoted(label) in self._named

    def dump(self) -> dict[str, Any]:
        unproven = list(self.unproven.items())
        return {"classes": self.classes.labels[:], "unproven": unproven, "seen": self.labels_seen}

    def restore(self, stored: Mapping[str, Any]) -> None:
        self.reset()
        self.labels_seen = stored["seen"]
        self.unproven = {unquoted(label): count for label, count in stored["unproven"]}
        self.admit(stored["classes"])
