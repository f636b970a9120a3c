"""Counts that add up across partitions, and the scores that follow from them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from streamboost.scoring.baselines import BASELINES


def class_names(labels: Iterable[Any]) -> dict[Any, str]:
    """A distinct text for each label: the string "1" is quoted if the number 1 is a class too."""
    labels = list(labels)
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


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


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
        names = class_names(self.actual)
        return {
            "events": events,
            "accuracy": _ratio(correct, events),
            "kappa": _ratio(correct * events - chance, events * events - chance),
            "macro_f1": _ratio(sum(2 * self.hits[c] / n for c, n in both.items()), len(both)),
            "log_loss": _ratio(self.log_loss_sum, self.log_loss_events),
            "window_accuracy": _ratio(self.window_correct, self.window_events),
            "window_roc_auc": _ratio(self.window_auc_wins, self.window_auc_pairs),
            "drift_alarms": self.drift_alarms,
            "classes": {
                names[label]: {"share": count / events, "recall": self.hits[label] / count}
                for label, count in self.actual.items()
            },
        }


@dataclass
class Totals:
    """A scoreboard's counts at one moment. `sum(parts, Totals())` adds partitions up."""

    events: int = 0
    rejected: int = 0
    counts: Mapping[str, Counts] = field(default_factory=dict)

    def __add__(self, other: "Totals") -> "Totals":
        counts = {
            name: self.counts.get(name, Counts()) + other.counts.get(name, Counts())
            for name in {**self.counts, **other.counts}
        }
        return Totals(self.events + other.events, self.rejected + other.rejected, counts)

    def scores(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "events": self.events,
            "rejected": self.rejected,
            "models": {n: c.scores() for n, c in self.counts.items() if n not in BASELINES},
            "baselines": {n: self.counts.get(n, Counts()).scores() for n in BASELINES},
        }
