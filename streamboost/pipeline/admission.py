"""Decides which decoded records go on, and writes a dead letter for each of the others."""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from streamboost.core.jit import Flags
from streamboost.pipeline.events import BadLabelError, EventBatch
from streamboost.pipeline.inputs import Taken
from streamboost.pipeline.label_gates import LabelGate
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.settings import Labels


class Admitted(NamedTuple):
    events: EventBatch
    labels: EventBatch
    label_times: list[float]
    is_label: Flags  # for each in turn
    settled: Flags


class Admission:
    """An event whose label is bad goes on without it, and gets a dead letter too."""

    def __init__(
        self,
        gate: LabelGate,
        topics: tuple[str, ...],
        reports: Callable[[int], bool],
        labels: Labels | None,
    ) -> None:
        """Every shard reads every label, so `reports` says of which partitions' faults it tells."""
        self.gate = gate
        self._topics, self._reports = topics, reports
        self._is_unknown = labels.is_unknown if labels else lambda label: False

    def admit(self, taken: Taken, has_event: Callable[[int], bool], outcome: Outcome) -> Admitted:
        """`has_event` says whether an event with some key has come in an earlier batch."""
        events, labels = batches = taken.events, taken.labels
        is_label = np.array(taken.order, bool) if taken.order else np.zeros(events.size, bool)
        settled = np.arange(len(is_label)) < taken.settled
        rejected = any(events.rejections) or any(labels.rejections)
        if not rejected and self.gate.pass_all(events.labels, labels.labels):
            return Admitted(events, labels, taken.label_times, is_label, settled)

        passed, keys = np.ones(len(is_label), bool), set[int]()
        next_row = itertools.count(), itertools.count()
        for position, side in enumerate(is_label.tolist()):
            batch, row = batches[side], next(next_row[side])
            error, label, key = batch.rejections[row], batch.labels[row], batch.join_keys[row]
            reported = error is None or not side or self._reports(batch.partitions[row])
            if error is None and label is not None and not self._is_unknown(label):
                try:
                    batch.labels[row] = self.gate.admit(
                        label, not side or key in keys or has_event(key)
                    )
                except BadLabelError as refusal:
                    error = refusal.with_traceback(None)
            if error and reported:
                outcome.reject(self._topics[side], batch, row, error)
            if error:
                batch.labels[row] = None
                passed[position] = not side and isinstance(error, BadLabelError)
            if passed[position] and not side:
                keys.add(key)
        event_rows, label_rows = (np.flatnonzero(passed[s]).tolist() for s in (~is_label, is_label))
        times = [taken.label_times[row] for row in label_rows]
        events, labels = events.select(event_rows), labels.select(label_rows)
        return Admitted(events, labels, times, is_label[passed], settled[passed])

    def admit_rows(
        self, tables: Mapping[str, EventBatch], topics: Mapping[str, str], outcome: Outcome
    ) -> dict[str, EventBatch]:
        """The tables' rows that are not rejected. Both mappings go by the tables' names."""
        passed = {}
        for topic, batch in {topics[name]: batch for name, batch in tables.items()}.items():
            for row, error in enumerate(batch.rejections):
                if error and self._reports(batch.partitions[row]):
                    outcome.reject(topic, batch, row, error)
            good = [row for row, error in enumerate(batch.rejections) if not error]
            passed[topic] = batch if len(good) == batch.size else batch.select(good)
        return {name: passed[topics[name]] for name in tables}
