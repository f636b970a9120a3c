"""A shard's gauges for the scores of classifiers."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamboost.scoring import ClassTotals, Counts, class_names
from streamboost.stream.http.rankings import RANKING_GAUGES, ranking_samples
from streamboost.stream.http.samples import Sample, model_labels, segment_labels

# Of each shard and model: the attribute of `Counts` and the help.
_COUNTS = {
    "lifetime_scored": ("events", "Predictions compared with their label, over all restarts."),
    "lifetime_correct": ("correct", "Of lifetime_scored, those that were right."),
    "lifetime_log_loss": ("log_loss_sum", "Sum of the log losses, in nats."),
    "lifetime_log_loss_events": ("log_loss_events", "Predictions in lifetime_log_loss."),
    "lifetime_drift_alarms": ("drift_alarms", "Changes that ADWIN has found in the error rate."),
    "window_scored": ("window_events", "Predictions in the window: the last `window` scored."),
    "window_correct": ("window_correct", "Of window_scored, those that were right."),
    "window_auc_wins": ("window_auc_wins", "Of window_auc_pairs, those in order; a tie is half."),
    "window_auc_pairs": ("window_auc_pairs", "Pairs of the two classes in the window, else 0."),
}
_FAIR_COUNTS = {
    "fair_scored": ("events", "Scored events that every model and baseline could answer."),
    "fair_correct": ("correct", "Of fair_scored, those whose class was given as the likeliest."),
    "fair_window_scored": ("window_events", "The last `window` of fair_scored."),
    "fair_window_correct": ("window_correct", "Of fair_window_scored, those that were right."),
}
_CLASS_COUNTS = {
    "lifetime_class_actual": ("actual", "Scored events that had this class."),
    "lifetime_class_predicted": ("predicted", "Scored events predicted to have this class."),
    "lifetime_class_hits": ("hits", "Scored events of this class that were predicted rightly."),
}
# Named as in `Counts.scores`. They are for a glance: ratios of shards do not add up.
_RATIOS = {
    "accuracy": "Prequential accuracy of one shard since its start.",
    "window_accuracy": "Accuracy of one shard in its window.",
    "kappa": "Cohen's kappa of one shard since its start.",
    "macro_f1": "Mean F1 of the classes of one shard since its start.",
    "log_loss": "Mean log loss of one shard since its start, in nats.",
    "window_roc_auc": "ROC AUC of one shard in its window, for two classes.",
}
_SEGMENT_GAUGES = {
    "segment_scored": "Predictions in one segment that have been compared with their label.",
    "segment_correct": "Of segment_scored, those that were right.",
    "segment_log_loss": "Sum of the log losses in a segment, in nats.",
    "segment_log_loss_events": "Predictions in segment_log_loss.",
    "segment_positives": "Of segment_scored, those that had the flagged or rarer class.",
    "segment_flagged": "Of segment_scored, those that were answered with that class.",
    "segment_flagged_positives": "Of segment_flagged, those that had the class.",
    "segment_pr_auc": "Average precision in a segment of one shard, since its start.",
}
CLASS_GAUGES = {
    **{name: text for name, (_, text) in (_COUNTS | _FAIR_COUNTS | _CLASS_COUNTS).items()},
    **_RATIOS,
    **RANKING_GAUGES,
    **_SEGMENT_GAUGES,
}


def class_samples(totals: ClassTotals, known: Sequence[Any]) -> Iterator[Sample]:
    """`known` are the classes that the shard has met, whether or not any was scored."""
    classes = class_names([*known, *totals.actual])
    for model, counts in totals.counts.items():
        labels = model_labels(totals, model)
        yield from _model_samples(counts, classes, labels)
        for name, (attribute, _) in _FAIR_COUNTS.items():
            yield name, getattr(totals.fair[model], attribute), labels
    yield from ranking_samples(totals, classes)
    positive = totals.class_of_interest()
    for segment, model, labels in segment_labels(totals):
        yield from _segment_samples(segment, model, positive, labels)


def _model_samples(
    counts: Counts, classes: dict[Any, str], labels: dict[str, str]
) -> Iterator[Sample]:
    for name, (attribute, _) in _COUNTS.items():
        yield name, getattr(counts, attribute), labels
    for name, (attribute, _) in _CLASS_COUNTS.items():
        for label, text in classes.items():
            yield name, getattr(counts, attribute)[label], {**labels, "class": text}
    scores = counts.scores()
    for name in _RATIOS:
        yield name, scores[name], labels


def _segment_samples(
    segment: ClassTotals, model: str, positive: Any, labels: dict[str, str]
) -> Iterator[Sample]:
    counts = segment.counts[model]
    yield "segment_scored", counts.events, labels
    yield "segment_correct", counts.correct, labels
    yield "segment_log_loss", counts.log_loss_sum, labels
    yield "segment_log_loss_events", counts.log_loss_events, labels
    if positive is not None:
        yield "segment_positives", counts.actual[positive], labels
        yield "segment_flagged", counts.predicted[positive], labels
        yield "segment_flagged_positives", counts.hits[positive], labels
        yield "segment_pr_auc", segment.ranking(model, positive).scored.scores()["pr_auc"], labels
