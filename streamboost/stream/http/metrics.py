"""A worker's Prometheus metrics.

Counters start at zero in each process and have no partition label: they are for `rate()`. What
survives restarts is a gauge for each shard, with its number as `partition`. It is read from the
state at the time of the scrape, so it disappears with the shard. Take `max by (partition)` of those
before adding them up.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamboost.pipeline.events import REASONS
from streamboost.pipeline.join import LABEL_OUTCOMES
from streamboost.scoring import AmountTotals
from streamboost.stream.http.amount_scores import AMOUNT_GAUGES, amount_samples
from streamboost.stream.http.class_scores import CLASS_GAUGES, class_samples
from streamboost.stream.http.samples import Sample

_PREFIX = "streamboost_"
_ELSEWHERE = (
    "elsewhere"  # every shard reads every label, and cannot know that another has its event
)
_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)

_COUNTERS = {
    "events_learned": ((), "Labelled events that the models have learned."),
    "events_predicted": ((), "Events predicted, with or without a label."),
    "events_rejected": (("reason",), "Records of either topic that became dead letters."),
    "events_expired": ((), "Events that waited for a label past max_waiting or max_wait_seconds."),
    "events_repeated": ((), "Events that were sent again. They are predicted, but not learned."),
    "events_stale": ((), "Events older than their wait. They are predicted, but not learned."),
    "events_evicted": ((), "Of events_expired, those that max_waiting pushed out."),
    "events_defaulted": ((), "Events that were given labels.default, since no label came."),
    "events_unknown": ((), "Events that left with no known outcome: neither learned nor scored."),
    "odd_timestamps": ((), "Records whose time is unusable, or over a minute out of order."),
    "window_events_dropped": ((), "Events that max_events pushed out of a per-key window early."),
    "labels": (
        ("outcome",),
        "Records of the labels topic: matched with their event, corrected, duplicate, late (the "
        "event had expired), orphan (it never came) or, with several shards, elsewhere (not to "
        "this one).",
    ),
    "offsets_skipped": ((), "Offsets that retention deleted before the worker read them."),
    "scored": (("model", "kind"), "Predictions that have been compared with their label."),
    "correct": (
        ("model", "kind"),
        "Predictions that were right, or whose interval held the amount.",
    ),
    "model_cpu_seconds": (("model",), "CPU time that a model took to predict and learn."),
    "snapshots": ((), "Snapshots written."),
    "snapshot_failures": ((), "Failed attempts to write or read a snapshot."),
    "output_failures": ((), "Failed attempts to write predictions or dead letters."),
    "outputs_dropped": (
        (),
        "Output records too large for their topic even when cut down.",
    ),
}

_GAUGES = {
    **CLASS_GAUGES,
    **AMOUNT_GAUGES,
    "score_drift": "Population stability index of the champion's scores against earlier days.",
    "feature_drift": "Population stability index of a feature against earlier days.",
    "ready": "1 while the worker is in its group and can read, write and snapshot; else 0.",
    "start_time_seconds": "When this worker's counters started from zero, in Unix seconds.",
    "partitions": "Partitions of the events that this worker holds.",
    "shards": "Shards that this worker holds; 0 while it stands by.",
    "lifetime_events": "Labelled events scored over all restarts, whether learned or not.",
    "lifetime_rejected": "Dead letters of a shard, over all restarts.",
    "offset": "The next offset that will be taken from a partition.",
    "lag": "Offsets between that one and the end of the partition's committed records.",
    "waiting_events": "Events that wait for their label.",
    "waiting_labels": "Labels that wait for their event. They become orphans if it does not come.",
    "label_delay_seconds": "The age by which this share of a class's labels has come.",
    "labels_stopped": "1 while labels that were due fail to come for longer than usual; else 0.",
    "history_skipped": "Records that were skipped, since the files of `bootstrap` had them.",
    "table_keys": "Keys that a table holds, those lately deleted included.",
    "paused": "1 while `streamboost pause` keeps the models from learning; else 0.",
    "rollback_time_seconds": "When the models were last rolled back, in Unix seconds; else 0.",
    "watermark_seconds": "The event time, in Unix seconds, by which waiting events expire.",
    "decision_threshold": "The probability, or the expected loss, from which a model flags.",
    "model_bytes": "Size of a model in its shard's last snapshot.",
    "snapshot_age_seconds": "Age of the oldest work that no snapshot holds; 0 if there is none.",
}


class Measured(Protocol):
    """A shard in a worker's hands, as the gauges read it."""

    @property
    def shard(self) -> Any: ...

    @property
    def model_bytes(self) -> Mapping[str, int]: ...

    @property
    def unsaved_since(self) -> float | None: ...


