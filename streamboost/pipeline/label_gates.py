"""Which labels a processor lets in: those that are classes, or those that are amounts."""

import abc
from collections.abc import Collection
from typing import Any

from streamboost.core.amounts import quoted_number
from streamboost.core.labels import read_amount, unquoted
from streamboost.pipeline.classes import SIGHTINGS, ClassRegister
from streamboost.pipeline.events import BadLabelError
from streamboost.pipeline.parts import StoredPart

# So many labels that are no class get through, to be scored. Each stays among the scores for good.
_MOST_STRAYS = 10
AMOUNTS_ADVICE = 'If the labels are amounts, set task = "regression"'


class LabelGate(abc.ABC):
    @abc.abstractmethod
    def pass_all(self, *batches: list[Any]) -> bool:
        """Whether every label is usual or None. If so, each is now as the models take it."""

    @abc.abstractmethod
    def admit(self, label: Any, has_event: bool) -> Any:
        """The label as the models take it. Raises `BadLabelError`."""

    def reset(self) -> None:  # noqa: B027
        """The models have been replaced."""

    def follow(self, classes: Collection[Any]) -> None:  # noqa: B027
        """Other shards have given the shared models these classes."""


class AmountGate(LabelGate):
    def pass_all(self, *batches: list[Any]) -> bool:
        if not all(set(map(type, labels)) <= {int, float, type(None)} for labels in batches):
            return False
        for labels in batches:
            labels[:] = [None if label is None else read_amount(label) for label in labels]
        return True

    def admit(self, label: Any, has_event: bool) -> Any:
        amount = quoted_number(label) if type(label) is str else label
        if type(amount) not in (int, float):
            raise BadLabelError("bad_label", f"the label {label!r:.80} is not a number")
        return read_amount(amount)


class ClassGate(LabelGate):
    """It is stored as the part "admission"."""

    version = 1

    def __init__(self, register: ClassRegister) -> None:
        self.register = register
        self._strays: list[Any] = []

    def pass_all(self, *batches: list[Any]) -> bool:
        return self.register.see_all(*batches)

    def admit(self, label: Any, has_event: bool) -> Any:
        register, stray = self.register, unquoted(label)
        if not register.fits(label):
            raise too_many_classes(label, register.limit)
        has_place = stray in self._strays or len(self._strays) < _MOST_STRAYS
        # A label whose event may never come should not take the place of a class.
        is_evidence = has_event or label in register.classes or not has_place
        if is_evidence and register.see(label):
            if stray in self._strays:
                self._strays.remove(stray)
        elif not has_place:
            why = f"among many stray labels, {label!r} must come {SIGHTINGS} times to be a class"
            raise _refusal(label, why)
        elif stray not in self._strays:
            self._strays.append(stray)
        return register.classes.spelling(label)

    def reset(self) -> None:
        """That frees the places of classes that the new models lack."""
        self.register.reset()
        self._strays.clear()

    def follow(self, classes: Collection[Any]) -> None:
        self.register.admit(classes)
        if not all(map(self.register.classes.__contains__, classes)):  # its own have their places
            self.reset()

    def dump(self) -> StoredPart:
        return StoredPart(self.version, self.register.dump() | {"strays": self._strays[:]})

    def restore(self, stored: StoredPart) -> None:
        self.register.restore(stored.header)
        self._strays = list(map(unquoted, stored.header["strays"]))


def too_many_classes(label: Any, limit: int) -> BadLabelError:
    return _refusal(label, f"the label {label!r} would be a class past max_classes={limit}")


def looks_like_amount(label: Any) -> bool:
    return type(label) in (int, float) or (type(label) is str and quoted_number(label) is not None)


def _refusal(label: Any, why: str) -> BadLabelError:
    return BadLabelError("too_many_classes", why + f". {AMOUNTS_ADVICE}" * looks_like_amount(label))
