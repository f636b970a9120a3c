"""Online multi-class FilterBoost: Algorithm 2 of Hegedűs et al., one example at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from streamboost.core import rng
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.core.formats import Format
from streamboost.core.jit import Flags, Floats, Ints, compiled, kernel
from streamboost.core.params import Count, Positive, Seed
from streamboost.core.scaler import GUARDED_SCALERS, Scaler
from streamboost.core.state import State, require_within, stored_as
from streamboost.core.vectors import fill, normalize, softmax
from streamboost.learners.base import Shape
from streamboost.learners.sigmoid_stump import SigmoidStump
from streamboost.learners.voting import (
    Members,
    Trainer,
    VotingLearner,
    blank_members,
    blank_trainer,
    sign,
    total_weight,
)

# Keeps every weight, and so every sum of weights that is divided by, above zero.
_MAX_MARGIN = 35.0
# The edge is estimated as if this many more examples had been right, and as many wrong. That keeps
# it away from ±1, and stops scores from growing for ever on a stream that is already separated.
_SMOOTHING = 0.5


@kernel
def _logistic(score: float) -> float:
    return 1.0 / (1.0 + math.exp(-min(max(score, -_MAX_MARGIN), _MAX_MARGIN)))


@compiled
@stored_as(trial_agreement="trial", trial_weight="trial", trial_example_weight="trial")
class FilterBoostState(NamedTuple):
    """A round trains a learner on its first half, and measures that learner's edge on the rest."""

    c: float
    rate: float
    residual: bool
    random: rng.Rng
    scaler: Scaler
    trainer: Trainer
    members: Members
    intercept: Floats  # (classes,): the sum of all constant members
    class_weights: Floats  # (classes,): these answer until the first round ends
    round: Ints  # (1,), from 1
    position: Ints  # (1,): examples learned in this round
    votes: Floats  # (classes,): the constant learner's edges in training, then the winner's votes
    constant: Flags  # (1,): whether the constant learner won
    trial_agreement: Floats  # (1,): the sum of w·y·h
    trial_weight: Floats  # (1,): the sum of |w|
    trial_example_weight: Floats  # (1,): the sum of the examples' own weights
    tmp_scores: Floats  # (classes,)
    tmp_signed: Floats  # (classes,)

    def check(self) -> None:
        require_within("class_weights", self.class_weights, 0, math.inf)
        require_within("round", self.round, 1, 2**62)
        require_within("position", self.position, 0, 2 * self.half_round())

    def half_round(self) -> int:
        return math.ceil(self.c * math.log(self.round[0] + 1.0))

    def forward(self, x: Floats) -> None:
        self.scaler.standardize(x)
        for k in range(len(self.intercept)):
            self.tmp_scores[k] = self.intercept[k]
        self.members.add_scores(x, self.scaler, self.tmp_scores)

    def predict(self, x: Floats, out: Floats) -> None:
        if self.round[0] == 1:
            for k in range(len(out)):
                out[k] = self.class_weights[k]
            normalize(out)
        elif self.residual:
            self.softmax_into(out)
        else:
            for k in range(len(out)):
                out[k] = _logistic(self.tmp_scores[k])
            normalize(out)

    def softmax_into(self, out: Floats) -> None:
        for k in range(len(out)):
            out[k] = self.tmp_scores[k]
        softmax(out)

    def weigh(self, y: int, w: float) -> None:
        """The paper's Filter: write w·y for each class to `tmp_signed`."""
        signed = self.tmp_signed
        if self.residual:
            self.softmax_into(signed)
            signed[y] = -max(1.0 - signed[y], _logistic(-_MAX_MARGIN))
            for k in range(len(signed)):
                signed[k] *= -w
        else:
            for k in range(len(signed)):
                label = 1.0 if k == y else -1.0
                signed[k] = w * label * _logistic(-label * self.tmp_scores[k])

    def learn(self, x: Floats, y: int, w: float) -> None:
        self.weigh(y, w)
        half = self.half_round()
        self.position[0] += 1
        if self.position[0] <= half:
            self.train(x)
            if self.position[0] == half:
                self.nominate()
        else:
            self.measure(x, w)
            if self.position[0] == 2 * half:
                self.end_round(half)
        self.class_weights[y] += w
        self.scaler.update(x, w)

    def train(self, x: Floats) -> None:
        self.trainer.prepare(x, self.scaler)
        self.trainer.update(0, x, self.scaler, self.tmp_signed)
        for k in range(len(self.votes)):
            self.votes[k] += self.tmp_signed[k]

    def nominate(self) -> None:
        self.constant[0] = total_weight(self.votes) >= self.trainer.choose(0)
        if self.constant[0]:
            for k in range(len(self.votes)):
                self.votes[k] = sign(self.votes[k])
        else:
            self.trainer.freeze(0, self.scaler, self.members, self.votes)
        self.trainer.restart(0, self.random)

    def measure(self, x: Floats, w: float) -> None:
        side = 1.0 if self.constant[0] else self.members.side(x, self.scaler)
        for k in range(len(self.votes)):
            self.trial_agreement[0] += self.tmp_signed[k] * self.votes[k] * side
        self.trial_weight[0] += total_weight(self.tmp_signed)
        self.trial_example_weight[0] += w

    def end_round(self, half: int) -> None:
        prior = 2.0 * _SMOOTHING * self.trial_example_weight[0] / half
        edge = self.trial_agreement[0] / (self.trial_weight[0] + prior)
        alpha = self.rate * math.atanh(edge)
        for k in range(len(self.votes)):
            self.votes[k] *= alpha
            if self.constant[0]:
                self.intercept[k] += self.votes[k]
        if not self.constant[0]:
            self.members.admit(self.votes, self.scaler)
        fill(self.votes, 0.0)
        self.trial_agreement[0] = self.trial_weight[0] = self.trial_example_weight[0] = 0.0
        self.round[0] += 1
        self.position[0] = 0


