"""Prediction by a node's latest models together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.core.classifier import Classifier
from streamboost.core.values import Features


@dataclass(frozen=True)
class Vote:
    """Predicts in place of `best`, which is still the model to store."""

    voters: Sequence[Classifier]
    best: Classifier

    def predict_proba_one(self, x: Features) -> dict[Any, float]:
        """The mean of the voters' probabilities. They may know different classes, or none."""
        answers = [proba for voter in self.voters if (proba := voter.predict_proba_one(x))]
        mean: dict[Any, float] = {}
        for proba in answers:
            for label, p in proba.items():
                mean[label] = mean.get(label, 0.0) + p / len(answers)
        return mean
