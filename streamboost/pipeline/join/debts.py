"""Takes examples back from models that cannot unlearn.

An event that was learned as silent, and then gets a label, has taught the models one example too
many. So has a label that is corrected. That is a *debt*, and it is paid by leaving out the next
example of that class to which the champion gave about the same probability. Any kind of model then
learns the true mix of classes, at every level of risk.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import NO_LABEL
from streamboost.pipeline.join.plan import ACTION
from streamboost.scoring.predictions import Predictions

# A band is 1 wide in log-odds. Band 0 is for events whose probability is not known.
_EDGES = 1 / (1 + np.exp(-np.arange(-7.0, 8.0)))
_BANDS = len(_EDGES) + 2


class Debts:
    def __init__(self) -> None:
        self.owed = np.zeros((0, _BANDS))  # by class and band, in units of weight

    def concern(self, actions: NDArray[Any]) -> bool:
        """Whether these actions may pay a debt or make one."""
        only_counted = (actions["add"] != NO_LABEL) & ~actions["teach"]
        return bool(self.owed.any() or (only_counted | (actions["remove"] != NO_LABEL)).any())

    def settle(
        self, actions: NDArray[Any], weights: Floats, champion: Predictions, columns: Ints
    ) -> Floats:
        """The weight with which each action teaches. `columns` places labels in the predictions."""
        if not self.concern(actions):
            return np.where(actions["teach"], weights, 0.0)
        if (missing := len(columns) - len(self.owed)) > 0:
            self.owed = np.pad(self.owed, ((0, missing), (0, 0)))
        bands = [_bands(actions, side, champion, columns) for side in ("add", "remove")]
        weights = np.array(weights)
        pay_debts(self.owed, np.ascontiguousarray(actions), *bands, weights)
        return weights


def _bands(actions: NDArray[Any], side: str, champion: Predictions, columns: Ints) -> Ints:
    column, bands = columns[actions[side]], np.zeros(len(actions), np.int64)
    usable = actions["by_score"] & (actions[side] != NO_LABEL)
    rows = np.flatnonzero(usable & (column >= 0) & (column < champion.n_classes))
    found = 1 + _EDGES.searchsorted(champion.probabilities[rows, column[rows]])
    bands[rows] = found * champion.known[rows, column[rows]]
    return bands


def _pay(
    owed: Floats, actions: NDArray[Any], added_in: Ints, removed_from: Ints, weights: Floats
) -> None:
    """Each event's weight is replaced by what is left of it to teach."""
    for i in range(len(actions)):
        add, remove, weight = actions[i]["add"], actions[i]["remove"], weights[i]
        if remove != NO_LABEL:
            owed[remove, removed_from[i]] += weight
        weights[i] = 0.0
        if add != NO_LABEL:
            debt = owed[add, added_in[i]]
            paid = min(max(debt, 0.0), weight) if actions[i]["teach"] else weight
            owed[add, added_in[i]], weights[i] = debt - paid, weight - paid


pay_debts = EntryPoint(
    _pay,
    lambda: (np.zeros((2, 2)), np.zeros(1, ACTION), *np.zeros((2, 1), np.int64), np.zeros(1)),
)
