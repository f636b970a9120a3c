"""Holds back the examples of a new label until it has proved to be a class."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streamboost.core.labels import unquoted
from streamboost.pipeline.classes import ClassRegister
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.stored_steps import StoredSteps, pack_steps, unpack_steps


class Probation:
    """So a true class loses no example, and a stray label is never learned."""

    version = 1

    def __init__(self, register: ClassRegister) -> None:
        self.register = register
        self._held: dict[Any, list[StoredSteps]] = {}

    def reset(self) -> None:
        """The models have been replaced."""
        self.register.reset()
        self._held.clear()

    def filter(self, steps: Steps) -> Steps:
        """The steps as the models get them. The same ones are asked, in the same order.

        An example that is held back, or that no model has a place for, loses its label. Those of
        a label that proves itself follow the step in which it does.
        """
        register, labels = self.register, steps.labels[:]
        if register.see_all(labels):
            return replace(steps, labels=labels)
        passed, start = replace(steps, labels=labels[:]), 0
        parts: list[Steps] = []
        for i, label in enumerate(labels):
            if label is None:
                continue
            key = unquoted(label)
            if not register.see(label):
                passed.labels[i] = None
                lesson = replace(steps.cut(i, i + 1), ask=np.zeros(1, bool))
                self._held.setdefault(key, []).append(pack_steps(lesson))
                for forgotten in self._held.keys() - register.unproven.keys():
                    del self._held[forgotten]
                continue
            passed.labels[i] = spelling = register.classes.spelling(label)
            if key in self._held:
                held = (
                    replace(unpack_steps(one), labels=[spelling]) for one in self._held.pop(key)
                )
                parts += [passed.cut(start, i + 1), *held]
                start = i + 1
        return Steps.concatenate([*parts, passed.cut(start, len(steps))])

    def dump(self) -> StoredPart:
        held = msgspec.json.encode([lesson for some in self._held.values() for lesson in some])
        return StoredPart(self.version, self.register.dump(), {"held": as_array(held)})

    def restore(self, stored: StoredPart) -> None:
        self.register.restore(stored.header)
        self._held = {}
        for lesson in msgspec.json.decode(stored.arrays["held"].tobytes(), type=list[StoredSteps]):
            self._held.setdefault(unquoted(lesson.labels[0]), []).append(lesson)
