"""Writes the Grafana dashboards: `python -m dashboards.generate`."""

import json
from pathlib import Path

from dashboards.panels import Json, annotation, bars, dashboard, row, series, stat
from streamboost.scoring.strays import STRAY_EVENTS, STRAY_SHARE

FOLDER = Path(__file__).parent / "grafana" / "dashboards"
MODEL, CLASS, WORKER = "{{model}}", "{{class}}", "{{instance}}"
CHOSEN = 'model="$model"'
RANKED, MODEL_CLASS, ALL = "model, class", "{{model}}: {{class}}", 'threshold="0"'


def metric(name: str, match: str = "") -> str:
    return f'streamboost_{name}{{pipeline="$pipeline"{", " * bool(match)}{match}}}'


def total(name: str, by: str = "", match: str = "") -> str:
    """A gauge over all partitions. While one moves, two workers may report it: hence the max."""
    once = f"max by ({', '.join(filter(None, ('partition', by)))}) ({metric(name, match)})"
    return f"sum by ({by}) ({once})" if by else f"sum({once})"


def lifetime(name: str) -> str:
    """A count over all partitions, which does not fall while one of them has no worker."""
    last_known = f"last_over_time({metric(name)}[1d])"
    return f"sum(max by (partition) ({metric(name)}) or max by (partition) ({last_known}))"


def or_zero(query: str) -> str:
    """For what truly is 0 when no worker answers. A lag or a rate of errors is then unknown."""
    return f"{query} or vector(0)"


def ratio(part: str, whole: str, by: str = "model", match: str = "") -> str:
    return f"{total(part, by, match)} / ({total(whole, by, match)} > 0)"


def rate(name: str, by: str = "", match: str = "") -> str:
    each = f"rate({metric(name, match)}[$__rate_interval])"
    return f"sum by ({by}) ({each})" if by else f"sum({each})"


def percentiles(name: str) -> dict[str, str]:
    buckets = rate(f"{name}_bucket", "le")
    return {f"p{p}": f"histogram_quantile({p / 100}, {buckets})" for p in (50, 99)}


def growth(name: str, by: str, match: str = "") -> str:
    """What a gauge that counts has gained in ten minutes, over all partitions."""
    return f"sum by ({by}) (max by (partition, {by}) (delta({metric(name, match)}[10m])))"


def mean(name: str, by: str) -> str:
    return f"avg by ({by}) (max by (partition, {by}) ({metric(name)}))"


def operations() -> list[Json]:
    rollbacks = f"changes({metric('rollback_time_seconds')}[$__rate_interval])"
    return [
        annotation("Roll-backs", "red", f"max({rollbacks}) > 0"),
        annotation("Pauses", "yellow", f"max({metric('paused')}) > 0"),
    ]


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


