"""The base of the classifiers that take raw events."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.core.batch import Batch
from streamboost.core.classifier import Classifier
from streamboost.core.columns import warn_caller
from streamboost.core.engine import Engine
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats
from streamboost.core.tables import Matrix
from streamboost.core.values import Features
from streamboost.features.raw_columns import RawColumns
from streamboost.features.reading import FieldKinds
from streamboost.features.rows import CATEGORY, NUMBER, TEXT, TIME

Names = tuple[str | int, ...] | None

# The share of a field's values that are new, from which on it is called text, or a unique id.
_OFTEN_NEW, _ALWAYS_NEW = 0.2, 0.99


@dataclass(eq=False, kw_only=True)
class RawClassifier(Classifier):
    """Its state has an `Encoder` in the field `encoder`.

    Parameters
    ----------
    categories
        Fields whose values are codes, even if they are numbers or look like text or times.
    texts
        Fields to read as text, even if they have no spaces.
    times
        Fields that hold times: in any ISO 8601 form, or as Unix time in any unit.
    numbers
        Fields that hold numbers, even if they come as strings or look like counts of words.
    """

    categories: Names = None
    texts: Names = None
    times: Names = None
    numbers: Names = None

    def __post_init__(self) -> None:
        # River cannot clone an empty tuple.
        for kind in "categories", "texts", "times", "numbers":
            if getattr(self, kind) in ((), []):
                setattr(self, kind, None)
        super().__post_init__()

    def _new_engine(self) -> Engine:
        lists = self.categories, self.texts, self.times, self.numbers
        given = FieldKinds(*(frozenset(names or ()) for names in lists))
        for some, others in itertools.combinations(given, 2):
            for name in some & others:
                raise InputError(f"{type(self).__name__}: the field {name!r} is given two kinds")
        self._columns = RawColumns(self.max_features, given, type(self).__name__)
        self._giveaways: dict[int, Hashable] = {}  # the columns that have been warned of
        return Engine(self._fresh, self._columns, self.max_classes)

    def _read_events(self, events: Sequence[Features]) -> Batch:
        return self._columns.read(events)

    @property
    def _takes_matrix(self) -> bool:
        """Codes need the numbers as they came, since long ones run together as floats."""
        return not (self.categories or self.texts)

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one example with weight `w`."""
        self._engine.learn_one(x, y, w)
        self._warn_of_giveaways()

    def _process(
        self, rows: Batch | Matrix, labels: Sequence[Any], weights: Any = None, ask: Any = None
    ) -> Floats:
        probabilities = super()._process(rows, labels, weights, ask)
        self._warn_of_giveaways()
        return probabilities

    def _warn_of_giveaways(self) -> None:
        engine: Any = self._engine
        giveaways = engine.state.encoder.giveaways
        if giveaways.finds[0] > len(self._giveaways):
            with engine.lock:
                named = set(self._giveaways.values())
                found = giveaways.found.nonzero()[0]
                self._giveaways = {column: engine.columns.keys[column][0] for column in found}
            for name in dict.fromkeys(self._giveaways.values()):
                if name not in named:
                    warn_caller(
                        f"{type(self).__name__}: the field {name!r:.80} alone gives the label "
                        "away. If it is not known when the prediction is needed, ignore it"
                    )

    @property
    def field_kinds(self) -> dict[Hashable, str]:
        """How each field is read: as a "number", "time", "category", "unique id" or "text".

        A field that has had values of several kinds has them all, as in "number or category".
        Strings with spaces that keep coming back count as a category, though their words are read
        too. The words of a bag are not listed, but for the first few.
        """
        engine: Any = self._engine
        with engine.lock:
            first, novelty = self._columns.first, engine.state.encoder.rates.novelty
            kinds: dict[Hashable, list[str]] = {name: [] for name, _ in engine.columns.keys}
            for group, kind in (NUMBER, "number"), (TIME, "time"):
                for name in first[group]:
                    kinds[name].append(kind)
            for name, column in first[CATEGORY].items():
                new = novelty[column]
                if name in first[TEXT] and (new >= _OFTEN_NEW or name in (self.texts or ())):
                    kinds[name].append("text")
                else:
                    kinds[name].append("unique id" if new >= _ALWAYS_NEW else "category")
            return {name: " or ".join(found) or "text" for name, found in kinds.items()}


def needed_kinds(model: RawClassifier) -> FieldKinds:
    """What a batch must be read with, for this model to find all that it has columns for."""
    return model._columns.kinds
