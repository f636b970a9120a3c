"""What the matcher has the processor do with each event, and in which order and pieces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, compiled
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.store.log import Log

# So many actions are unpacked at a time, however many events fall due at once.
_MOST_ACTIONS = 8192

ACTION = np.dtype(
    [
        ("number", "i8"),  # of the event
        ("round", "i8"),  # of the passes that it is part of, or 0
        ("amount", "f8"),  # of `add` or of `score`
        ("old_amount", "f8"),  # of `unscore`
        # Labels: what the models are to have one example more of, and one fewer.
        ("add", "i2"),
        ("remove", "i2"),
        # Labels: what the event is scored with, and is no longer.
        ("score", "i2"),
        ("unscore", "i2"),
        ("ask", "?"),  # predict it
        ("teach", "?"),  # it can serve as the example to add
        ("is_commonest", "?"),  # the class that it adds
        ("counts", "?"),  # each event has one action by which it counts as learned
        ("by_score", "?"),  # its prediction may be looked at, since a round lies between the two
    ],
    align=True,
)


@compiled
class Plan(NamedTuple):
    actions: Log

    def append(self, number: int) -> Any:
        """A new action that does nothing yet."""
        action = self.actions.append()
        action["number"], action["round"] = number, 0
        action["amount"] = action["old_amount"] = 0.0
        action["add"] = action["remove"] = action["score"] = action["unscore"] = NO_LABEL
        action["ask"] = action["teach"] = action["counts"] = action["by_score"] = False
        action["is_commonest"] = False
        return action


def interleave(actions: NDArray[Any]) -> NDArray[Any]:
    """Spread the other classes of each round evenly among the commonest.

    A round after a nightly file would otherwise be a run of one class.
    """
    rounds, commonest = actions["round"], actions["is_commonest"]
    if not rounds.any():
        return actions
    order, starts = np.arange(len(actions)), np.flatnonzero(np.diff(rounds, prepend=0))
    for start, stop in zip(starts.tolist(), [*starts[1:].tolist(), len(rounds)], strict=True):
        if rounds[start]:
            places, common = np.empty(stop - start), commonest[start:stop]
            for side in (common, ~common):
                count = int(np.count_nonzero(side))
                places[side] = (np.arange(count) + 0.5) / max(count, 1)
            order[start:stop] = start + places.argsort(kind="stable")
    return actions.take(order)


def pieces(actions: NDArray[Any], needs_prediction: Flags) -> Iterator[slice]:
    """Runs of actions in which none needs a prediction that is made in the same run."""
    asks, numbers = np.flatnonzero(actions["ask"]), actions["number"]
    needy = np.flatnonzero(needs_prediction & (numbers >= numbers[asks[0]])) if len(asks) else asks
    asked_at = asks[numbers[asks].searchsorted(numbers[needy])]
    start = 0
    while start < len(actions):
        first, last = needy.searchsorted([start, start + _MOST_ACTIONS])
        blocked = np.flatnonzero(asked_at[first:last] >= start)
        stop = int(needy[first + blocked[0]]) if len(blocked) else start + _MOST_ACTIONS
        yield slice(start, stop)
        start = stop
