"""Follows drift with any rule over any bank, by replacing an ensemble that has gone stale."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.alarm import CusumDetector
from streamboost.boosters.ensemble import Ensemble
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.state import learned_arrays
from streamboost.core.vectors import argmax

# The bytes of each array that an ensemble learns. As bytes they have one type, so that compiled
# code can loop over them without knowing the rule or the bank.
Memory = tuple[NDArray[np.uint8], ...]

# A challenger takes over once it has made this many mistakes fewer in some run of events,
_WINNING_LEAD = 12
# and is given up after this many events.
_TRIAL_EVENTS = 4000


def _memory(ensemble: Ensemble) -> Memory:
    arrays: Any = learned_arrays(ensemble).values()
    return tuple(array.reshape(-1, copy=False).view(np.uint8) for array in arrays)


@kernel
def _copy(source: Memory, target: Memory) -> None:
    for part in range(len(source)):
        old, new = source[part], target[part]
        for i in range(len(old)):
            new[i] = old[i]


@compiled
class Contest(NamedTuple):
    """A lasting rise of the champion's error starts a blank challenger beside it.

    The champion goes on predicting until the challenger has proved better. So a false alarm, or a
    burst of hard events, costs time and loses nothing that was learned.
    """

    champion: Ensemble
    challenger: Ensemble
    alarm: CusumDetector
    trial_left: Ints  # (1,): events; 0 while the challenger rests
    lead: Ints  # (1,): the champion's mistakes less the challenger's, since that was last 0
    tmp_champion: Memory
    tmp_challenger: Memory
    tmp_blank: Memory

    @classmethod
    def blank(cls, champion: Ensemble, challenger: Ensemble, spare: Ensemble) -> Self:
        """From three blank ensembles. The last stays so, for challengers to start from."""
        counts = np.zeros(1, np.int64), np.zeros(1, np.int64)
        memories = map(_memory, (champion, challenger, spare))
        return cls(champion, challenger, CusumDetector.blank(), *counts, *memories)

    def has_capacity(self) -> bool:
        return self.champion.has_capacity() and self.challenger.has_capacity()

    def forward(self, x: Floats) -> None:
        self.champion.forward(x)

    def predict(self, x: Floats, out: Floats) -> None:
        self.champion.predict(x, out)

    def learn(self, x: Floats, y: int, w: float) -> None:
        mistake = int(argmax(self.champion.tmp_p) != y)
        self.champion.learn(x, y, w)
        if self.trial_left[0] > 0:
            self.challenger.forward(x)
            gain = mistake - int(argmax(self.challenger.tmp_p) != y)
            self.challenger.learn(x, y, w)
            self.lead[0] = max(self.lead[0] + gain, 0)
            self.trial_left[0] -= 1
            if self.lead[0] >= _WINNING_LEAD:
                self.promote()
                self.trial_left[0] = 0
        if self.alarm.update(float(mistake)):
            self.enter_challenger()
            self.trial_left[0], self.lead[0] = _TRIAL_EVENTS, 0

    def enter_challenger(self) -> None:
        _copy(self.tmp_blank, self.tmp_challenger)

    def promote(self) -> None:
        _copy(self.tmp_challenger, self.tmp_champion)
