"""Counts that add up across partitions, and the scores that follow from them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from streamboost.scoring.baselines import BASELINES
from streamboost.scoring.histogram import ratio
from streamboost.scoring.predictions import find_class
from streamboost.scoring.ranking import Ranking
from streamboost.scoring.strays import stray_classes, two_classes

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
class Totals:
    """A scoreboard's counts at one moment. `sum(parts, Totals())` adds partitions up.

    `fair` covers the events that every model and baseline could answer. `rankings` goes by model
    and then by class, where None stands for the decision's class or, without a decision, for any
    that has not been met. `positive` is the decision's class as the settings name it.
    """

    events: int = 0
    rejected: int = 0
    counts: Mapping[str, Counts] = field(default_factory=dict)
    fair: Mapping[str, Counts] = field(default_factory=dict)
    rankings: Mapping[str, Mapping[Any, Ranking]] = field(default_factory=dict)
    positive: Any = None

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.events + other.events,
            self.rejected + other.rejected,
            _add_counts(self.counts, other.counts),
            _add_counts(self.fair, other.fair),
            {
                name: _add_rankings(self.rankings.get(name, {}), other.rankings.get(name, {}))
                for name in {**self.rankings, **other.rankings}
            },
            other.positive if self.positive is None else self.positive,
        )

    @property
    def actual(self) -> Counter[Any]:
        """The scored events of each class. A baseline has seen them all."""
        return self.counts.get(BASELINES[0], Counts()).actual

    def decided_class(self, classes: Sequence[Any]) -> Any:
        """`positive` as the labels spell it."""
        index = None if self.positive is None else find_class(classes, self.positive)
        return self.positive if index is None else classes[index]

    def scores(self) -> dict[str, Any]:
        """What `--json` prints."""
        actual = self.actual
        positive = self.decided_class(list(actual))
        if positive is None and len(pair := two_classes(actual)) == 2:
            positive = pair[1]
        return {
            "events": self.events,
            "rejected": self.rejected,
            "positive": None if positive is None else class_names([*actual, positive])[positive],
            "models": {n: self._scores(n, positive) for n in self.counts if n not in BASELINES},
            "baselines": {n: self._scores(n, positive) for n in BASELINES},
        }

    def _scores(self, name: str, positive: Any) -> dict[str, Any]:
        counts, fair = self.counts.get(name, Counts()), self.fair.get(name, Counts()).scores()
        ranking = Ranking() if positive is None else _of(self.rankings.get(name, {}), positive)
        return {
            **counts.scores(),
            **ranking.scores(),
            # The class counts may reach further back than the histograms.
            "precision": ratio(counts.hits[positive], counts.predicted[positive]),
            "recall": ratio(counts.hits[positive], counts.actual[positive]),
            "fair": {**{key: fair[key] for key in _FAIR_SCORES}, **ranking.fair.scores()},
        }


def _add_counts(a: Mapping[str, Counts], b: Mapping[str, Counts]) -> dict[str, Counts]:
    return {name: a.get(name, Counts()) + b.get(name, Counts()) for name in {**a, **b}}


def _add_rankings(a: Mapping[Any, Ranking], b: Mapping[Any, Ranking]) -> dict[Any, Ranking]:
    return {label: _of(a, label) + _of(b, label) for label in {**a, **b}}


def _of(rankings: Mapping[Any, Ranking], label: Any) -> Ranking:
    return rankings.get(label) or rankings.get(None) or Ranking()