class Metrics(Collector):
    """The counters, and gauges of the shards that `visit` lends and keeps from changing."""

    def __init__(
        self,
        pipeline: str,
        models: tuple[str, ...],
        baselines: tuple[str, ...],
        visit: Callable[[], AbstractContextManager[Mapping[int, Measured]]],
        ready: Callable[[], bool],
    ) -> None:
        self.registry = CollectorRegistry()
        self._pipeline, self._visit, self._ready = pipeline, visit, ready
        self._model_kinds = dict.fromkeys(models, "model") | dict.fromkeys(baselines, "baseline")
        self._counters = {
            name: Counter(_PREFIX + name, text, ("pipeline", *labels), registry=None)
            for name, (labels, text) in _COUNTERS.items()
        }
        self._latencies = np.zeros(len(_LATENCY_BUCKETS) + 1, np.int64)
        self._latency_sum = 0.0
        self._start_time = time.time()  # `process_start_time_seconds` exists on Linux only
        # Every series exists from the start, or `increase()` would miss its first step.
        for name in (name for name, (labels, _) in _COUNTERS.items() if not labels):
            self.count(name, 0)
        for outcome in (*LABEL_OUTCOMES, _ELSEWHERE):
            self.count("labels", 0, outcome)
        for reason in REASONS:
            self.count("events_rejected", 0, reason)
        for model, kind in self._model_kinds.items():
            self.count("scored", 0, model, kind)
            self.count("correct", 0, model, kind)
        for model in models:
            self.count("model_cpu_seconds", 0, model)
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def count(self, name: str, amount: float = 1, *labels: str) -> None:
        self._counters[name].labels(self._pipeline, *labels).inc(amount)

    def record(self, outcome: Any, shards: int = 1) -> None:
        """Count what one call of a shard's `advance` has returned."""
        self.count("events_learned", outcome.learned)
        self.count("events_predicted", len(outcome.event_times))
        self.count("odd_timestamps", outcome.odd_times)
        self.count("window_events_dropped", outcome.window_drops)
        for reason, amount in outcome.rejected.items():
            self.count("events_rejected", amount, reason)
        for name, amount in outcome.waiting.items():
            if name in LABEL_OUTCOMES:
                self.count(
                    "labels", amount, _ELSEWHERE if name == "orphan" and shards > 1 else name
                )
            else:
                self.count(f"events_{name}", amount)
        for model, (scored, correct) in outcome.scored.items():
            self.count("scored", scored, model, self._model_kinds[model])
            self.count("correct", correct, model, self._model_kinds[model])
        for model, seconds in outcome.seconds.items():
            self.count("model_cpu_seconds", seconds, model)
        ages = (time.time() - np.array(outcome.event_times, float) / 1000).clip(min=0)
        buckets = np.searchsorted(_LATENCY_BUCKETS, ages)
        self._latencies += np.bincount(buckets, minlength=len(self._latencies))
        self._latency_sum += ages.sum()

    def _counted(self) -> Iterator[Metric]:
        for counter in self._counters.values():
            for family in counter.collect():
                family.samples = [s for s in family.samples if s.name.endswith("_total")]
                yield family
        latency = HistogramMetricFamily(
            _PREFIX + "prediction_latency_seconds",
            "From an event's record timestamp until it is predicted, so a backlog shows here too.",
            labels=["pipeline"],
        )
        bounds = [*(str(float(bound)) for bound in _LATENCY_BUCKETS), "+Inf"]
        buckets = list(zip(bounds, self._latencies.cumsum().tolist(), strict=True))
        latency.add_metric([self._pipeline], buckets, self._latency_sum)
        yield latency

    def collect(self) -> Iterator[Metric]:
        samples: defaultdict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
        with self._visit() as shards:  # so that counters and gauges stand at the same batch
            counted = list(self._counted())
            samples.update(_reading_samples([owned.shard for owned in shards.values()]))
            for number, owned in shards.items():
                for name, value, labels in _shard_samples(owned):
                    if value is not None:
                        samples[name].append(({"partition": str(number), **labels}, value))
        yield from counted
        samples["ready"].append(({}, self._ready()))
        samples["start_time_seconds"].append(({}, self._start_time))
        for name, found in samples.items():
            gauge = GaugeMetricFamily(_PREFIX + name, _GAUGES[name])
            for labels, value in found:
                gauge.add_sample(gauge.name, {"pipeline": self._pipeline, **labels}, float(value))
            yield gauge


def _reading_samples(shards: list[Any]) -> dict[str, list[tuple[dict[str, str], float]]]:
    """Of a partition that several shards read, the figures are those of the slowest."""
    sources = sorted(
        (s for shard in shards for s in shard.inputs.values()), key=lambda s: -s.offset
    )
    slowest = {(source.topic, source.partition): source for source in sources}
    labelled = [({"topic": topic, "partition": str(p)}, s) for (topic, p), s in slowest.items()]
    return {
        "offset": [(labels, source.offset) for labels, source in labelled],
        "lag": [(labels, source.lag) for labels, source in labelled],
        "shards": [({}, len(shards))],
        "partitions": [({}, sum(len(shard.inputs.events) for shard in shards))],
    }


def _shard_samples(owned: Measured) -> Iterator[Sample]:
    shard, since = owned.shard, owned.unsaved_since
    totals = shard.totals()
    yield "lifetime_events", totals.events, {}
    yield "lifetime_rejected", totals.rejected, {}
    yield "snapshot_age_seconds", 0 if since is None else time.monotonic() - since, {}
    yield from shard.gauges()
    for model in shard.models:
        yield "model_bytes", owned.model_bytes.get(model), {"model": model}
    if isinstance(totals, AmountTotals):
        yield from amount_samples(totals)
    else:
        yield from class_samples(totals, shard.board.classes)
