"""The join as a part of a processor: it carries out the matcher's plan, and is stored."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.labels import NO_LABEL
from streamboost.core.loop import Labels
from streamboost.core.values import Features, as_text
from streamboost.pipeline.admission import Admitted
from streamboost.pipeline.join import matcher, migrations, plan, rates
from streamboost.pipeline.join.clock import WallTime
from streamboost.pipeline.join.coding import coding_of
from streamboost.pipeline.join.debts import Debts
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.join.queues import UNSEEN
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.join.stored import JoinArchive
from streamboost.pipeline.parts import Gauge, StoredPart, as_array
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.store.log import drain, rows_of
from streamboost.scoring import Scoreboard
from streamboost.scoring.predictions import Predictions
from streamboost.scoring.segments import concatenate_keys

Span = tuple[float, float]  # of wall time
_NO_SPAN = 0.0, 0.0
_DELAY_QUANTILES = (0.1, 0.5, 0.9, 0.99)


class StepRunner(Protocol):
    """What the join needs of its processor."""

    @property
    def stops_events(self) -> bool:
        """Whether a prediction decides if its event is learned."""

    def predict(self, steps: Steps, learned: int) -> tuple[Predictions, Ints, Ints]:
        """Run steps, by which so many events count as `learned`.

        For those that are asked, returns the predictions, multiples and segments of `EventRows`.
        """

    def score(self, labels: Labels, predictions: Predictions, segments: Ints) -> None: ...


class LabelJoin:
    """Call `match` and `add_rows`, or else `tick` or `set_aside`; and then `run`.

    `read` makes rows of the events in a snapshot that has them as JSON. `counts` holds how often
    each of `matcher.OUTCOMES` has happened.
    """

    version = 3
    # What a pipeline without a labels topic reports.
    GAUGES_WITHOUT: tuple[Gauge, ...] = (("waiting_events", 0, {}), ("waiting_labels", 0, {}))

    def __init__(
        self,
        pipeline: Pipeline,
        board: Scoreboard[Any],
        read: Callable[[Sequence[Features]], Batch],
    ) -> None:
        settings = pipeline.labels
        assert settings
        self.counts: Counter[str] = Counter()
        self.coding, self._has_amounts = coding_of(pipeline, board), pipeline.predicts_amounts
        self.rates = rates.LabelRates(pipeline.events.time) if settings.has_rates else None
        self._settings, self._board, self._read = settings, board, read
        self._matcher = self._blank_matcher()
        self._wall_time = WallTime(settings.idle_seconds)
        self._rows, self._debts, self._archive = WaitingRows(board.names), Debts(), JoinArchive()
        self._no_rows = self._event_rows(np.zeros(0, np.int64), Batch.from_dicts([]), np.zeros(0))
        self._set_aside = _NO_SPAN
        self._arrived = self._no_rows  # the events whose actions have not been run
        self._later = np.zeros(0, np.int64)  # the numbers in the actions after those being run

    @property
    def waiting_events(self) -> int:
        return int(self._matcher.events.waiting())

    @property
    def kept_events(self) -> int:
        """Those that wait, and those whose label may still be corrected."""
        return int(self._matcher.events.size())

    @property
    def waiting_labels(self) -> int:
        return int(self._matcher.early.size())

    @property
    def time(self) -> float:
        return float(self._matcher.clock.time())

    @property
    def labels_stopped(self) -> bool:
        """Whether labels that were due have failed to come, for longer than they usually do."""
        return bool(self._matcher.teacher.feed.has_stopped(self._matcher.now()))

    @property
    def oldest_number(self) -> int | None:
        """The lowest number of an event that may be in actions that are yet to be run."""
        planned = np.concatenate([self._later, rows_of(self._actions)["number"]])
        kept = [self._matcher.events.oldest()["number"]] if self.kept_events else []
        return min(map(int, kept + ([planned.min()] if len(planned) else [])), default=None)

    def kept_numbers(self) -> Ints:
        return np.union1d(self._matcher.events.numbers(), rows_of(self._actions)["number"])

    @property
    def has_news(self) -> bool:
        return bool(self._actions.size() or self._matcher.counts.any())

    @property
    def _actions(self) -> Any:
        return self._matcher.teacher.plan.actions

    def knows(self, key: int) -> bool:
        """Whether an event with this id waits, or has left lately."""
        return bool(self._matcher.ids.get(key) != UNSEEN)

    def arrivals(self, admitted: Admitted, numbers: Ints) -> NDArray[Any]:
        """Events, which have these numbers, and labels in their merged order, for `match`."""
        is_label = admitted.is_label
        arrivals, labels = np.zeros(len(is_label), matcher.ARRIVAL), np.empty(len(is_label), object)
        arrivals["is_label"], arrivals["settled"] = is_label, admitted.settled
        arrivals["number"][~is_label] = numbers
        for rows, batch, times in (
            (~is_label, admitted.events, admitted.events.times),
            (is_label, admitted.labels, admitted.label_times),
        ):
            if batch.size:
                arrivals["key"][rows], arrivals["time"][rows] = batch.join_keys, times
                labels[rows] = np.array(batch.labels, object)
        arrivals["label"], arrivals["amount"] = self.coding.encode(labels.tolist())
        return arrivals

    def match(self, arrivals: NDArray[Any], now: float, suspect: Span = _NO_SPAN) -> Flags:
        """Take `matcher.ARRIVAL`s. Returns which events are new: neither repeated nor stale."""
        labels = int(np.count_nonzero(arrivals["is_label"]))
        events = len(arrivals) - labels
        if suspect != _NO_SPAN:
            labels += self.kept_events
        self._matcher = self._matcher.reserved(events, labels, len(self.coding.classes))
        self._matcher.status["wall_time"] = now
        matcher.match(self._matcher, arrivals, *suspect)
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
            self._arrived.batch = self.rates.follow(sightings, batch, labelled)

    def tick(self, seconds: float, labels_read: bool, events_read: bool, now: float) -> None:
        self._wall_time.tick(self._matcher.clock, seconds, labels_read, events_read, now)
        self.match(np.zeros(0, matcher.ARRIVAL), now)
        self.add_rows(self._no_rows.batch, self._no_rows.weights)

    def set_aside(self, suspect: Span) -> bool:
        """Do without the labels that were read in a span of time. Returns whether that is news."""
        if suspect == self._set_aside:
            return False
        self._set_aside = suspect
        self.match(np.zeros(0, matcher.ARRIVAL), 0.0, suspect)
        self.add_rows(self._no_rows.batch, self._no_rows.weights)
        self._debts = Debts()  # they were owed to other models
        return True

    def run(self, runner: StepRunner) -> Counter[str]:
        """Carry out the actions that have come about. Returns the outcomes since the last call."""
        actions, arrived = plan.interleave(drain(self._actions)), self._arrived
        self.coding.introduce(actions)
        may_owe = self._debts.concern(actions)
        needy = ~actions["ask"] if runner.stops_events else actions["by_score"] & may_owe
        for piece in plan.pieces(actions, needy):
            self._later = actions["number"][piece.stop :]
            count = int(np.count_nonzero(actions["ask"][piece]))
            new, arrived = arrived.cut(0, count), arrived.cut(count, len(arrived))
            self._run_piece(actions[piece], new, runner)
        self._arrived, self._later = self._no_rows, self._later[:0]
        self._rows.discard(self.oldest_number, self.kept_events, self._matcher.events.numbers)
        counts = +Counter(dict(zip(matcher.OUTCOMES, self._matcher.counts.tolist(), strict=True)))
        self._matcher.counts[:] = 0
        self.counts += counts
        return counts

    def _run_piece(self, actions: NDArray[Any], new: EventRows, runner: StepRunner) -> None:
        rows, places = self._gather(actions["number"], new)
        coding, multiples = self.coding, rows.multiples[places]
        own_weights = rows.weights[places]
        weights = self._debts.settle(
            actions,
            own_weights * multiples,
            len(coding.classes),
            lambda codes: coding.bands(codes, rows.predictions[:, 0].take(places)),
        )
        learned = int(np.count_nonzero(actions["counts"] & (own_weights * multiples > 0)))

        # An example of weight 0 still counts for the baselines, unless that is to pay a debt.
        teaches = actions["teach"] & ((weights > 0) | (own_weights == 0))
        chosen = np.flatnonzero(actions["ask"] | teaches)
        labels = coding.decode(actions["add"][chosen], actions["amount"][chosen])
        batch, asks = rows.batch.take(places[chosen]), actions["ask"][chosen]
        steps = Steps(actions["number"][chosen], batch, labels, weights[chosen], asks)
        new.predictions, new.multiples, new.segments = runner.predict(steps, learned)

        made, segments = new.predictions, new.segments
        if earlier := len(rows) - len(new):
            made = made.concatenate([rows.predictions[:earlier], made])
            segments = concatenate_keys([rows.segments[:earlier], segments])
        self._score(actions, made, segments, places, multiples, runner)
        self._keep(new)

    def _score(
        self,
        actions: NDArray[Any],
        made: Predictions,
        segments: Ints,
        places: Ints,
        multiples: Ints,
        runner: StepRunner,
    ) -> None:
        def having(*fields: str) -> Ints:
            flags = np.logical_or.reduce([actions[field] != NO_LABEL for field in fields])
            return np.repeat(np.arange(len(actions)), flags * multiples)

        def scores(rows: Ints, code: str, amount: str) -> tuple[Labels, Predictions, Ints]:
            labels = self.coding.for_scores(actions[code][rows], actions[amount][rows])
            return labels, made.take(places[rows]), segments[places[rows]]

        # A score is taken back in its turn, so that any batches give the same recent scores.
        scored, start = having("score"), 0
        for row in having("unscore").tolist():
            rows, start = scored[start : scored.searchsorted(row)], scored.searchsorted(row)
            runner.score(*scores(rows, "score", "amount"))
            self._board.unscore(*scores(np.array([row]), "unscore", "old_amount"))
        if len(rows := scored[start:]):
            runner.score(*scores(rows, "score", "amount"))
        if not self._settings.in_order and len(rows := having("add", "remove")):
            self.coding.estimate(actions.take(rows), made.take(places[rows]))

    def _event_rows(self, numbers: Ints, batch: Batch, weights: Floats) -> EventRows:
        return EventRows.of(numbers, batch, weights, self._board.blank(len(numbers)))

    def _blank_matcher(self) -> matcher.Matcher:
        return matcher.Matcher.blank(self._settings, self.coding.default, self._has_amounts)

    def _gather(self, numbers: Ints, new: EventRows) -> tuple[EventRows, Ints]:
        """The waiting rows with these numbers, then all of `new`; and each number's place."""
        earlier = numbers[numbers < new.numbers[0]] if len(new) else numbers
        rows = EventRows.concatenate([*self._rows.read(np.unique(earlier)), new])
        return rows, rows.numbers.searchsorted(numbers)

    def _keep(self, new: EventRows) -> None:
        """Store the rows that wait, or that later actions need."""
        if len(new):
            needed = np.concatenate(
                [self._matcher.events.numbers(int(new.numbers[0])), self._later]
            )
            needed = new.numbers[np.isin(new.numbers, needed)]
            if len(needed):
                self._rows.append(new.select(needed))

    def gauges(self) -> Iterator[Gauge]:
        yield "waiting_events", self.waiting_events, {}
        yield "waiting_labels", self.waiting_labels, {}
        yield "watermark_seconds", self.time if math.isfinite(self.time) else None, {}
        yield "labels_stopped", self.labels_stopped, {}
        delays, default = self._matcher.teacher.delays, self._matcher.default
        for row, label in enumerate(self.coding.classes.labels[: len(delays.labels)]):
            for level in _DELAY_QUANTILES:
                if math.isfinite(seconds := delays.quantile(row, level)):
                    name = f"not {as_text(label)}" if row == default else as_text(label)
                    yield "label_delay_seconds", seconds, {"class": name, "share": str(level)}

    def dump(self) -> StoredPart:
        stored = self._archive.dump(self.version, self._matcher, self._rows)
        stored.header.update(self.coding.dump(), counts=dict(self.counts))
        stored.header["set_aside"] = self._set_aside
        stored.arrays["debts"] = self._debts.owed.copy()
        if self.rates:
            stored.arrays["rates"] = as_array(self.rates.dump())
        return stored

    def restore(self, stored: StoredPart) -> None:
        if stored.version < self.version:
            stored = migrations.upgrade(stored, self._settings, self._board.names, self._read)
        self.counts.update(stored.header["counts"])
        self._set_aside = tuple(stored.header.get("set_aside", _NO_SPAN))
        self.coding.restore(stored.header)
        self._matcher = self._archive.restore(stored, self._blank_matcher(), self._rows)
        self._debts.owed = np.array(stored.arrays.get("debts", self._debts.owed))
        if self.rates and "rates" in stored.arrays:
            self.rates.restore(stored.arrays["rates"].tobytes())
