"""The base of the boosters that train a fixed number of members side by side."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from river import base

from streamboost.boosters.drift import Contest
from streamboost.boosters.ensemble import BoostingRule, Ensemble
from streamboost.boosters.foreign import ForeignBank, ForeignContest, PythonEngine, RawFeatures
from streamboost.core.class_engine import ClassEngine
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.core.formats import Format, Revision
from streamboost.core.params import Count, Seed
from streamboost.core.state import State
from streamboost.learners.base import Learner, Shape, blank_bank
from streamboost.learners.perceptron import Perceptron

# The names under which banks of River's classifiers are pickled.
_CHAMPION, _CHALLENGER = "foreign", "foreign challenger"


@dataclass(eq=False)
class Booster(Classifier):
    """Runs a `BoostingRule` over a bank of `model`: compiled for our learners, else in Python."""

    model: base.Classifier
    n_models: Count = 100
    seed: Seed = None
    drift: bool = field(default=False, kw_only=True)

    _format = Format(Revision(added={"drift": False}))
    _spare_features = True

    def __post_init__(self) -> None:
        if not isinstance(self.model, base.Classifier):
            given = getattr(self.model, "__name__", None)
            raise InputError(
                f"{type(self).__name__}: model must be a classifier such as Perceptron(), "
                f"not {f'the class {given}' if given else repr(self.model)}"
            )
        self._foreign: dict[str, ForeignBank] = {}
        super().__post_init__()

    @abc.abstractmethod
    def _rule(self, k: int) -> BoostingRule:
        """A blank rule for `k` classes."""

    @property
    def _bank_size(self) -> int:
        return self.n_models

    def _new_engine(self) -> ClassEngine:
        if isinstance(self.model, Learner):
            return super()._new_engine()
        self._foreign = self._foreign or {
            name: ForeignBank(self.model, self._bank_size, self._entropy, self._labels)
            for name in (_CHAMPION, _CHALLENGER)[: 1 + self.drift]
        }
        return PythonEngine(self._fresh, RawFeatures(0, type(self).__name__), self.max_classes)

    def _labels(self) -> tuple[Any, ...]:
        return self.classes

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        shape = Shape(self._bank_size, d, k, size_factor, self._entropy + 1)

        def ensemble(name: str) -> Ensemble:
            bank = self._foreign.get(name) or blank_bank(cast(Learner, self.model), shape)
            return Ensemble.blank(self._rule(k), bank, shape.members, k)

        if not self.drift:
            return ensemble(_CHAMPION)
        contest = ForeignContest if self._foreign else Contest
        return contest.blank(*map(ensemble, (_CHAMPION, _CHALLENGER, _CHALLENGER)))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": Perceptron(), "n_models": 3}

    def __getstate__(self) -> dict[str, Any]:
        banks = {name: (bank.members, bank.rng) for name, bank in self._foreign.items()}
        return super().__getstate__() | banks

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name, bank in self._foreign.items():
            bank.members, bank.rng = state[name]
