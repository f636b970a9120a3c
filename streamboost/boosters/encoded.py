"""Lets any of the other classifiers take raw events."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamboost.boosters.smooth import OSBoost
from streamboost.core import batches
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.core.formats import Format, Revision
from streamboost.core.jit import Floats, compiled
from streamboost.core.loop import has_capacity
from streamboost.core.params import Seed
from streamboost.core.state import State
from streamboost.features.classifier import RawClassifier
from streamboost.features.encoder import Encoder
from streamboost.features.migration import migrate_encoder
from streamboost.features.targets import ClassTarget
from streamboost.learners.perceptron import Perceptron


@compiled
class EncodedState(NamedTuple):
    encoder: Encoder
    model: Any

    def has_capacity(self) -> bool:
        return self.encoder.has_capacity() and has_capacity(self.model)

    def forward(self, x: Floats) -> None:
        self.encoder.forward(x)
        self.model.forward(self.encoder.tmp_features)

    def predict(self, x: Floats, out: Floats) -> None:
        self.model.predict(self.encoder.tmp_features, out)

    def learn(self, x: Floats, y: int, w: float) -> None:
        self.model.learn(self.encoder.tmp_features, y, w)
        self.encoder.observe()
        self.encoder.learn(y, w, 1.0)


@dataclass(eq=False)
class Encoded(RawClassifier):
    """Gives a booster or learner the ids, text and times of raw events as numbers.

    They are read and encoded as by `StreamBoost`. The limits of this model apply, not those of the
    one inside.

    Parameters
    ----------
    model
        A classifier of streamboost's. It serves as a template, and learns nothing itself.
    seed
        Makes the model repeatable. By default, the seed of `model`.

    Examples
    --------
    >>> from streamboost import boosters, learners
    >>> model = boosters.Encoded(boosters.OSBoost(learners.GaussianNB(), n_models=3), seed=1)
    >>> for i in range(50):
    ...     model.learn_one({"text": f"you have won prize {i}"}, "spam")
    ...     model.learn_one({"text": f"see you at {i} past six"}, "fine")
    >>> model.predict_one({"text": "You won the prize, see!"})
    'spam'
    """

    model: Classifier
    seed: Seed = None

    _format = Format(Revision(migrate=migrate_encoder))

    def __post_init__(self) -> None:
        model = self.model
        if not batches.is_compiled(model) or isinstance(model, RawClassifier):
            raise InputError(
                "Encoded: model must be a compiled classifier that does not take raw events "
                f"itself, such as OSBoost(Perceptron()), not {model!r:.80}"
            )
        if self.seed is None:
            self.seed = getattr(model, "seed", None)
        super().__post_init__()

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        encoder = Encoder.blank(d, ClassTarget(k), size_factor)
        width = len(encoder.tmp_features)
        (model,) = batches.blank_states(self.model, width, k, [self._entropy], size_factor)
        return EncodedState(encoder, model)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": OSBoost(Perceptron(), n_models=4)}
