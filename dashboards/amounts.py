"""The dashboard of a pipeline that predicts amounts."""

from dashboards.panels import Json, bars, dashboard, row, series
from dashboards.queries import BY_SEGMENT, CHOSEN, MODEL, SEGMENT, mean, metric, operations, ratio

MODELS = 'kind="model"'


def scores(span: str, by: str = "model", match: str = "") -> dict[str, str]:
    """Each score over all shards, from the sums with this prefix."""

    def average(name: str, count: str) -> str:
        return ratio(f"{span}_{name}", f"{span}_{count}", by, match)

    return {
        "rmse": f"sqrt({average('squared_error', 'answers')})",
        "mae": average("absolute_error", "answers"),
        "bias": average("error", "answers"),
        "pinball": average("pinball", "pinball_events"),
        "coverage": average("covered", "intervals"),
        "width": average("width", "intervals"),
    }


def amounts() -> Json:
    fair, recent, ever = scores("fair_window"), scores("window", match=MODELS), scores("lifetime")
    segment, target = scores("segment", BY_SEGMENT, CHOSEN), f"max({metric('target_coverage')})"
    compared = "On the latest events that all could answer. Lower is better."
    since = "Since the start, for the fields in scores.segments."
    panels = [
        series(
            "Recent RMSE: models against baselines",
            f"{compared} A model must beat both dashed baselines.",
            {MODEL: fair["rmse"]},
            width=12,
        ),
        series(
            "Recent coverage against its target",
            "The share of labels between the lowest quantile and the highest. Where many labels "
            "are exactly 0, it may be above the target.",
            {MODEL: recent["coverage"], "target": target},
            "percentunit",
            width=12,
        ),
        series("Recent MAE", compared, {MODEL: fair["mae"]}),
        series(
            "Recent pinball loss",
            f"{compared} An answer without quantiles counts as its value for each.",
            {MODEL: fair["pinball"]},
        ),
        series(
            "Recent bias", "The mean of the answers less their labels.", {MODEL: recent["bias"]}
        ),
        series(
            "Recent width of the intervals",
            "At the same coverage, narrower is better.",
            {MODEL: recent["width"]},
            width=12,
        ),
        series(
            "Drift of answers and features",
            "The population stability index of the latest hours against the same hours of earlier "
            "days. Over 0.25 is a large change. It needs three days of events.",
            {
                "answers of {{model}}": mean("score_drift", "model"),
                "{{feature}}": mean("feature_drift", "feature"),
            },
            width=12,
        ),
        row("Errors since the start"),
        series("RMSE", "Root mean squared error.", {MODEL: ever["rmse"]}, width=6),
        series("MAE", "Mean absolute error.", {MODEL: ever["mae"]}, width=6),
        series("Pinball loss", "The mean over the levels.", {MODEL: ever["pinball"]}, width=6),
        bars(
            "Coverage",
            "Labels within their intervals.",
            {MODEL: ever["coverage"], "target": target},
            width=6,
        ),
        row("Errors by segment, for $model"),
        series("RMSE by segment", since, {SEGMENT: segment["rmse"]}),
        series("Bias by segment", since, {SEGMENT: segment["bias"]}),
        bars("Coverage by segment", since, {SEGMENT: segment["coverage"]}),
    ]
    choices = {
        "pipeline": "streamboost_lifetime_answers",
        "model": metric("lifetime_answers", MODELS),
    }
    return dashboard("streamboost-amounts", "Amounts", panels, operations(), **choices)
