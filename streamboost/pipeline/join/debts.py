"""Takes examples back from models that cannot unlearn.

An event that was learned as silent, and then gets a label, has taught the models one example too
many. So has a label that is corrected. That is a *debt*, and it is paid by leaving out the next
example of that class to which the champion gave about the same prediction. Any kind of model then
learns the true mix of classes, at every level of risk.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.join.plan import ACTION

BANDS = 17  # of predictions. Band 0 is for events whose prediction is not known


class Debts:
    def __init__(self) -> None:
        self.owed = np.zeros((0, BANDS))  # by class and band, in units of weight

    def concern(self, actions: NDArray[Any]) -> bool:
        """Whether these actions may pay a debt or make one."""
        only_counted = (actions["add"] != NO_LABEL) & ~actions["teach"]
        return bool(self.owed.any() or (only_counted | (actions["remove"] != NO_LABEL)).any())

    def settle(
        self, actions: NDArray[Any], weights: Floats, classes: int, bands_of: Callable[[Ints], Ints]
    ) -> Floats:
        """The weight with which each action teaches. `bands_of` takes a label for each action."""
        if not self.concern(actions):
            return np.where(actions["teach"], weights, 0.0)
        if (missing := classes - len(self.owed)) > 0:
            self.owed = np.pad(self.owed, ((0, missing), (0, 0)))
        bands = [bands_of(actions[side]) * actions["by_score"] for side in ("add", "remove")]
        weights = np.array(weights)
        pay_debts(self.owed, np.ascontiguousarray(actions), *bands, weights)
        return weights


def _pay(
    owed: Floats, actions: NDArray[Any], added_in: Ints, removed_from: Ints, weights: Floats
) -> None:
    """Each event's weight is replaced by what is left of it to teach."""
    for i in range(len(actions)):
        add, remove, weight = actions[i]["add"], actions[i]["remove"], weights[i]
        weights[i] = 0.0
        if add != NO_LABEL:
            debt = owed[add, added_in[i]]
            paid = min(max(debt, 0.0), weight) if actions[i]["teach"] else weight
            owed[add, added_in[i]], weights[i] = debt - paid, weight - paid
        if remove != NO_LABEL:  # last, or an amount corrected within its range would pay for itself
            owed[remove, removed_from[i]] += weight


pay_debts = EntryPoint(
    _pay,
    lambda: (np.zeros((2, 2)), np.zeros(1, ACTION), *np.zeros((2, 1), np.int64), np.zeros(1)),
)
