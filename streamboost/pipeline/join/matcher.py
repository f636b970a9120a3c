"""The rules of the join, compiled: which label belongs to which event, and what silence means."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Ints, compiled, not_inlined
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.join import queues
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.plan import Plan
from streamboost.pipeline.join.queues import EXPIRED, GONE, LABELLED, UNKNOWABLE, UNSEEN
from streamboost.pipeline.join.teacher import Teacher
from streamboost.pipeline.settings import Labels
from streamboost.pipeline.store.index import NO_KEY
from streamboost.pipeline.store.log import Log, reserve_rows
from streamboost.pipeline.times import NEVER

# What becomes of a label. `corrected`: it took another's place. `late`: its event had left.
# `orphan`: its event never came.
LABEL_OUTCOMES = ("matched", "corrected", "duplicate", "late", "orphan")
# What becomes of an event that no label matches. Those `evicted` are among the `expired`.
# `repeated`: its id has come before. `stale`: its wait was over when it came.
EVENT_OUTCOMES = ("expired", "repeated", "evicted", "defaulted", "stale", "unknown")
OUTCOMES = (*LABEL_OUTCOMES, *EVENT_OUTCOMES)
_MATCHED, _CORRECTED, _DUPLICATE, _LATE, _ORPHAN = range(5)
_EXPIRED, _REPEATED, _EVICTED, _DEFAULTED, _STALE, _UNKNOWN = range(5, len(OUTCOMES))

# A stream without events for this long is learned from by the wall clock.
_IDLE_SECONDS = 5.0
# An event, or a record of the labels topic. `settled` says that nothing can still precede it.
ARRIVAL = np.dtype(
    [
        ("number", "i8"),
        ("key", "i8"),
        ("time", "f8"),
        ("label", "i8"),
        ("amount", "f8"),
        ("is_label", "?"),
        ("settled", "?"),
    ],
    align=True,
)
# For the label rates: an event has come, or has been given a label other than the default, or has
# lost the one that it got at `given_at`. An event is new unless it is repeated or stale.
SIGHTING = np.dtype(
    [
        ("number", "i8"),
        ("time", "f8"),
        ("given_at", "f8"),
        ("half_life", "f8"),
        ("is_label", "?"),
        ("is_new", "?"),
    ],
    align=True,
)
# For `in_order`, `balanced` is false from the start, and after an eviction, until the default class
# is met. Others must not be learned ahead of their time then, or they would be all that is learned.
_STATUS = np.dtype([("balanced", "i8"), ("wall_time", "f8")])


@compiled
class Matcher(NamedTuple):
    """Turns events and labels, in their merged order, into a plan of actions.

    An event is kept until its wait is over, and its last label wins. It is scored then if silence
    is a label or if events go `in_order`, and otherwise as soon as it has one.
    """

    max_wait_seconds: float
    max_early_seconds: float
    max_waiting: int
    default: int
    has_amounts: bool
    clock: Clock
    events: queues.EventQueue
    early: queues.EarlyLabels
    ids: queues.KnownIds
    teacher: Teacher
    status: Any  # (1,)
    # What has come of the arrivals, beside the teacher's plan. The caller takes these away.
    counts: Ints  # by `OUTCOMES`
    sightings: Log

    @classmethod
    def blank(cls, settings: Labels, default: int, has_amounts: bool = False) -> "Matcher":
        events = queues.EventQueue.of(Log.blank(queues.WAITING_EVENT))
        wait = float(settings.max_wait_seconds)
        return cls(
            wait,
            float(settings.max_early_seconds or wait),
            settings.max_waiting or sys.maxsize,
            default,
            has_amounts,
            Clock.blank(),
            events,
            queues.EarlyLabels.of(np.zeros(0, queues.EARLY_LABEL)),
            queues.KnownIds.of(Log.blank(queues.DEPARTED_ID), events, queues.REMEMBERED_IDS),
            Teacher.blank(wait, default, settings.in_order, has_amounts),
            np.array([(default == NO_LABEL, 0)], _STATUS),
            np.zeros(len(OUTCOMES), np.int64),
            Log.blank(SIGHTING),
        )

    def reserved(self, events: int, labels: int, classes: int) -> "Matcher":
        """With space for so many arrivals, even if they make every event leave."""
        if self.events.compact():
            self.ids.point_to(self.events)
        leaving, teacher = int(self.events.size()) + events, self.teacher
        plan = Plan(reserve_rows(teacher.plan.actions, 3 * (events + labels + leaving)))
        return self._replace(
            events=self.events.reserved(events),
            early=self.early.reserved(labels),
            ids=self.ids.reserved(events, leaving),
            teacher=teacher._replace(plan=plan, delays=teacher.delays.reserved(classes)),
            sightings=reserve_rows(self.sightings, 4 * events + 2 * labels),
        )

    def now(self) -> float:
        """Learning can be mended, so it does not wait for the clock to settle."""
        return max(self.clock.time(), self.clock.watermark.time())

    def scores_at_once(self) -> bool:
        return self.default == NO_LABEL and not self.teacher.in_order

    @not_inlined
    def pass_time(self, time: float, settled: bool) -> None:
        before = self.now()
        retracted = self.clock.see_event(time, settled, self.max_wait_seconds)
        self.events.take_back(retracted, self.clock.watermark.furthest())
        self.early.take_back(retracted, self.clock.watermark.furthest())
        if self.now() < before:
            self.teacher.take_back(self.now())
        if self.teacher.round_is_due(self.now()):
            self.hold_round(False)
        self.release()

    @not_inlined
    def hold_round(self, idle: bool) -> None:
        """Events that only wait for a correction are bounded in number, too."""
        events, most = self.events, min(self.max_waiting, queues.REMEMBERED_IDS)
        self.teacher.hold_round(events, self.now(), idle)
        if events.finished() > most + most // 4:
            for position in range(events.log.head(), events.log.tail()):
                event = events.at(position)
                if event["finished"] and events.finished() > most:
                    self.leave(event, LABELLED)

    def add_event(self, number: int, key: int, time: float, label: int, amount: float) -> None:
        """Of two events with one id the first stays, since its prediction was made first."""
        since, repeated = self.clock.counted_at(time), self.ids.get(key) != UNSEEN
        stale = not repeated and self.clock.watermark.is_too_old(time, self.max_wait_seconds)
        self.sight(number, False, not (repeated or stale), math.nan)
        in_doubt = self.clock.watermark.furthest() > self.clock.watermark.time()
        self.teacher.see_event(self.events, number, self.now(), not (repeated or stale or in_doubt))
        self.teacher.plan.append(number)["ask"] = True
        if repeated:
            self.counts[_REPEATED] += 1
            if label != NO_LABEL:
                self.add_label(key, time, since, label, amount)
        elif stale:
            self.counts[_STALE] += 1
            self.counts[_LATE] += self.early.take(key)[0] != NO_LABEL
            self.ids.leave(key, EXPIRED)
        elif key != NO_KEY or label != NO_LABEL:
            early, early_amount = self.early.take(key)
            event = self.events.append(number, key, since)
            self.ids.set(key, self.events.newest_handle())
            if early != NO_LABEL:
                self.counts[_MATCHED if label == NO_LABEL else _DUPLICATE] += 1
            if label == NO_LABEL:
                label, amount = early, early_amount
            if label != NO_LABEL:
                self.set_label(event, label, amount)

    @not_inlined
    def add_label(self, key: int, time: float, since: float, label: int, amount: float) -> None:
        handle = self.ids.get(key)
        if handle == UNSEEN:
            before, old_amount = self.early.take(key)
            self.early.append(key, since, self.status[0]["wall_time"], label, amount)
            same = self.are_equal(label, amount, before, old_amount)
            self.counts[_DUPLICATE if same else _CORRECTED] += before != NO_LABEL
        elif handle < 0:
            self.counts[_LATE if handle == EXPIRED else _DUPLICATE] += 1
        else:
            event = self.events.find(handle)
            if self.are_equal(label, amount, event["label"], event["amount"]):
                self.counts[_DUPLICATE] += 1
            elif self.is_late(event, time):
                self.counts[_LATE] += 1
            else:
                self.counts[_MATCHED if event["label"] == NO_LABEL else _CORRECTED] += 1
                self.set_label(event, label, amount)

    def are_equal(self, label: int, amount: float, other: int, other_amount: float) -> bool:
        """One amount may fall into different ranges at different times."""
        return (
            amount == other_amount
            if self.has_amounts and min(label, other) >= 0
            else label == other
        )

    def is_late(self, event: Any, time: float) -> bool:
        """By its own time, though the clock has not settled. An outage makes no label late."""
        overdue = time - self.max_wait_seconds > event["since"] > NEVER
        return overdue and not self.teacher.awaits_labels()

    @not_inlined
    def set_label(self, event: Any, label: int, amount: float) -> None:
        before, old_amount, number = event["label"], event["amount"], event["number"]
        if before >= 0 and before != self.default:
            self.sight(number, True, False, event["since"] + event["delay"])
        if label >= 0 and label != self.default:
            self.sight(number, True, False, math.nan)
        self.status[0]["balanced"] |= label == self.default
        self.teacher.see_label(event, label, self.now(), self.clock.readings[0]["start"])
        event["label"], event["received_at"] = label, self.status[0]["wall_time"]
        event["amount"] = amount
        if self.scores_at_once():
            self.score(event, max(label, NO_LABEL), max(before, NO_LABEL), old_amount)
        self.teacher.teach_if_prompt(self.events, event)

    @not_inlined
    def release(self) -> None:
        """Let go of the oldest events and labels, for as long as their turn has come."""
        while self.events.size() and self.release_event(self.events.oldest()):
            pass
        clock, early, most = self.clock, self.early, min(self.max_waiting, queues.REMEMBERED_IDS)
        while early.size() and (
            clock.has_passed(early.oldest()["since"], self.max_early_seconds)
            or early.size() - clock.unsettled_labels() > most
        ):
            early.take(early.oldest()["key"])
            self.counts[_ORPHAN] += 1

    def release_event(self, event: Any) -> bool:
        """Returns whether it has left."""
        clock, status, teacher, label = self.clock, self.status[0], self.teacher, event["label"]
        has_default, seconds = self.default != NO_LABEL, self.max_wait_seconds
        due = clock.has_passed(event["since"], seconds) or clock.is_silent_for(seconds)
        due &= not teacher.awaits_labels()
        evicted = not due and self.events.waiting() - clock.unsettled_events() > self.max_waiting
        in_turn = status["balanced"] != 0 or label == self.default
        its_turn = due or (teacher.in_order and label != NO_LABEL and in_turn)
        if not (its_turn or evicted):
            return False
        if label == UNKNOWABLE:
            self.counts[_UNKNOWN] += 1
        elif label != NO_LABEL or (due and has_default):
            self.counts[_DEFAULTED] += label == NO_LABEL
            status["balanced"] |= teacher.lesson_of(label) == NO_LABEL
            # If its silent neighbours are pushed out unlearned, it is only scored.
            if its_turn or not has_default:
                teacher.teach_finally(self.events, event)
            if not self.scores_at_once():
                self.score(event, self.default if label == NO_LABEL else label, NO_LABEL, 0.0)
        else:
            self.counts[_EXPIRED] += 1
            self.counts[_EVICTED] += evicted
            status["balanced"] = not has_default
        self.leave(event, EXPIRED if label == NO_LABEL else LABELLED)
        return True

    def leave(self, event: Any, fate: int) -> None:
        handle = self.ids.get(event["key"])
        if handle >= 0 and self.events.find(handle)["number"] == event["number"]:
            self.ids.leave(event["key"], fate)
        self.events.remove(event)

    def score(self, event: Any, label: int, before: int, old_amount: float) -> None:
        action = self.teacher.plan.append(event["number"])
        action["score"], action["unscore"] = label, before
        action["amount"], action["old_amount"] = event["amount"], old_amount

    def sight(self, number: int, is_label: bool, is_new: bool, given_at: float) -> None:
        row = self.sightings.append()
        row["number"], row["time"], row["given_at"] = number, self.clock.time(), given_at
        row["half_life"] = self.teacher.state[0]["half_life"]
        row["is_label"], row["is_new"] = is_label, is_new

    def set_aside(self, start: float, end: float) -> None:
        """A roll-back has made the labels suspect that were read between these wall times.

        Their events are neither learned nor scored, unless a label is sent again.
        """
        for position in range(self.events.log.head(), self.events.log.tail()):
            event = self.events.at(position)
            if event["label"] >= 0 and start < event["received_at"] <= end:
                if event["label"] != self.default:
                    self.sight(event["number"], True, False, event["since"] + event["delay"])
                    self.teacher.delays.count_label(event["label"], event["delay"], -1.0)
                if self.scores_at_once():
                    self.score(event, NO_LABEL, event["label"], event["amount"])
                event["label"] = event["learned"] = UNKNOWABLE
        for position in range(self.early.log.head(), self.early.log.tail()):
            row = self.early.log.at(position)
            if row["label"] != GONE and start < row["received_at"] <= end:
                row["label"] = UNKNOWABLE


def _match(matcher: Matcher, arrivals: NDArray[Any], start: float, end: float) -> None:
    """First `set_aside` a span of time. With no arrivals, do what the wall clock has made due."""
    if start < end:
        matcher.set_aside(start, end)
    for i in range(len(arrivals)):
        arrival = arrivals[i]
        key, time, label = arrival["key"], arrival["time"], arrival["label"]
        if arrival["is_label"]:
            since = matcher.clock.see_label(time, arrival["settled"])
            matcher.add_label(key, time, since, label, arrival["amount"])
        else:
            matcher.pass_time(time, arrival["settled"])
            matcher.add_event(arrival["number"], key, time, label, arrival["amount"])
        matcher.release()
    if len(arrivals) == 0:
        matcher.teacher.pass_time(matcher.events, matcher.now(), 0.0)
        if matcher.clock.is_silent_for(_IDLE_SECONDS):
            matcher.hold_round(matcher.teacher.feed.is_flowing())
        matcher.release()


match = EntryPoint(
    _match,
    lambda: (Matcher.blank(Labels(topic="labels"), NO_LABEL), np.zeros(1, ARRIVAL), 0.0, 0.0),
)
