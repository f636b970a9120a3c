"""The join as a part of a processor: it gives the matcher's steps their rows, and is stored."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.core.values import Features
from streamboost.pipeline.join import matcher, migrations, rates
from streamboost.pipeline.join.clock import WallTime
from streamboost.pipeline.join.queues import UNSEEN
from streamboost.pipeline.join.rows import EventRows, WaitingRows
from streamboost.pipeline.join.stored import JoinArchive
from streamboost.pipeline.parts import Gauge, StoredPart, as_array
from streamboost.pipeline.settings import Labels
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.store.log import drain, rows_of
from streamboost.scoring.predictions import Predictions

# So many steps are unpacked at a time, however many events fall due at once.
_MOST_STEPS = 8192


class LabelJoin:
    """Call `match` and `add_rows`, or else `tick`, and then `run_steps`.

    `names` are the models and baselines that predict. `read` makes rows of the events in a snapshot
    that has them as JSON. `counts` holds how often each of `matcher.OUTCOMES` has happened.
    """

    version = 3
    # What a pipeline without a labels topic reports.
    GAUGES_WITHOUT: tuple[Gauge, ...] = (("waiting_events", 0, {}), ("waiting_labels", 0, {}))

    def __init__(
        self,
        settings: Labels,
        time_field: str | None,
        names: tuple[str, ...],
        read: Callable[[Sequence[Features]], Batch],
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.labels = ClassIndex()  # the matcher knows a label by its number here
        self.rates = (
            rates.LabelRates(settings.max_wait_seconds, time_field) if settings.has_rates else None
        )
        self._settings, self._names, self._read = settings, names, read
        self._matcher = matcher.Matcher.blank(settings, self.labels.add(settings.default))
        self._wall_time = WallTime(settings.idle_seconds)
        self._rows = WaitingRows(names)
        self._archive = JoinArchive()
        self._no_rows = self._event_rows(np.zeros(0, np.int64), Batch.from_dicts([]), np.zeros(0))
        self._arrived = self._no_rows  # the events whose steps have not been run
        self._later_steps = np.zeros(0, np.int64)  # the numbers in the steps after those being run

    @property
    def waiting_events(self) -> int:
        return int(self._matcher.events.size())

    @property
    def waiting_labels(self) -> int:
        return int(self._matcher.early.size())

    @property
    def time(self) -> float:
        return float(self._matcher.clock.time())

    @property
    def oldest_number(self) -> int | None:
        """The lowest number of an event that may be in steps that are yet to be run."""
        waiting = [self._matcher.events.oldest()["number"]] if self.waiting_events else []
        later = [self._later_steps.min()] if len(self._later_steps) else []
        return min(map(int, waiting + later), default=None)

    def waiting_numbers(self) -> Ints:
        return self._matcher.events.numbers()

    @property
    def has_news(self) -> bool:
        return bool(self._matcher.steps.size() or self._matcher.counts.any())

    def knows(self, key: int) -> bool:
        """Whether an event with this id waits, or has left lately."""
        return bool(self._matcher.ids.get(key) != UNSEEN)

    def match(self, arrivals: NDArray[Any]) -> Flags:
        """Take `matcher.ARRIVAL`s. Returns which events are new: neither repeated nor stale."""
        labels = int(np.count_nonzero(arrivals["is_label"]))
        self._matcher = self._matcher.reserved(len(arrivals) - labels, labels)
        matcher.match(self._matcher, arrivals)
        sightings = rows_of(self._matcher.sightings)
        return sightings["is_new"][~sightings["is_label"]]

    def add_rows(self, batch: Batch, weights: Floats) -> None:
        """Take the rows of the events that were just matched."""
        sightings = drain(self._matcher.sightings)
        numbers = sightings["number"][~sightings["is_label"]]
        self._arrived = self._event_rows(numbers, batch, weights)
        if self.rates:
            rows, places = self._gather(sightings["number"][sightings["is_label"]], self._arrived)
            labelled = rows.batch.take(places)
            self._arrived.batch = self.rates.follow(sightings, batch, labelled, self.time)

    def tick(self, seconds: float, labels_read: bool, events_read: bool, now: float) -> None:
        self._wall_time.tick(self._matcher.clock, seconds, labels_read, events_read, now)
        self.match(np.zeros(0, matcher.ARRIVAL))
        self.add_rows(self._no_rows.batch, self._no_rows.weights)

    def run_steps(
        self,
        predict: Callable[[Steps], Predictions],
        score: Callable[[Steps, Predictions], None],
    ) -> Counter[str]:
        """Hand out the steps that have come about, and return the outcomes since the last call.

        `predict` runs steps, and returns the predictions of those that are asked. `score` gets
        the steps again, with the predictions that were made for those that have a label.
        """
        planned, arrived = drain(self._matcher.steps), self._arrived
        labels = np.array([*self.labels.labels, None], object)  # `NO_LABEL` is the last
        for start in range(0, len(planned), _MOST_STEPS):
            plan = planned[start : start + _MOST_STEPS]
            self._later_steps = planned["number"][start + _MOST_STEPS :]
            count, labelled = int(plan["ask"].sum()), plan["label"] != NO_LABEL
            new, arrived = arrived.cut(0, count), arrived.cut(count, len(arrived))
            rows, places = self._gather(plan["number"], new)
            weights = np.where(labelled & ~plan["learn"], 0.0, rows.weights[places])
            columns = labels[plan["label"]].tolist(), weights, plan["ask"].copy()
            steps = Steps(plan["number"].copy(), rows.batch.take(places), *columns)
            new.predictions = predict(steps)
            earlier = rows.predictions[: len(rows) - count] if rows is not new else None
            made = (
                Predictions.concatenate([earlier, new.predictions]) if earlier else new.predictions
            )
            score(steps, made.take(places[labelled]))
            self._keep(new)
        self._arrived = self._no_rows
        self._rows.discard(self.oldest_number, self._matcher.events.numbers)
        counts = +Counter(dict(zip(matcher.OUTCOMES, self._matcher.counts.tolist(), strict=True)))
        self._matcher.counts[:] = 0
        self.counts += counts
        return counts

    def _event_rows(self, numbers: Ints, batch: Batch, weights: Floats) -> EventRows:
        return EventRows(
            numbers, batch, weights, Predictions.blank(len(batch), len(self._names), 0)
        )

    def _gather(self, numbers: Ints, new: EventRows) -> tuple[EventRows, Ints]:
        """The waiting rows that have these numbers, then all of `new`; and each number's place."""
        earlier = numbers[numbers < new.numbers[0]] if len(new) else numbers
        rows = EventRows.concatenate([*self._rows.read(np.unique(earlier)), new])
        return rows, rows.numbers.searchsorted(numbers)

    def _keep(self, new: EventRows) -> None:
        """Store the rows that wait, or that later steps need."""
        if len(new):
            needed = self._matcher.events.numbers(int(new.numbers[0]))
            if len(self._later_steps):
                needed = np.intersect1d(new.numbers, np.concatenate([needed, self._later_steps]))
            if len(needed):
                self._rows.append(new.select(needed))

    def gauges(self) -> Iterator[Gauge]:
        yield "waiting_events", self.waiting_events, {}
        yield "waiting_labels", self.waiting_labels, {}
        yield "watermark_seconds", self.time if math.isfinite(self.time) else None, {}

    def dump(self) -> StoredPart:
        stored = self._archive.dump(self.version, self._matcher, self._rows)
        stored.header.update(
            counts=dict(self.counts),
            labels=self.labels.labels[:],
        )
        if self.rates:
            stored.arrays["rates"] = as_array(self.rates.dump())
        return stored

    def restore(self, stored: StoredPart) -> None:
        if stored.version < self.version:
            stored = migrations.upgrade(stored, self._settings, self._names, self._read)
        header = stored.header
        self.counts.update(header["counts"])
        self.labels = ClassIndex(header["labels"])
        blank = matcher.Matcher.blank(self._settings, self.labels.add(self._settings.default))
        self._matcher = self._archive.restore(stored, blank, self._rows)
        if self.rates and "rates" in stored.arrays:
            self.rates.restore(stored.arrays["rates"].tobytes())
