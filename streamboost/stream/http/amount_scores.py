"""A shard's gauges for the scores of regressors."""

from collections.abc import Iterator

from streamboost.scoring import AmountTotals
from streamboost.scoring.amount_counts import ErrorSums
from streamboost.stream.http.samples import Sample, model_labels, segment_labels

# By their names in `ErrorSums`. They add up over shards.
_SUMS = {
    "events": ("answers", "Answers that have been compared with their label"),
    "error": ("error", "Sum of the answers less their labels"),
    "absolute_error": ("absolute_error", "Sum of the absolute errors"),
    "squared_error": ("squared_error", "Sum of the squared errors"),
    "pinball": ("pinball", "Sum of the pinball losses, each a mean over the levels"),
    "pinball_events": ("pinball_events", "Answers that have a pinball loss"),
    "intervals": ("intervals", "Answers with an interval, from the lowest quantile to the highest"),
    "covered": ("covered", "Intervals that held their label"),
    "width": ("width", "Sum of the intervals' widths"),
}
_SPANS = {
    "lifetime": "over all restarts",
    "window": "of the last `window` answers",
    "fair_window": "of the last `window` events that every model and baseline could answer",
    "segment": "in one segment",
}
# Named as in `ErrorSums.scores`. They are for a glance: ratios of shards do not add up.
_RATIOS = {
    "rmse": "Root mean squared error of one shard since its start.",
    "mae": "Mean absolute error of one shard since its start.",
    "pinball": "Mean pinball loss of one shard since its start.",
    "coverage": "The share of one shard's labels that lay within their intervals.",
}
AMOUNT_GAUGES = {
    **{
        f"{span}_{name}": f"{text}, {when}."
        for span, when in _SPANS.items()
        for name, text in _SUMS.values()
    },
    **_RATIOS,
    "target_coverage": "The highest level of the quantiles, less the lowest.",
}


def amount_samples(totals: AmountTotals) -> Iterator[Sample]:
    yield "target_coverage", totals.target_coverage, {}
    for model, counts in totals.counts.items():
        labels, scores = model_labels(totals, model), counts.total.scores()
        yield from _sum_samples("lifetime", counts.total, labels)
        yield from _sum_samples("window", counts.window, labels)
        yield from _sum_samples("fair_window", totals.fair[model].window, labels)
        yield from ((name, scores[name], labels) for name in _RATIOS)
    for segment, model, labels in segment_labels(totals):
        yield from _sum_samples("segment", segment.counts[model].total, labels)


def _sum_samples(span: str, sums: ErrorSums, labels: dict[str, str]) -> Iterator[Sample]:
    for field, (name, _) in _SUMS.items():
        yield f"{span}_{name}", getattr(sums, field), labels