def health() -> Json:
    cpu = rate("model_cpu_seconds_total", "model")
    shared_bytes = f"max by (model) ({metric('shared_model_bytes')})"
    watermark = f"max by (partition) ({metric('watermark_seconds')})"
    # The process's own metrics have no pipeline label.
    of_pipeline = f"and on (job, instance) {metric('ready')}"
    panels = [
        stat(
            "Workers ready", "In the group, and able to write.", or_zero(f"sum({metric('ready')})")
        ),
        stat(
            "Partitions held",
            "Less than the topic has means trouble.",
            or_zero(f"sum({metric('partitions')})"),
        ),
        stat(
            "Restarts",
            "Of all workers, in the last hour.",
            f"sum(changes({metric('start_time_seconds')}[1h]))",
            width=4,
        ),
        stat(
            "Events scored",
            "Labelled events over all restarts, with those that a pause kept from being learned.",
            lifetime("lifetime_events"),
            width=4,
        ),
        stat("Dead letters", "Over all restarts.", lifetime("lifetime_rejected"), width=4),
        series(
            "Events a second",
            "With late labels, an event is predicted first and learned when its label comes.",
            {name: or_zero(rate(f"events_{name}_total")) for name in ("predicted", "learned")},
        ),
        series(
            "Lag",
            "Records still to be read, of the partitions that have a worker.",
            {"{{topic}}": total("lag", "topic")},
        ),
        series(
            "Time from event to prediction",
            "From the record's timestamp, so a backlog shows here too.",
            percentiles("prediction_latency_seconds"),
            "s",
        ),
        row("Labels and dead letters"),
        series(
            "Waiting",
            "Events that wait for their label, and labels that overtook their event.",
            {name: total(f"waiting_{name}") for name in ("events", "labels")},
        ),
        series(
            "Late labels a second",
            "Orphans usually mean that the two topics spell their ids differently. "
            "Evicted events were pushed out by max_waiting, and defaulted ones got labels.default.",
            {
                "{{outcome}}": rate("labels_total", "outcome"),
                **{
                    f"event {name}": rate(f"events_{name}_total")
                    for name in ("expired", "evicted", "defaulted", "repeated", "stale", "unknown")
                },
            },
        ),
        series(
            "Dead letters a second",
            "The dead-letter topic has each record, with the reason.",
            {"{{reason}}": rate("events_rejected_total", "reason")},
        ),
        series(
            "Delays of labels",
            "The age by which each share of the labels has come, allowing for those still to come.",
            {"{{class}}: {{share}}": mean("label_delay_seconds", "class, share")},
            "s",
            width=16,
        ),
        series(
            "Labels have stopped",
            "1 while labels that were due fail to come. Silence is then not taken for a label.",
            {"stopped": f"max({metric('labels_stopped')})"},
        ),
        row("Event time"),
        series(
            "Watermark's age",
            "How far each partition's event time is behind the clock.",
            {"partition {{partition}}": f"time() - {watermark}"},
            "s",
        ),
        series(
            "Odd timestamps a second",
            "Records whose time is unusable, or over a minute out of order.",
            {"odd": rate("odd_timestamps_total")},
        ),
        series(
            "Events dropped from windows a second",
            "Per-key windows are at their bound, so their features count too few events.",
            {"dropped": rate("window_events_dropped_total")},
        ),
        row("The shared model, pauses and roll-backs"),
        series(
            "How far the shared model is behind",
            'With learning = "shared": the age of the last example learned, while others wait.',
            {WORKER: metric("shared_lag_seconds")},
            "s",
        ),
        series(
            "Examples not yet learned",
            "Those that a worker has written to the examples topic, and not yet read back.",
            {WORKER: metric("shared_lag_examples")},
        ),
        series(
            "Pauses and roll-backs",
            "Each is 1 while it holds. Both are marked on all charts too.",
            {
                "paused": f"max({metric('paused')})",
                "just rolled back": f"time() - max({metric('rollback_time_seconds')}) < bool 300",
            },
        ),
        row("Answers over HTTP"),
        series(
            "Requests a second",
            "Requests to /predict, their events, and requests passed on to another worker.",
            {name: rate(f"http_{name}_total") for name in ("requests", "events", "forwarded")},
        ),
        series(
            "Errors a second",
            "4xx is the caller's fault, or too many requests at once. 503 is a worker not ready.",
            {"{{status}}": rate("http_requests_total", "status", 'status!="200"')},
        ),
        series(
            "Time to answer",
            "Inside the worker.",
            percentiles("http_request_seconds"),
            "s",
        ),
        row("State and resources"),
        series(
            "Snapshot age",
            "The age of the oldest work that no snapshot holds, which a crash would replay.",
            {"partition {{partition}}": f"max by (partition) ({metric('snapshot_age_seconds')})"},
            "s",
        ),
        series(
            "Failures a second",
            "The worker retries both, and loses nothing.",
            {name: rate(f"{name}_failures_total") for name in ("snapshot", "output")},
        ),
        series(
            "Model size",
            "Over all partitions, or of the one copy that they share.",
            {MODEL: f"{total('model_bytes', 'model')} or {shared_bytes}"},
            "bytes",
        ),
        series("CPU in each model", "100% is one core.", {MODEL: cpu}, "percentunit", width=12),
        series(
            "Worker memory",
            "Resident memory. Workers report it on Linux only.",
            {WORKER: f"process_resident_memory_bytes {of_pipeline}"},
            "bytes",
            width=12,
        ),
        row("Gossip, if this pipeline is a gossip site"),
        series(
            "Models a second",
            "Models that this site exchanges with the others.",
            {
                "sent": rate("gossip_models_sent_total"),
                "received": rate("gossip_models_received_total"),
                "dropped: {{reason}}": rate("gossip_dropped_total", "reason"),
            },
        ),
        series("Traffic", "Bytes sent.", {"sent": rate("gossip_sent_bytes_total")}, "Bps"),
        series(
            "Accuracy of the model in use",
            "The running prequential accuracy of the model that the site predicts with.",
            {"accuracy": f"max({metric('gossip_best_score')})"},
            "percentunit",
        ),
        *(
            stat(title, text, f"max({metric(f'gossip_{name}')})", width=8)
            for name, title, text in (
                ("peers", "Peers", "Sites heard from lately."),
                ("reservoir_events", "Events in the reservoir", "What visiting models learn from."),
                ("best_examples", "Examples of the model in use", "Learned at all sites."),
            )
        ),
    ]
    return dashboard("streamboost-health", "Pipeline health", panels, operations())


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{d['uid']}.json": json.dumps(d, indent=2) + "\n" for d in (quality(), health())
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
