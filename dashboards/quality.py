"""The dashboard of a pipeline that predicts classes."""

from dashboards.panels import Json, bars, dashboard, row, series
from dashboards.queries import (
    BY_SEGMENT,
    CHOSEN,
    CLASS,
    MODEL,
    SEGMENT,
    growth,
    mean,
    metric,
    operations,
    ratio,
    total,
)
from streamboost.scoring.strays import STRAY_EVENTS, STRAY_SHARE

RANKED, MODEL_CLASS, ALL = "model, class", "{{model}}: {{class}}", 'threshold="0"'


def areas() -> tuple[str, str]:
    """PR AUC and ROC AUC of all partitions, with each band's events taken at its middle."""

    def counts(name: str) -> tuple[str, str, str]:
        """Those from each threshold up, those from the next one up, and all."""
        shifted = f'label_replace({metric(name)}, "threshold", "$1", "previous", "(.+)")'
        by = f"{RANKED}, threshold"
        return (
            total(name, by),
            f"sum by ({by}) (max by (partition, {by}) ({shifted}))",
            total(name, RANKED, ALL),
        )

    events, next_events, all_events = counts("recent_events")
    true, next_true, positives = counts("recent_positives")
    precision = f"({true} + {next_true} + 1) / ({events} + {next_events} + 1)"
    false_in_band = f"({events} - {next_events} - {true} + {next_true})"
    pairs = f"{positives} * ({all_events} - {positives})"
    return (
        f"sum by ({RANKED}) (({true} - {next_true}) * {precision}) / ({positives} > 0)",
        f"sum by ({RANKED}) ({false_in_band} * ({true} + {next_true}) / 2) / ({pairs} > 0)",
    )


def rare_class() -> list[Json]:
    pr_auc, roc_auc = areas()
    positives = f"({total('recent_positives', RANKED, ALL)} > 0)"
    found = total("recent_flagged_positives", RANKED)
    predicted = f"({growth('lifetime_predicted', RANKED, ALL)} > 0)"
    shown = f'{CHOSEN}, threshold=~"0.001|0.01|0.05|0.2|0.5|0.9"'
    above = growth("lifetime_predicted", f"{RANKED}, threshold", shown)
    recent = "Each partition's recent events hold at least 200 of the class, once it has had them."
    return [
        row("A rare or flagged class"),
        series(
            "Recent PR AUC",
            "Average precision, from wide bands, so up to a few hundredths low. Guessing scores "
            f"the class's share. {recent}",
            {MODEL_CLASS: pr_auc},
        ),
        series(
            "Recent ROC AUC of the class",
            f"From wide bands, with pairs compared across partitions. {recent}",
            {MODEL_CLASS: roc_auc},
        ),
        series(
            "Recent precision and recall",
            f"At the pipeline's decision, or else of the likeliest class. {recent}",
            {
                f"{MODEL_CLASS} precision": f"{found} / ({total('recent_flagged', RANKED)} > 0)",
                f"{MODEL_CLASS} recall": f"{found} / {positives}",
            },
            "percentunit",
        ),
        series(
            "Recent calibration",
            "The positives that the probabilities foretold, over those that came. 1 is right.",
            {MODEL_CLASS: f"{total('recent_expected_positives', RANKED)} / {positives}"},
        ),
        series(
            "Flag rate",
            "The share of the last ten minutes' events that were flagged. It needs no labels.",
            {MODEL_CLASS: f"{growth('lifetime_flagged', RANKED)} / {predicted}"},
            "percentunit",
        ),
        series(
            "Decision threshold",
            "The probability from which an event is flagged, as a mean of the partitions.",
            {MODEL: mean("decision_threshold", "model")},
        ),
        series(
            "Distribution of scores, for $model",
            "The share of the last ten minutes' events that were given each probability or more.",
            {"{{class}} ≥ {{threshold}}": f"{above} / on ({RANKED}) group_left () {predicted}"},
            "percentunit",
            width=12,
        ),
        series(
            "Drift of scores and features",
            "The population stability index of the latest hours against the same hours of earlier "
            "days. Over 0.25 is a large change. It needs two days of events.",
            {
                "scores of {{model}}": mean("score_drift", "model"),
                "{{feature}}": mean("feature_drift", "feature"),
            },
            width=12,
        ),
    ]


def early_estimate() -> list[Json]:
    found, allows = total("early_flagged_positives", RANKED), "It allows for labels still to come."
    return [
        row("Early estimate, from events that still wait"),
        series(
            "Early PR AUC",
            f"On the same recent events for every model, as a mean of the shards. {allows}",
            {MODEL_CLASS: mean("early_pr_auc", RANKED)},
            width=12,
        ),
        series(
            "Early precision and recall",
            f"At the pipeline's decision, or else of the likeliest class. {allows}",
            {
                f"{MODEL_CLASS} precision": f"{found} / ({total('early_flagged', RANKED)} > 0)",
                f"{MODEL_CLASS} recall": f"{found} / ({total('early_positives', RANKED)} > 0)",
            },
            "percentunit",
            width=12,
        ),
    ]


