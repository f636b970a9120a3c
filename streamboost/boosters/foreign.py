"""River's own classifiers as members: the boosters' code, run by Python in place of Numba."""

import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any, cast

from river import base

from streamboost.boosters.drift import Contest
from streamboost.core import rng
from streamboost.core.batch import Batch
from streamboost.core.batches import is_multiclass, takes_weight
from streamboost.core.class_engine import ClassEngine
from streamboost.core.columns import Columns, Encoding
from streamboost.core.jit import Floats
from streamboost.core.loop import prequential
from streamboost.core.values import Features, Key, is_missing
from streamboost.core.vectors import normalize

# Resampling repeats an example this often at most, which bounds the time of one event.
_MAX_REPEATS = 100


class ForeignBank:
    """Clones of a River classifier or pipeline. `labels()` gives the booster's classes."""

    def __init__(
        self, model: base.Classifier, members: int, seed: int, labels: Callable[[], Sequence[Any]]
    ) -> None:
        self._model = model
        self._seeds = (rng.table(seed, members) * 2**31).astype(int).tolist()
        self.members = self.blank_members()
        self.rng = rng.seeded(seed + 1)
        self._labels = labels
        self._takes_weight = takes_weight(model)

    def blank_members(self) -> list[Any]:
        return [_reseeded(self._model, seed) for seed in self._seeds]

    def poll(self, x: Any, votes: Floats) -> None:
        for m in range(len(self.members)):
            self.vote(m, x, votes)

    def vote(self, m: int, x: Any, votes: Floats) -> None:
        try:
            given = self.members[m].predict_proba_one(x)
        except NotImplementedError:
            given = {self.members[m].predict_one(x): 1.0}
        # `max` also turns NaN, which a River model may give, into 0.
        votes[:, m] = [max(0.0, given.get(label, 0.0)) for label in self._labels()]
        normalize(votes[:, m])

    def teach(self, m: int, x: Any, y: int, w: float) -> bool:
        member, label = self.members[m], self._labels()[y]
        if label not in (False, True) and not is_multiclass(member):
            member = self.members[m] = _one_against_rest(member, self._labels())
        if self._takes_weight:
            member.learn_one(x, label, w=float(w))
            return True
        # Whole repeats, and the fraction by chance: right on average, and exact for whole weights.
        repeats = int(min(w + rng.uniform(self.rng), _MAX_REPEATS))
        for _ in range(repeats):
            member.learn_one(x, label)
        return repeats > 0

    def finish(self, x: Any, y: int, w: float) -> None:
        """These members share nothing."""


class ForeignContest(Contest):
    """These members live outside the arrays, so they change places apart from them."""

    def enter_challenger(self) -> None:
        super().enter_challenger()
        bank = cast(ForeignBank, self.challenger.bank)
        bank.members = bank.blank_members()

    def promote(self) -> None:
        super().promote()
        old, new = cast(ForeignBank, self.champion.bank), cast(ForeignBank, self.challenger.bank)
        old.members, new.members = new.members, []


def _one_against_rest(binary: Any, labels: Sequence[Any]) -> Any:
    """A multi-class model that keeps what `binary` has learned about the label True."""
    from river import multiclass  # which brings 75 MB of SciPy

    model = multiclass.OneVsRestClassifier(binary.clone())
    if True in labels:
        model.classifiers[True] = binary
    return model


def _reseeded(model: Any, seed: int) -> Any:
    """A clone in which every `seed` parameter, at any depth, is `seed`."""

    def reseed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: seed if name == "seed" else reseed(v) for name, v in value.items()}
        if isinstance(value, tuple) and len(value) == 2 and inspect.isclass(value[0]):
            return value[0], reseed(value[1])
        return value

    return model.clone(reseed(model._get_params()))


class RawFeatures(Columns):
    """No columns: River's classifiers get the features as they came, less the missing ones."""

    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        return [_without_missing(x)], ()

    def encode(self, batch: Batch) -> Encoding:
        return Encoding([_without_missing(x or {}) for x in batch.events], ())


def _without_missing(x: Any) -> Any:
    if not isinstance(x, dict):  # a pipeline may start from text
        return x
    # Sorted, because some River models depend on the order of features.
    names = sorted(x, key=lambda n: (0, n, "") if isinstance(n, numbers.Real) else (1, 0, str(n)))
    return {name: x[name] for name in names if not is_missing(x[name])}


class PythonEngine(ClassEngine):
    def compile(self) -> Callable[..., int]:
        return prequential