@dataclass(eq=False)
class FilterBoost(Classifier):
    """Boosting that adds one member after another, and never keeps an example.

    Round t trains a new learner on `c`·ln(t + 1) examples, weighted by how badly the members so far
    do on them. It, or a constant vote if that did better, is then tried on as many more to set its
    say. It takes tens of thousands of examples to do well, and takes them quickly.

    Parameters
    ----------
    model
        `SigmoidStump` (the default), `HistogramStump` or `Adaline`.
    c
        The length of rounds. Short ones start sooner and level off at a higher error.
    seed
        Makes a run repeatable.
    weighting
        "logistic" weights each class by 1 / (1 + exp(y·f)). "softmax" weights the true class by
        1 - p and the others by p. The paper's own formula does not learn: see docs/filterboost.md.
    max_models
        Members kept. From then on each new member replaces the least useful one.
    learning_rate
        Scales each member's say, which a short round can only estimate roughly. The paper has 1.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import boosters, learners
    >>> model = boosters.FilterBoost(learners.HistogramStump(), c=10, seed=1)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 86.55%

    References
    ----------
    Hegedűs, Busa-Fekete, Ormándi, Jelasity and Kégl, Peer-to-Peer Multi-Class Boosting, 2012.
    """

    model: VotingLearner | None = None
    c: Positive = 30.0
    seed: Seed = None
    weighting: Literal["logistic", "softmax"] = "logistic"
    max_models: Count = 500
    learning_rate: Annotated[float, Meta(gt=0, le=2)] = 0.8

    _format = Format(GUARDED_SCALERS)
    _spare_features = True

    def __post_init__(self) -> None:
        # Written out, so that a saved model does not depend on the default.
        self.model = SigmoidStump() if self.model is None else self.model
        if not isinstance(self.model, VotingLearner):
            raise InputError(
                "FilterBoost: model must be SigmoidStump(), HistogramStump() or Adaline(), "
                f"which take a weight for each class, not {self.model!r:.80}"
            )
        super().__post_init__()

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        assert self.model is not None
        return FilterBoostState(
            c=self.c,
            rate=self.learning_rate,
            residual=self.weighting == "softmax",
            random=rng.seeded(self._entropy),
            scaler=Scaler.blank(d),
            trainer=blank_trainer(self.model, Shape(1, d, k, size_factor, self._entropy + 1)),
            members=blank_members(
                self.model, Shape(self.max_models, d, k, size_factor, self._entropy)
            ),
            intercept=np.zeros(k),
            class_weights=np.zeros(k),
            round=np.ones(1, np.int64),
            position=np.zeros(1, np.int64),
            votes=np.zeros(k),
            constant=np.zeros(1, bool),
            trial_agreement=np.zeros(1),
            trial_weight=np.zeros(1),
            trial_example_weight=np.zeros(1),
            tmp_scores=np.zeros(k),
            tmp_signed=np.zeros(k),
        )

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"c": 3.0}
