"""The base of the classifiers that take raw events."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.core.batch import Batch
from streamboost.core.class_engine import ClassEngine
from streamboost.core.classifier import Classifier
from streamboost.core.columns import warn_caller
from streamboost.core.jit import Floats
from streamboost.core.loop import Tripwire
from streamboost.core.tables import Matrix
from streamboost.core.values import Features
from streamboost.features.raw_model import RawModel
from streamboost.features.reading import FieldKinds


@dataclass(eq=False, kw_only=True)
class RawClassifier(RawModel[ClassEngine], Classifier):
    """It warns of a field that gives the label away."""

    def _new_engine(self) -> ClassEngine:
        self._giveaways: dict[int, Hashable] = {}  # the columns that have been warned of
        return ClassEngine(self._fresh, self._new_columns(), self.max_classes)

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one example with weight `w`."""
        self._engine.learn_one(x, y, w)
        self._warn_of_giveaways()

    def _process(
        self,
        rows: Batch | Matrix,
        labels: Sequence[Any],
        weights: Any = None,
        ask: Any = None,
        tripwire: Tripwire | None = None,
    ) -> Floats:
        probabilities = super()._process(rows, labels, weights, ask, tripwire)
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


def needed_kinds(model: RawModel[Any]) -> FieldKinds:
    """What a batch must be read with, for this model to find all that it has columns for."""
    return model._columns.kinds
