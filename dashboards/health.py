"""The dashboard of a pipeline's workers."""

from dashboards.panels import Json, dashboard, row, series, stat
from dashboards.queries import (
    MODEL,
    WORKER,
    lifetime,
    mean,
    metric,
    operations,
    or_zero,
    percentiles,
    rate,
    total,
)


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
