"""The rules of the join, compiled: which label belongs to which event, and what silence means."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Ints, compiled
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.join import queues
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.queues import EXPIRED, LABELLED, UNSEEN
from streamboost.pipeline.settings import Labels
from streamboost.pipeline.store.index import NO_KEY
from streamboost.pipeline.store.log import Log, reserve_rows
from streamboost.pipeline.times import NEVER

# What becomes of a label. `late`: its event had waited too long. `orphan`: its event never came.
LABEL_OUTCOMES = ("matched", "duplicate", "late", "orphan")
# What becomes of an event that no label matches. Those `evicted` are among the `expired`.
# `repeated`: its id has come before. `stale`: its wait was over when it came.
EVENT_OUTCOMES = ("expired", "repeated", "evicted", "defaulted", "stale")
OUTCOMES = (*LABEL_OUTCOMES, *EVENT_OUTCOMES)
_MATCHED, _DUPLICATE, _LATE, _ORPHAN, _EXPIRED, _REPEATED, _EVICTED, _DEFAULTED, _STALE = range(9)

# An event, or a record of the labels topic. `settled` says that nothing can still precede it.
ARRIVAL = np.dtype(
    [
        ("number", "i8"),
        ("key", "i8"),
        ("time", "f8"),
        ("label", "i8"),
        ("is_label", "?"),
        ("settled", "?"),
    ],
    align=True,
)
# An event is predicted if `ask`. If it has a label it is then scored, and learned if `learn`.
STEP = np.dtype([("number", "i8"), ("label", "i8"), ("ask", "?"), ("learn", "?")], align=True)
# For the label rates: an event has come, or has been given a label other than the default.
# An event is new unless it is repeated or stale.
SIGHTING = np.dtype(
    [("number", "i8"), ("time", "f8"), ("is_label", "?"), ("is_new", "?")], align=True
)
# `balanced` is false from the start, and after an eviction, until the default class is met. Other
# classes must not be learned ahead of their time then, or they would be all that is learned.
_STATUS = np.dtype([("balanced", "i8")])


@compiled
class Matcher(NamedTuple):
    """Turns events and labels, in their merged order, into steps. It is bounded in number and age.

    With `in_order`, a labelled event keeps its place in the queue and is learned when all before
    it have left. Otherwise the class whose labels come first would be learned too often.
    """

    max_wait_seconds: float
    max_early_seconds: float
    max_waiting: int
    default: int
    in_order: bool
    clock: Clock
    events: queues.EventQueue
    early: queues.EarlyLabels
    ids: queues.KnownIds
    status: Any  # (1,)
    # What has come of the arrivals. The caller takes these away.
    counts: Ints  # by `OUTCOMES`
    steps: Log
    sightings: Log

    @classmethod
    def blank(cls, settings: Labels, default: int) -> "Matcher":
        events = queues.EventQueue.of(Log.blank(queues.WAITING_EVENT))
        return cls(
            float(settings.max_wait_seconds),
            float(settings.max_early_seconds or settings.max_wait_seconds),
            settings.max_waiting,
            default,
            settings.in_order or default != NO_LABEL,
            Clock.blank(),
            events,
            queues.EarlyLabels.of(np.zeros(0, queues.EARLY_LABEL)),
            queues.KnownIds.of(Log.blank(queues.DEPARTED_ID), events, queues.REMEMBERED_IDS),
            np.array([(default == NO_LABEL,)], _STATUS),
            np.zeros(len(OUTCOMES), np.int64),
            Log.blank(STEP),
            Log.blank(SIGHTING),
        )

    def reserved(self, events: int, labels: int) -> "Matcher":
        """With space for so many arrivals, even if they make every event leave."""
        leaving = int(self.events.size()) + events
        return self._replace(
            events=self.events.reserved(events),
            early=self.early.reserved(labels),
            ids=self.ids.reserved(events, leaving),
            steps=reserve_rows(self.steps, events + leaving),
            sightings=reserve_rows(self.sightings, 2 * events + labels),
        )

    def pass_time(self, time: float, settled: bool) -> None:
        retracted = self.clock.see_event(time, settled, self.max_wait_seconds)
        self.events.take_back(retracted, self.clock.watermark.furthest())
        self.early.take_back(retracted, self.clock.watermark.furthest())
        self.release()

    def add_event(self, number: int, key: int, time: float, label: int) -> None:
        """Of two events with one id the first stays, since its prediction was made first."""
        since, repeated = self.clock.counted_at(time), self.ids.get(key) != UNSEEN
        stale = not repeated and self.clock.watermark.is_too_old(time, self.max_wait_seconds)
        self.sight(number, False, not (repeated or stale))
        if repeated or stale or (label == NO_LABEL and key == NO_KEY):
            self.counts[_REPEATED] += repeated
            self.counts[_STALE] += stale
            self.emit(number, NO_LABEL, True, False)
            if stale:
                self.counts[_LATE] += self.early.take(key) != NO_LABEL
                self.ids.leave(key, EXPIRED)
            elif label != NO_LABEL:
                self.add_label(key, time, since, label)
            return
        early = self.early.take(key)
        if early != NO_LABEL:
            self.counts[_MATCHED if label == NO_LABEL else _DUPLICATE] += 1
            label = early if label == NO_LABEL else label
        if label != NO_LABEL:
            self.accept(number, label)
        if label != NO_LABEL and not self.in_order:
            self.emit(number, label, True, True)
            self.ids.leave(key, LABELLED)
        else:
            self.emit(number, NO_LABEL, True, False)
            self.events.append(number, key, since, label)
            self.ids.set(key, number)

    def add_label(self, key: int, time: float, since: float, label: int) -> None:
        number = self.ids.get(key)
        if number == UNSEEN and not self.early.holds(key):
            self.early.append(key, since, label)
            return
        if number < 0:
            self.counts[_LATE if number == EXPIRED else _DUPLICATE] += 1
            return
        event = self.events.find(number)
        if event["label"] != NO_LABEL:
            self.counts[_DUPLICATE] += 1
        elif time - self.max_wait_seconds > event["since"] > NEVER:
            self.counts[_LATE] += 1
            if self.default == NO_LABEL:
                self.counts[_EXPIRED] += 1
                self.leave(event, EXPIRED)
        else:
            self.counts[_MATCHED] += 1
            self.accept(number, label)
            event["label"] = label
            if not self.in_order:
                self.emit(number, label, False, True)
                self.leave(event, LABELLED)

    def accept(self, number: int, label: int) -> None:
        if label == self.default:
            self.status[0]["balanced"] = True
        else:
            self.sight(number, True, False)

    def release(self) -> None:
        """Let go of the oldest events and labels, for as long as their turn has come."""
        while self.events.size() and self.release_event(self.events.oldest()):
            pass
        clock, early = self.clock, self.early
        while early.size() and (
            clock.has_passed(early.oldest()["since"], self.max_early_seconds)
            or early.size() - clock.unsettled_labels() > self.max_waiting
        ):
            early.take(early.oldest()["key"])
            self.counts[_ORPHAN] += 1

    def release_event(self, event: Any) -> bool:
        """Returns whether it has left."""
        clock, status, label = self.clock, self.status[0], event["label"]
        has_default, seconds = self.default != NO_LABEL, self.max_wait_seconds
        due = clock.has_passed(event["since"], seconds) or clock.is_silent_for(seconds)
        evicted = not due and self.events.size() - clock.unsettled_events() > self.max_waiting
        fate, learn = EXPIRED, True
        if label != NO_LABEL:
            ahead = not (due or status["balanced"] != 0 or label == self.default)
            if ahead and not evicted:
                return False
            # If its silent neighbours are not learned, it is only scored.
            fate, learn = LABELLED, not ahead
        elif due and has_default:
            self.counts[_DEFAULTED] += 1
            label = self.default
        elif due or evicted:
            self.counts[_EXPIRED] += 1
            self.counts[_EVICTED] += evicted
            status["balanced"] = not has_default
        else:
            return False
        if label != NO_LABEL:
            status["balanced"] |= label == self.default
            self.emit(event["number"], label, False, learn)
        self.leave(event, fate)
        return True

    def leave(self, event: Any, fate: int) -> None:
        if self.ids.get(event["key"]) == event["number"]:
            self.ids.leave(event["key"], fate)
        self.events.remove(event)

    def emit(self, number: int, label: int, ask: bool, learn: bool) -> None:
        step = self.steps.append()
        step["number"], step["label"], step["ask"], step["learn"] = number, label, ask, learn

    def sight(self, number: int, is_label: bool, is_new: bool) -> None:
        row = self.sightings.append()
        row["is_new"] = is_new
        row["number"], row["time"], row["is_label"] = number, self.clock.time(), is_label


def _match(matcher: Matcher, arrivals: NDArray[Any]) -> None:
    """With no arrivals, this releases what the wall clock has made due."""
    for i in range(len(arrivals)):
        arrival = arrivals[i]
        key, time, label = arrival["key"], arrival["time"], arrival["label"]
        if arrival["is_label"]:
            matcher.add_label(key, time, matcher.clock.see_label(time, arrival["settled"]), label)
        else:
            matcher.pass_time(time, arrival["settled"])
            matcher.add_event(arrival["number"], key, time, label)
        matcher.release()
    if len(arrivals) == 0:
        matcher.release()


match = EntryPoint(
    _match, lambda: (Matcher.blank(Labels(topic="labels"), NO_LABEL), np.zeros(1, ARRIVAL))
)