def segments() -> list[Json]:
    def share(part: str, whole: str) -> dict[str, str]:
        return {SEGMENT: ratio(f"segment_{part}", f"segment_{whole}", BY_SEGMENT, CHOSEN)}

    since = "Since the start, for the fields in scores.segments."
    pr_auc = f"max by (partition, {BY_SEGMENT}) ({metric('segment_pr_auc', CHOSEN)})"
    return [
        row("Segments, for $model"),
        bars("Accuracy by segment", since, share("correct", "scored")),
        series("Log loss by segment", f"In nats. {since}", share("log_loss", "log_loss_events")),
        series(
            "PR AUC by segment",
            f"Of the flagged or rarer class, as a mean of the shards. {since}",
            {SEGMENT: f"avg by ({BY_SEGMENT}) ({pr_auc})"},
        ),
        bars("Precision by segment", since, share("flagged_positives", "flagged")),
        bars("Recall by segment", since, share("flagged_positives", "positives")),
        bars("Flag rate by segment", f"Of scored events. {since}", share("flagged", "scored")),
    ]


def real_classes() -> str:
    """Each model's classes but the strays, as `scoring.strays.stray_classes` tells them."""
    actual = total("lifetime_class_actual", RANKED)
    share = f"{actual} / on (model) group_left () {total('lifetime_scored', 'model')}"
    return (
        f"topk by (model) (2, {actual}) or {actual} >= {STRAY_EVENTS} "
        f"or {share} >= {STRAY_SHARE} or {actual} == 0"
    )


def quality() -> Json:
    actual, predicted, hits = (
        total(f"lifetime_class_{name}", "model, class") for name in ("actual", "predicted", "hits")
    )
    accuracy, scored = (
        ratio("lifetime_correct", "lifetime_scored"),
        total("lifetime_scored", "model"),
    )
    chance = f"sum by (model) ({actual} * {predicted}) / {scored} ^ 2"
    recent, recent_models, recent_baselines = (
        ratio("fair_window_correct", "fair_window_scored", match=match)
        for match in ("", 'kind="model"', 'kind="baseline"')
    )
    f1 = f"2 * {hits} / ({actual} + {predicted} > 0)"
    of_class = total("lifetime_class_actual", "class", CHOSEN)
    panels = [
        series(
            "Recent accuracy: models against baselines",
            "On the latest events that all could answer, by the likeliest class. A model must beat "
            "both dashed baselines, unless a class is rare: then see the next row.",
            {MODEL: recent},
            "percentunit",
            width=16,
        ),
        bars(
            "Accuracy",
            "On all the events that every model and baseline could answer, by the likeliest class.",
            {MODEL: ratio("fair_correct", "fair_scored")},
        ),
        series(
            "Lead over the better baseline",
            "Recent accuracy, less that of the better baseline.",
            {MODEL: f"{recent_models} - scalar(max({recent_baselines}))"},
            "percentunit",
        ),
        series(
            "Recent ROC AUC",
            "For two classes only. Pairs of events are compared within each partition's window.",
            {MODEL: ratio("window_auc_wins", "window_auc_pairs")},
        ),
        series(
            "Drift alarms",
            "Changes that ADWIN has found in a model's error rate, for better or worse.",
            {MODEL: total("lifetime_drift_alarms", "model", 'kind="model"')},
        ),
        *rare_class(),
        *early_estimate(),
        row("Since the start"),
        series(
            "Cohen's kappa",
            "Accuracy above chance: 0 is guessing by the class shares, 1 is perfect.",
            {MODEL: f"({accuracy} - {chance}) / (1 - {chance} > 0)"},
        ),
        series(
            "Macro F1",
            "The mean F1 of the classes, so that a rare class counts as much as a common one. "
            "Stray labels are left out.",
            {MODEL: f"avg by (model) ({f1} and ({real_classes()}))"},
        ),
        series(
            "Log loss",
            "In nats. Lower is better.",
            {MODEL: ratio("lifetime_log_loss", "lifetime_log_loss_events")},
        ),
        *segments(),
        row("Classes, for $model"),
        bars(
            "Recall",
            "Of each class's events, the share that the model predicted rightly.",
            {CLASS: ratio("lifetime_class_hits", "lifetime_class_actual", "class", CHOSEN)},
            width=12,
        ),
        bars(
            "Share of events",
            "How common each class is.",
            {CLASS: f"{of_class} / scalar(sum({of_class}) > 0)"},
            width=12,
        ),
    ]
    models = metric("lifetime_scored", 'kind="model"')
    return dashboard("streamboost-quality", "Model quality", panels, operations(), model=models)
