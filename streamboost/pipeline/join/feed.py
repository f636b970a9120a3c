"""Notices when labels that are due fail to come, so that their absence is not taken for silence."""

from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, compiled
from streamboost.pipeline.times import NEVER

FLOWING, SILENT, CATCHING_UP = range(3)
# A feed is silent when so many labels have been missed. Chance does that once in 22,000 times.
_MISSED_LABELS = 10.0
_MISSED_IN_AN_OUTAGE = 25.0  # labels that come in clusters miss ten more often
# After a shorter outage than this share of the wait, it does more harm to await a backlog that may
# never come than to do without it.
_SHORTEST_OUTAGE = 0.1
_SILENCES_KEPT = 8  # so that those of a week of nightly files are, with a weekend
_UNUSUAL = 1.5  # times the usual silence
# Once the labels of a silence are coming in, the rest have this share of its length to follow.
_DELIVERY_SHARE, _LONGEST_DELIVERY = 1 / 24, 3600.0

_STATE = np.dtype(
    [
        ("status", "i8"),
        ("missed", "f8"),  # labels that were expected and have not come
        ("last_label", "f8"),  # its time
        ("deadline", "f8"),  # for catching up
        # The events whose labels are lost if it does not, or `NEVER` after a usual silence.
        ("lost_from", "f8"),
        ("lost_to", "f8"),
    ]
)


@compiled
class LabelFeed(NamedTuple):
    """A nightly file is a feed that is silent all day, and catches up at night."""

    state: Any  # (1,)
    silences: Floats  # the lengths of the last ones, the latest first

    @classmethod
    def blank(cls) -> "LabelFeed":
        state = np.array([(FLOWING, 0, NEVER, NEVER, NEVER, NEVER)], _STATE)
        return cls(state, np.zeros(_SILENCES_KEPT))

    def is_flowing(self) -> bool:
        return self.state[0]["status"] == FLOWING

    def last_label(self) -> float:
        return self.state[0]["last_label"]

    def usual_silence(self) -> float:
        """The second longest, so that one outage does not make the next one usual."""
        longest = second = 0.0
        for i in range(_SILENCES_KEPT):
            second = max(second, min(longest, self.silences[i]))
            longest = max(longest, self.silences[i])
        return second if second else longest

    def has_stopped(self, now: float) -> bool:
        """Whether it is behind, and for longer than it usually is."""
        state = self.state[0]
        if state["status"] == CATCHING_UP:
            return state["lost_to"] > NEVER
        return (
            state["missed"] >= _MISSED_IN_AN_OUTAGE
            and now - state["last_label"] > _UNUSUAL * self.usual_silence()
        )

    def pass_time(self, now: float, expected_labels: float) -> bool:
        """Returns whether the labels of an outage are given up for lost."""
        state = self.state[0]
        state["missed"] += expected_labels
        if state["status"] != CATCHING_UP:
            state["status"] = SILENT if state["missed"] >= _MISSED_LABELS else FLOWING
        elif now > state["deadline"]:
            state["status"], state["missed"] = FLOWING, 0.0
            return state["lost_to"] > NEVER
        return False

    def see_label(self, now: float, start: float, wait: float) -> None:
        """`start` is the time of the stream's first event."""
        state = self.state[0]
        if state["status"] == SILENT:
            silence, stopped = now - state["last_label"], self.has_stopped(now)
            state["lost_from"] = state["last_label"] - silence
            state["lost_to"] = now if stopped and silence > _SHORTEST_OUTAGE * wait else NEVER
            state["deadline"] = now + min(silence, wait)
            # The expected number is rough, so half of it will do.
            state["status"], state["missed"] = CATCHING_UP, state["missed"] / 2
            self.remember(silence)
        elif state["last_label"] == NEVER and start > NEVER:
            self.remember(now - start)
        state["missed"] = 0.0 if state["status"] == FLOWING else state["missed"] - 1.0
        if state["missed"] <= 0.0 or state["lost_to"] == NEVER:
            delivery = min(_DELIVERY_SHARE * self.silences[0], _LONGEST_DELIVERY)
            state["deadline"], state["lost_to"] = min(state["deadline"], now + delivery), NEVER
        state["last_label"] = now

    def remember(self, silence: float) -> None:
        for i in range(_SILENCES_KEPT - 1, 0, -1):
            self.silences[i] = self.silences[i - 1]
        self.silences[0] = silence
