"""Writes the Grafana dashboards: `python -m dashboards.generate`."""

import json
from pathlib import Path

from dashboards.panels import Json, bars, dashboard, row, series, stat

FOLDER = Path(__file__).parent / "grafana" / "dashboards"
MODEL, CLASS = "{{model}}", "{{class}}"
CHOSEN = 'model="$model"'


def metric(name: str, match: str = "") -> str:
    return f'streamboost_{name}{{pipeline="$pipeline"{", " * bool(match)}{match}}}'


def total(name: str, by: str = "", match: str = "") -> str:
    """A gauge over all partitions. While one moves, two workers may report it: hence the max."""
    once = f"max by ({', '.join(filter(None, ('partition', by)))}) ({metric(name, match)})"
    return f"sum by ({by}) ({once})" if by else f"sum({once})"


def ratio(part: str, whole: str, by: str = "model", match: str = "") -> str:
    return f"{total(part, by, match)} / ({total(whole, by, match)} > 0)"


def rate(name: str, by: str = "") -> str:
    each = f"rate({metric(name)}[$__rate_interval])"
    return f"sum by ({by}) ({each})" if by else f"sum({each})"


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
        ratio("window_correct", "window_scored", match=match)
        for match in ("", 'kind="model"', 'kind="baseline"')
    )
    of_class = total("lifetime_class_actual", "class", CHOSEN)
    panels = [
        series(
            "Recent accuracy: models against baselines",
            "Accuracy in each partition's window. A model must beat both dashed baselines.",
            {MODEL: recent},
            "percentunit",
            width=16,
        ),
        bars("Accuracy", "Since the start, as `streamboost inspect` has it.", {MODEL: accuracy}),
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
        row("Since the start"),
        series(
            "Cohen's kappa",
            "Accuracy above chance: 0 is guessing by the class shares, 1 is perfect.",
            {MODEL: f"({accuracy} - {chance}) / (1 - {chance} > 0)"},
        ),
        series(
            "Macro F1",
            "The mean F1 of the classes, so that a rare class counts as much as a common one.",
            {MODEL: f"avg by (model) (2 * {hits} / ({actual} + {predicted} > 0))"},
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
    return dashboard("streamboost-quality", "Model quality", panels, model=models)


def health() -> Json:
    latency = rate("prediction_latency_seconds_bucket", "le")
    cpu = rate("model_cpu_seconds_total", "model")
    # The process's own metrics have no pipeline label.
    of_pipeline = f"and on (job, instance) {metric('ready')}"
    panels = [
        stat("Workers ready", "In the group, and able to write.", f"sum({metric('ready')})"),
        stat(
            "Partitions held",
            "Less than the topic has means trouble.",
            f"sum({metric('partitions')})",
        ),
        stat("Events learned", "Over all restarts.", total("lifetime_events")),
        stat("Dead letters", "Over all restarts.", total("lifetime_rejected")),
        series(
            "Events a second",
            "With late labels, an event is predicted first and learned when its label comes.",
            {name: rate(f"events_{name}_total") for name in ("predicted", "learned")},
        ),
        series("Lag", "Records still to be read.", {"{{topic}}": total("lag", "topic")}),
        series(
            "Time from event to prediction",
            "From the record's timestamp, so a backlog shows here too.",
            {f"p{p}": f"histogram_quantile({p / 100}, {latency})" for p in (50, 99)},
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
            "Orphans usually mean that the two topics' producers partition keys differently.",
            {
                "{{outcome}}": rate("labels_total", "outcome"),
                "event expired": rate("events_expired_total"),
            },
        ),
        series(
            "Dead letters a second",
            "The dead-letter topic has each record, with the reason.",
            {"{{reason}}": rate("events_rejected_total", "reason")},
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
            "Model size", "Over all partitions.", {MODEL: total("model_bytes", "model")}, "bytes"
        ),
        series("CPU in each model", "100% is one core.", {MODEL: cpu}, "percentunit", width=12),
        series(
            "Worker memory",
            "Resident memory. Workers report it on Linux only.",
            {"{{instance}}": f"process_resident_memory_bytes {of_pipeline}"},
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
    return dashboard("streamboost-health", "Pipeline health", panels)


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{d['uid']}.json": json.dumps(d, indent=2) + "\n" for d in (quality(), health())
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
