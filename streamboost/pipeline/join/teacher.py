"""Decides when each waiting event is learned, and as what. `delays.py` has the idea."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Ints, compiled, kernel, not_inlined
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.join.delays import Delays
from streamboost.pipeline.join.feed import LabelFeed
from streamboost.pipeline.join.plan import ACTION, Plan
from streamboost.pipeline.join.queues import GONE, UNKNOWABLE, EventQueue
from streamboost.pipeline.store.log import Log
from streamboost.pipeline.times import NEVER

# The passes move on together, in a *round*. It splits a batch, so it is not held for each event:
# after so many, or after fewer if they took this share of the wait.
_ROUND_EVENTS, _FEWEST_ROUND_EVENTS, _ROUND_SHARE = 256, 32, 1 / 64
# However prompt they are, the label rates' half-life is no shorter than so many labels take.
_RATED_LABELS = 50.0
_INTERVAL_ROUNDS = 16  # over which the interval between events is a mean
_GOLDEN = 0x9E3779B9

_STATE = np.dtype(
    [
        ("rounds", "i8"),
        ("time", "f8"),  # of the last round
        ("round_number", "i8"),  # that of the first event after it
        ("next_number", "i8"),
        ("events", "i8"),  # since the last round
        ("labels", "i8"),
        ("interval", "f8"),  # the mean time between events
        # As of the last round: the labels that an event draws but for the commonest class, that
        # class, whether labels wait for a pass, and for how long they wait for a correction.
        ("expected_rate", "f8"),
        ("commonest", "i8"),
        ("holds", "i8"),
        ("hold_seconds", "f8"),
        # If the default is also sent as a label: the first event that has none yet. Else -1.
        ("first_unlabelled", "i8"),
        ("half_life", "f8"),  # of the label rates. Without passes, it is twice the wait
    ]
)


@kernel
def _draw(event: Any, by_id: bool) -> float:
    """A number from 0 to 1. The index has used the key's low bits.

    Drawn by id, it is the same in any replay. Drawn by the event's number, it is the same as in a
    back-test even if a producer has made the ids up.
    """
    bits = event["key"] >> 24 if by_id and event["key"] else event["number"] * _GOLDEN >> 16
    return (bits & 0xFFFF) / 65536.0


@compiled
class Teacher(NamedTuple):
    """With `in_order` there are no passes, and an event is learned as it leaves."""

    default: int
    in_order: bool
    delays: Delays
    feed: LabelFeed
    plan: Plan
    state: Any  # (1,)
    tmp_starts: Ints  # by age, the number of the event at which its pass begins

    @classmethod
    def blank(cls, wait: float, default: int, in_order: bool, has_amounts: bool) -> "Teacher":
        state = np.array(
            [(0, NEVER, 0, 0, 0, 0, 0, 0, default, default != NO_LABEL, 0, -1, 2 * wait)], _STATE
        )
        parts = Delays.blank(wait, default, has_amounts), LabelFeed.blank(), Plan(Log.blank(ACTION))
        return cls(default, in_order, *parts, state, np.zeros(len(parts[0].ages), np.int64))

    def awaits_labels(self) -> bool:
        """Whether silence means nothing for now, since labels that are due have not come."""
        return self.default != NO_LABEL and not self.feed.is_flowing()

    def see_event(self, events: EventQueue, number: int, now: float, draws_labels: bool) -> None:
        state = self.state[0]
        if self.delays.cursors[0] < 0:
            self.start_counting(events, number, now)
        state["next_number"] = number + 1
        state["events"] += 1
        self.pass_time(events, now, state["expected_rate"] * draws_labels)

    def pass_time(self, events: EventQueue, now: float, expected_labels: float) -> None:
        if self.feed.pass_time(now, expected_labels) and self.default != NO_LABEL:
            self.give_up(events)

    def see_label(self, event: Any, label: int, now: float, start: float) -> None:
        """An event is about to get this label, which may take the place of another."""
        state, before, hold = self.state[0], event["label"], self.state[0]["hold_seconds"]
        age = max(now - event["since"], 0.0) if event["since"] > NEVER else 0.0
        if before >= 0 and before != self.default:
            self.delays.count_label(before, event["delay"] + hold, -1.0)
            self.delays.count_correction(age - event["delay"])
        if label >= 0 and label != self.default:
            self.delays.count_label(label, age + hold, 1.0)
            state["labels"] += 1
            if label != state["commonest"]:
                self.feed.see_label(now, start, self.delays.ages[len(self.delays.ages) - 1])
        event["delay"] = age

    def teach_if_prompt(self, events: EventQueue, event: Any) -> None:
        """After a new label. What takes back an earlier one is never held."""
        state, label = self.state[0], event["label"]
        if label >= 0 and label == event["learned"]:  # another amount in the same range
            self.plan_lesson(event, label, label, True, 0)
        held = self.in_order or state["holds"] or state["hold_seconds"] > 0
        if label == UNKNOWABLE or event["learned"] >= 0 or not held:
            self.teach(events, event, self.lesson_of(label), False, 0)
        if label == self.default:
            state["first_unlabelled"] = max(state["first_unlabelled"], 0)
        if state["first_unlabelled"] >= 0 and not (self.in_order or state["hold_seconds"] > 0):
            self.teach_labelled_prefix(events)

    def teach_labelled_prefix(self, events: EventQueue) -> None:
        """Events that all have their labels are a fair sample, and need wait for no pass."""
        state = self.state[0]
        for position in range(events.position_of(state["first_unlabelled"]), events.log.tail()):
            event = events.at(position)
            if event["label"] == NO_LABEL:
                return
            if event["label"] != GONE:
                self.teach_finally(events, event)
            state["first_unlabelled"] = event["number"] + 1

    def teach_finally(self, events: EventQueue, event: Any) -> None:
        self.teach(events, event, self.lesson_of(event["label"]), self.default != NO_LABEL, 0)

    def lesson_of(self, label: int) -> int:
        """A label that only confirms the default changes nothing."""
        return NO_LABEL if label == self.default else label

    @not_inlined
    def teach(self, events: EventQueue, event: Any, label: int, turn: bool, round_: int) -> None:
        """Have the models know the event by `label`, or as silent if that is `NO_LABEL`.

        Each event has one `turn` to be learned as the default. A label adds its class, and removes
        an example of the default, whether the turn has been or is yet to come.
        """
        if turn and event["learned"] >= 0 and label != event["learned"]:
            self.change(event, label, False, round_)
        self.change(event, label, turn, round_)
        if self.default == NO_LABEL and not self.in_order and label != NO_LABEL:
            events.finish(event)

    @not_inlined
    def change(self, event: Any, label: int, turn: bool, round_: int) -> None:
        before, had_turn = event["learned"], event["had_turn"]
        has_turn = had_turn or turn
        add, remove = self.counted_as(label, has_turn), self.counted_as(before, had_turn)
        if add == remove:
            add = remove = NO_LABEL
        teach = add != NO_LABEL
        ahead, was_ahead = label >= 0 and not has_turn, before >= 0 and not had_turn
        if ahead and not was_ahead:
            remove = self.default
        if was_ahead and not (ahead or teach):
            add = self.default
        event["learned"], event["had_turn"] = label, has_turn
        if add != NO_LABEL or remove != NO_LABEL:
            action = self.plan_lesson(event, add, remove, teach, round_)
            action["counts"] = before == NO_LABEL and not had_turn

    def plan_lesson(self, event: Any, add: int, remove: int, teach: bool, round_: int) -> Any:
        action = self.plan.append(event["number"])
        action["add"], action["remove"], action["teach"] = add, remove, teach
        action["amount"], action["round"] = event["amount"], round_
        action["by_score"] = event["number"] < self.state[0]["round_number"]
        action["is_commonest"] = add == self.state[0]["commonest"]
        return action

    def counted_as(self, label: int, had_turn: bool) -> int:
        if label == NO_LABEL and had_turn:
            return self.default
        return max(label, NO_LABEL)

    def round_is_due(self, now: float) -> bool:
        state, wait = self.state[0], self.delays.ages[len(self.delays.ages) - 1]
        long_ago = now - state["time"] >= _ROUND_SHARE * wait
        return state["events"] >= (_FEWEST_ROUND_EVENTS if long_ago else _ROUND_EVENTS)

    @not_inlined
    def hold_round(self, events: EventQueue, now: float, idle: bool) -> None:
        """The passes get no further than the last label, since a file of them may be to come."""
        state, delays = self.state[0], self.delays
        if self.awaits_labels() or delays.cursors[0] < 0 or now == NEVER:
            return
        stopped, paced = self.feed.has_stopped(now), self.feed.last_label() > NEVER
        reached = self.feed.last_label() if paced and not (idle or stopped) else now
        self.count_since_last_round(events, now, reached)
        state["holds"], state["hold_seconds"] = delays.estimate(), delays.hold_seconds()
        state["expected_rate"], state["commonest"] = delays.expected_rate(), delays.commonest()
        if self.in_order:
            return
        if state["expected_rate"] and self.default != NO_LABEL:
            state["half_life"] = self.rates_half_life()
        # The oldest first, so that the freshest events are the last that the models see.
        for j in range(len(delays.ages) - 1, -1, -1):
            if self.default == NO_LABEL or delays.shares[self.default, j] > 0:
                self.run_pass(events, j, self.tmp_starts[j], delays.cursors[j + 1], now)

    def count_since_last_round(self, events: EventQueue, now: float, reached: float) -> None:
        state, delays, end = self.state[0], self.delays, self.state[0]["next_number"]
        expected = state["expected_rate"] * state["events"]
        delays.fade(now - state["time"], max(state["labels"], expected))
        delays.count_passed(0, events.number_after(delays.cursors[0], reached, end))
        for j in range(len(delays.ages)):
            start = self.tmp_starts[j] = delays.cursors[j + 1]
            delays.count_passed(j + 1, events.number_after(start, reached - delays.ages[j], end))
        if state["time"] > NEVER and state["events"]:
            change = (now - state["time"]) / state["events"] - state["interval"]
            state["interval"] += change / min(state["rounds"], _INTERVAL_ROUNDS)
        state["rounds"] += 1
        state["time"], state["round_number"] = now, end
        state["events"] = state["labels"] = 0

    def rates_half_life(self) -> float:
        """The median delay, or the time in which enough labels come to give rates a meaning.

        A label is that old when it comes, so a longer memory only blurs what has changed since.
        """
        delays, state = self.delays, self.state[0]
        seconds_a_label = state["interval"] / state["expected_rate"]
        return max(delays.quantile(self.default, 0.5), _RATED_LABELS * seconds_a_label)

    def run_pass(self, events: EventQueue, j: int, start: int, stop: int, now: float) -> None:
        state, shares = self.state[0], self.delays.shares
        for position in range(events.position_of(start), events.position_of(stop)):
            event = events.at(position)
            label, learned = event["label"], event["learned"]
            if label == GONE:
                continue
            label, turn = self.lesson_of(label), False
            if label >= 0 and now - event["since"] - event["delay"] < state["hold_seconds"]:
                label = learned
            if self.default != NO_LABEL:
                turn = not event["had_turn"] and _draw(event, True) < shares[self.default, j]
            elif label >= 0 and _draw(event, False) >= shares[label, j]:
                label = learned
            if turn or label != learned:
                self.teach(events, event, label, turn, state["rounds"])

    def start_counting(self, events: EventQueue, number: int, now: float) -> None:
        """Events that are there already, as after an upgrade, have passed their ages uncounted."""
        self.delays.count_passed(0, number)
        for j in range(len(self.delays.ages)):
            self.delays.count_passed(
                j + 1, events.number_after(0, now - self.delays.ages[j], number)
            )

    def give_up(self, events: EventQueue) -> None:
        """The labels of an outage have not come, so its events' silence means nothing."""
        state = self.feed.state[0]
        for position in range(events.log.head(), events.log.tail()):
            event = events.at(position)
            if event["label"] != GONE and state["lost_from"] <= event["since"] <= state["lost_to"]:
                event["label"] = event["learned"] = UNKNOWABLE

    def take_back(self, time: float) -> None:
        """Nothing has happened after `time`, whatever wrong times have said."""
        feed = self.feed.state[0]
        self.state[0]["time"] = min(self.state[0]["time"], time)
        feed["last_label"], feed["deadline"] = min(feed["last_label"], time), -math.inf
