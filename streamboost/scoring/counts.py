"""A classifier's counts, which add up across shards, and the scores that follow from them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from streamboost.scoring.baselines import CLASS_BASELINES
from streamboost.scoring.histogram import ratio
from streamboost.scoring.predictions import find_class
from streamboost.scoring.ranking import Ranking
from streamboost.scoring.strays import stray_classes, two_classes
from streamboost.scoring.totals import Totals

_FAIR_SCORES = ("events", "accuracy", "kappa", "macro_f1", "log_loss", "window_accuracy")


def class_names(labels: Iterable[Any]) -> dict[Any, str]:
    """A distinct text for each label: the string "1" is quoted if the number 1 is a class too."""
    labels = list(dict.fromkeys(labels))
    names = {label: str(label) for label in labels if not isinstance(label, str)}
    taken = set(names.values())
    for label in labels:
        if isinstance(label, str):
            name = label
            while name in taken:
                name = f'"{name}"'
            names[label] = name
            taken.add(name)
    return {label: names[label] for label in labels}


@dataclass
class Counts:
    """One model's counts. The three counters go by label: its events, predictions and hits."""

    actual: Counter[Any] = field(default_factory=Counter)
    predicted: Counter[Any] = field(default_factory=Counter)
    hits: Counter[Any] = field(default_factory=Counter)
    log_loss_sum: float = 0.0
    log_loss_events: int = 0
    window_events: int = 0
    window_correct: int = 0
    window_auc_wins: float = 0.0
    window_auc_pairs: int = 0
    drift_alarms: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def without_window(self) -> "Counts":
        blank = {name: n for name, n in vars(Counts()).items() if name.startswith("window_")}
        return replace(self, **blank)

    @property
    def events(self) -> int:
        return self.actual.total()

    @property
    def correct(self) -> int:
        return self.hits.total()

    def scores(self) -> dict[str, Any]:
        """The ratios, None where one is not defined yet."""
        events, correct = self.events, self.correct
        chance = sum(count * self.predicted[label] for label, count in self.actual.items())
        both = self.actual + self.predicted
        for label in stray_classes(self.actual):
            del both[label]
        names = class_names(self.actual)
        return {
            "events": events,
            "accuracy": ratio(correct, events),
            "kappa": ratio(correct * events - chance, events * events - chance),
            "macro_f1": ratio(sum(2 * self.hits[c] / n for c, n in both.items()), len(both)),
            "log_loss": ratio(self.log_loss_sum, self.log_loss_events),
            "window_accuracy": ratio(self.window_correct, self.window_events),
            "window_roc_auc": ratio(self.window_auc_wins, self.window_auc_pairs),
            "drift_alarms": self.drift_alarms,
            "classes": {
                names[label]: {"share": count / events, "recall": self.hits[label] / count}
                for label, count in self.actual.items()
            },
        }


@dataclass
class ClassTotals(Totals):
    """`rankings` goes by model and then by class.

    There None stands for the decision's class or, without a decision, for any that has not been
    met. `positive` is the decision's class as the settings name it.
    """

    baselines = CLASS_BASELINES

    rankings: Mapping[str, Mapping[Any, Ranking]] = field(default_factory=dict)
    positive: Any = None

    def __add__(self, other: Self) -> Self:
        return replace(
            super().__add__(other),
            rankings={
                name: _add_rankings(self.rankings.get(name, {}), other.rankings.get(name, {}))
                for name in {**self.rankings, **other.rankings}
            },
            positive=other.positive if self.positive is None else self.positive,
        )

    def without_recent(self) -> Self:
        rankings = {
            name: {label: Ranking(r.predicted, r.scored, r.fair) for label, r in by_class.items()}
            for name, by_class in self.rankings.items()
        }
        return replace(super().without_recent(), rankings=rankings)

    def restricted_to(self, other: Self) -> Self:
        rankings = {name: self.rankings[name] for name in other.rankings if name in self.rankings}
        return replace(super().restricted_to(other), rankings=rankings)

    @property
    def actual(self) -> Counter[Any]:
        """The scored events of each class. A baseline has seen them all."""
        counts: Counts = self.counts.get(CLASS_BASELINES[0], Counts())
        return counts.actual

    def decided_class(self, classes: Sequence[Any]) -> Any:
        """`positive` as the labels spell it."""
        index = None if self.positive is None else find_class(classes, self.positive)
        return self.positive if index is None else classes[index]

    def class_of_interest(self) -> Any:
        """The decision's class, or else the rarer of two, or else None."""
        positive = self.decided_class(list(self.actual))
        if positive is None and len(pair := two_classes(self.actual)) == 2:
            return pair[1]
        return positive

    def ranking(self, model: str, label: Any) -> Ranking:
        return Ranking() if label is None else _of(self.rankings.get(model, {}), label)

    def headlines(self) -> dict[str, tuple[float, float]]:
        return {
            name: (counts.correct / counts.events, counts.window_correct / counts.window_events)
            for name, counts in self.counts.items()
            if counts.events
        }

    def _scores_of(self, part: Self) -> dict[str, Any]:
        positive, models = self.class_of_interest(), part.counts.keys() - CLASS_BASELINES
        names = class_names([*self.actual, positive])
        return {
            "events": part.events,
            "rejected": part.rejected,
            "positive": None if positive is None else names[positive],
            "models": {n: part._scores(n, positive) for n in part.counts if n in models},
            "baselines": {n: part._scores(n, positive) for n in CLASS_BASELINES},
        }

    def _scores(self, name: str, positive: Any) -> dict[str, Any]:
        counts, fair = self.counts.get(name, Counts()), self.fair.get(name, Counts()).scores()
        ranking = self.ranking(name, positive)
        return {
            **counts.scores(),
            **ranking.scores(),
            # The class counts may reach further back than the histograms.
            "precision": ratio(counts.hits[positive], counts.predicted[positive]),
            "recall": ratio(counts.hits[positive], counts.actual[positive]),
            "fair": {**{key: fair[key] for key in _FAIR_SCORES}, **ranking.fair.scores()},
        }


def _add_rankings(a: Mapping[Any, Ranking], b: Mapping[Any, Ranking]) -> dict[Any, Ranking]:
    return {label: _of(a, label) + _of(b, label) for label in {**a, **b}}


def _of(rankings: Mapping[Any, Ranking], label: Any) -> Ranking:
    return rankings.get(label) or rankings.get(None) or Ranking()
