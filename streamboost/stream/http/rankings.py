"""A partition's gauges for a rare or flagged class, from the scoreboard's histograms."""

from collections.abc import Iterator
from typing import Any

from streamboost.scoring import ClassTotals, class_names
from streamboost.scoring.histogram import BANDS, Ints
from streamboost.scoring.ranking import Ranking
from streamboost.scoring.strays import two_classes
from streamboost.stream.http.samples import Sample

RANKING_GAUGES = {
    "lifetime_predicted": "Predictions that gave the class this probability or more.",
    "lifetime_flagged": "Predictions that answered with the class, labelled or not.",
    "recent_events": "Recent scored events that were given this probability or more.",
    "recent_positives": "Of recent_events, those that had the class.",
    "recent_flagged": "Recent scored events that were answered with the class.",
    "recent_flagged_positives": "Of recent_flagged, those that had the class.",
    "recent_expected_positives": "The sum of the probabilities given to recent scored events.",
    "early_pr_auc": "One shard's estimate of the average precision of events that still wait.",
    "early_positives": "The events of the class that the early estimate rests on.",
    "early_flagged": "Of the early estimate's events, those that were answered with the class.",
    "early_flagged_positives": "Of early_flagged, those that had the class.",
    "early_flagged_expected": "The sum of the probabilities given to early_flagged.",
    "pr_auc": "Average precision of one partition since its start.",
    "roc_auc": "ROC AUC of one partition since its start.",
    "flag_rate": "The share of one partition's predictions that answered with the class.",
    "recent_pr_auc": "Average precision of one partition's recent events.",
    "recent_roc_auc": "ROC AUC of one partition's recent events.",
}
_THRESHOLDS = [*(f"{start:g}" for start in BANDS), "+Inf"]
# Well over half, so that the class that is rarer over all partitions is exported by each.
_GREATEST_SHARE = 2 / 3


def ranking_samples(totals: ClassTotals, classes: dict[Any, str]) -> Iterator[Sample]:
    """Of the decision's class or, without one, of each of two classes unless it is dominant."""
    if (positive := totals.decided_class(list(classes))) is not None:
        names = {None: class_names([*classes, positive])[positive]}
    else:
        actual = totals.actual
        # A model that was trained elsewhere knows its classes before any label has come.
        pair = list(classes) if len(classes) <= 2 else two_classes(actual)
        names = {c: classes[c] for c in pair if actual[c] <= _GREATEST_SHARE * actual.total()}
    for model, rankings in totals.rankings.items():
        for label in filter(names.__contains__, rankings):
            for name, value, labels in _samples(rankings[label]):
                yield name, value, {"model": model, "class": names[label], **labels}


def _samples(ranking: Ranking) -> Iterator[Sample]:
    for threshold, count in zip(
        _THRESHOLDS[:-1], _from_top(ranking.predicted.bands()[0]), strict=True
    ):
        yield "lifetime_predicted", count, {"threshold": threshold}
    yield "lifetime_flagged", ranking.predicted.flagged, {}
    yield "flag_rate", ranking.flag_rate, {}

    recent = ranking.recent
    events, positives, _ = recent.bands()
    # `previous` lets PromQL set each threshold beside the next, and so add up an area.
    places = zip(_THRESHOLDS, ["none", *_THRESHOLDS], strict=False)
    labels = [{"threshold": threshold, "previous": previous} for threshold, previous in places]
    for name, counts in (("recent_events", events), ("recent_positives", positives)):
        for count, place in zip([*_from_top(counts), 0], labels, strict=True):
            yield name, count, place
    yield "recent_flagged", recent.flagged, {}
    yield "recent_flagged_positives", recent.flagged_positives, {}
    yield "recent_expected_positives", recent.expected, {}
    if (early := ranking.early).events:
        yield "early_pr_auc", early.scores()["pr_auc"], {}
        yield "early_positives", early.positives, {}
        yield "early_flagged", early.flagged, {}
        yield "early_flagged_positives", early.flagged_positives, {}
        yield "early_flagged_expected", ranking.early_flagged.expected, {}
    for prefix, scores in (("", ranking.scored.scores()), ("recent_", recent.scores())):
        for name in ("pr_auc", "roc_auc"):
            yield prefix + name, scores[name], {}


def _from_top(counts: Ints) -> list[int]:
    return counts[::-1].cumsum()[::-1].tolist()
