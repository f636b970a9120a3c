"""Predicts, decides and explains, and puts that into prediction records."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.jit import Floats
from streamboost.core.labels import ClassIndex
from streamboost.pipeline import outputs
from streamboost.pipeline.decision import Decider
from streamboost.pipeline.models import Models
from streamboost.pipeline.settings import Decision
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import find_class, plain, widened

Reasons = list[dict[str, Any]]


def require_reasons(champion: Any, count: int) -> None:
    if count and not hasattr(champion, "explain_one"):
        raise InputError(
            "reasons need a first model that gives them, as StreamBoost does and "
            f"{type(champion).__name__} does not"
        )


@dataclass
class Predictor:
    models: Models
    settings: Decision
    partition: int
    # If set, it is given every step, and the models here only predict.
    divert: Callable[[Steps], None] | None = None

    def __post_init__(self) -> None:
        decides = self.settings.positive is not None
        self.decider = Decider(self.settings, tuple(self.models)) if decides else None
        require_reasons(self.models.champion, self.settings.reasons)

    def run(self, steps: Steps, classes: ClassIndex) -> tuple[Floats, list[Reasons]]:
        """Every model's predictions for each step, and the reasons for the steps that are asked."""
        count = self.settings.reasons
        if self.divert:
            self.divert(steps)
            features = list(itertools.compress(steps.features, steps.ask))
            asked = self.models.peek(features, classes)
            answers = np.full((len(steps), *asked.shape[1:]), np.nan)
            answers[np.array(steps.ask)] = asked
            return answers, self._reasons(features, count)
        if not count:
            return self.models.run(steps, classes), []
        # A reason is the model's as it predicts, so nothing may be learned in between.
        parts, reasons = [], []
        for part in steps.between_lessons():
            reasons += self._reasons(list(itertools.compress(part.features, part.ask)), count)
            parts.append(self.models.run(part, classes))
        return np.concatenate([widened(part, len(classes)) for part in parts]), reasons

    def peek(
        self, ids: Sequence[Any], features: list[dict[str, Any]], known: Sequence[Any], reasons: int
    ) -> list[outputs.Prediction]:
        """The records that these events would get now. Nothing changes."""
        require_reasons(self.models.champion, reasons)
        classes = ClassIndex(known)
        answers = self.models.peek(features, classes)
        labels = plain(classes.labels)
        thresholds = self.decider.decide(answers, labels, follow=False) if self.decider else None
        found = self._reasons(features, reasons)
        return self.records(ids, [None] * len(ids), answers, labels, thresholds, found)

    def records(
        self,
        ids: Sequence[Any],
        offsets: Sequence[int | None],
        answers: Floats,
        classes: Sequence[Any],
        thresholds: Floats | None,
        reasons: list[Reasons],
    ) -> list[outputs.Prediction]:
        champion, *challengers = self.models
        records = outputs.predictions(
            ids, offsets, answers[:, 0], classes, champion, self.partition
        )
        if thresholds is not None:
            flags = answers[:, 0, 0] == find_class(classes, self.settings.positive)
            for record, flag, threshold in zip(
                records, flags.tolist(), thresholds.tolist(), strict=True
            ):
                record.flagged, record.threshold = flag, min(threshold, 1.0)
        if self.settings.challengers:
            columns = (
                outputs.probabilities(answers[:, i], classes) for i in range(1, len(self.models))
            )
            for record, *others in zip(records, *columns, strict=True):
                record.challengers = dict(zip(challengers, others, strict=True))
        for record, found in zip(records, reasons, strict=False):
            record.reasons = found
        return records

    def _reasons(self, features: list[dict[str, Any]], count: int) -> list[Reasons]:
        """The fields that most move the log-odds of the positive class, or of the one predicted."""
        if not count:
            return []
        model = self.models.champion
        k = None if self.decider is None else find_class(model.classes, self.settings.positive)
        label = None if k is None else model.classes[k]
        return [
            [
                {"field": str(name), "log_odds": float(amount)}
                for name, amount in model.explain_one(x, label).items()
                if name != model.BASELINE
            ][:count]
            for x in features
        ]
