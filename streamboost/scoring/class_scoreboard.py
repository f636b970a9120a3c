"""The prequential scores of classifiers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamboost.core.encoding import from_json, to_json
from streamboost.core.jit import Ints
from streamboost.core.labels import ClassIndex
from streamboost.scoring.baselines import CLASS_BASELINES, ClassBaselines
from streamboost.scoring.counts import ClassTotals
from streamboost.scoring.predictions import ClassPredictions, find_class, plain
from streamboost.scoring.scoreboard import Arrays, Scoreboard
from streamboost.scoring.scorecard import Labelled, Scorecard

# A ranking takes 170 kB. Without a decision a segment has them for two classes and a stray label.
_RANKED_IN_A_SEGMENT = 3


class ClassScoreboard(Scoreboard[ClassPredictions]):
    """A label is an index into `classes`, or `NO_LABEL`."""

    baselines, task, version = CLASS_BASELINES, "classification", 3

    def __init__(self, models: Iterable[str], window: int = 1000) -> None:
        self.index = ClassIndex()
        self._baselines = ClassBaselines()
        self._positive: Any = None
        self._most_ranked: int | None = None
        self._estimated: list[tuple[Ints, Ints, ClassPredictions]] = []
        super().__init__(models, window)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels in the order of their arrival, which never changes."""
        return plain(self.index.labels)

    @property
    def positive(self) -> Any:
        """The class that the pipeline's decision flags, or None. A change restarts the rankings."""
        return self._positive

    @positive.setter
    def positive(self, label: Any) -> None:
        if label != self._positive:
            self._count()
            self._positive = label
            for name, card in self._cards.items():
                card.restart_rankings(len(self._ranked(name)))
            for board in self.segments.boards():
                board.positive = label

    def encode(self, labels: Sequence[Any]) -> Ints:
        return self.index.encode(labels)

    def blank(self, events: int) -> ClassPredictions:
        return ClassPredictions.blank(events, len(self.names), 0)

    def estimate(self, added: Ints, removed: Ints, predictions: ClassPredictions) -> None:
        """Counts examples of events that have not settled, whose mix of classes is the true one.

        Each adds one of a class, or removes one, or both; `NO_LABEL` stands for neither. Only
        those count that every model has answered, so that the models can be compared.
        """
        self._estimated.append((added, removed, predictions))
        self._gathered(len(added))

    def _new_card(self, name: str) -> Scorecard:
        return Scorecard(len(self._ranked(name)))

    def _new_segment(self) -> Self:
        board = type(self)((), self.window)
        board.index, board._positive = self.index, self._positive
        board._most_ranked = _RANKED_IN_A_SEGMENT
        board.set_models(self.models)
        return board

    def _run_baselines(self, labels: Ints) -> ClassPredictions:
        return self._baselines.run(labels, len(self.index))

    def _ranked(self, name: str) -> tuple[int, ...]:
        """The index of each class that a model ranks against the rest, which may be yet to come.

        Without a decision that is every class, and one more for those to come: only the counts of
        all partitions tell which classes are strays, and which of the others is the rarer.
        """
        if name in CLASS_BASELINES:
            return ()
        if self._positive is not None:
            index = find_class(self.classes, self._positive)
            return (len(self.index) if index is None else index,)
        return tuple(range(len(self.index) + 1))[: self._most_ranked]

    def _count(self) -> None:
        for name, card in self._cards.items():
            card.add_classes(len(self.index), len(self._ranked(name)))
        super()._count()
        if self._estimated:
            *sides, parts = zip(*self._estimated, strict=True)
            added, removed = map(np.concatenate, sides)
            predictions = ClassPredictions.concatenate(parts).widened(len(self.index))
            fair = np.flatnonzero(Labelled.of(added, predictions).fair)
            added, removed, predictions = added[fair], removed[fair], predictions.take(fair)
            for position, (name, card) in enumerate(self._cards.items()):
                ranked = self._ranked(name)
                card.estimate(added, removed, predictions[:, position], ranked, self.window)
            self._estimated = []

    def _count_observed(self, predictions: ClassPredictions) -> None:
        predictions = predictions.widened(len(self.index))
        for position, (name, card) in enumerate(self._cards.items()):
            card.observe(predictions[:, position], self._ranked(name))

    def _count_scored(self, labels: Ints, predictions: ClassPredictions, amount: int) -> None:
        predictions = predictions.widened(len(self.index))
        rows = Labelled.of(labels, predictions)
        for position, (name, card) in enumerate(self._cards.items()):
            ranked = self._ranked(name)
            decided = bool(ranked) and self._positive is not None
            card.score(rows, predictions[:, position], ranked, self.window, decided, amount)

    def _totals(self) -> ClassTotals:
        classes, cards = self.classes, self._cards.items()
        ranked = [*classes, None] if self._positive is None else [None]
        return ClassTotals(
            counts={name: card.counts(classes) for name, card in cards},
            fair={name: card.fair_counts(classes) for name, card in cards},
            rankings={n: dict(zip(ranked, card.rankings(), strict=False)) for n, card in cards},
            positive=self._positive,
        )

    def _dump_own(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {
            "classes": [to_json(label) for label in self.classes],
            "positive": to_json(self._positive),
            "last_label": self._baselines.last,
        }, {"seen": self._baselines.seen.copy()}

    def _restore_own(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        self.index = ClassIndex(from_json(label) for label in header["classes"])
        self._baselines = ClassBaselines(np.array(arrays["seen"]), header["last_label"])
        self._positive = from_json(header.get("positive"))

    def _restore_card(self, header: Mapping[str, Any], arrays: Arrays, version: int) -> Scorecard:
        return Scorecard.restore(header, arrays, len(self._ranked(header["name"])), version)
