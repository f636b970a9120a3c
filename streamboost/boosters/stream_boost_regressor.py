"""The default model for amounts, which takes raw events."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from streamboost.boosters._amounts.reasons import explain_amounts
from streamboost.boosters._amounts.state import AmountStack
from streamboost.boosters._stack import reasons
from streamboost.boosters._stack.model import StackModel
from streamboost.core.amount_engine import AmountEngine
from streamboost.core.jit import Floats
from streamboost.core.regressor import Regressor
from streamboost.core.state import State
from streamboost.core.values import Features


@dataclass(eq=False)
class StreamBoostRegressor(StackModel[AmountEngine], Regressor):
    """Boosted trees that predict an amount from a raw event: its mean, and any quantiles.

    It reads events as `StreamBoost` does, and has the same trees and regressions. They learn the
    label after a transform that follows its scale, skew and trend. A second, smaller model predicts
    the size of their error, and the errors of recent predictions calibrate the quantiles.

    Parameters
    ----------
    seed
        Makes the model repeatable.
    window
        Examples in the long memory. They are part of a saved model, at one byte a feature.

    Examples
    --------
    >>> from streamboost import boosters
    >>> model = boosters.StreamBoostRegressor(seed=1)
    >>> for i in range(3000):
    ...     event = {"depot": f"d{i % 5}", "km": i % 23}
    ...     model.learn_one(event, 10 * (i % 5) + 3 * (i % 23) + i * i % 7)
    >>> event = {"depot": "d4", "km": 12}
    >>> round(model.predict_one(event))
    78
    >>> low, high = model.predict_quantiles_one(event, [0.05, 0.95]).values()
    >>> 74 < low < high < 82
    True
    >>> next(iter(model.explain_one(event)))
    'depot'
    """

    def _new_engine(self) -> AmountEngine:
        return AmountEngine(self._fresh, self._new_columns())

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        return AmountStack.blank(d, size_factor, self.window, self._entropy)

    def explain_one(self, x: Features) -> dict[Hashable, float]:
        """What each field adds to the mean, in the label's unit.

        Fields come largest in size first, under their flat names. An absent one is listed if its
        absence counts. Last comes `BASELINE`, which has what labels are and have lately been. All
        add up to `predict_one`. The result is empty before the first example.
        """
        return self._explain(self._columns.plain(x), None)[1]

    def debug_one(self, x: Features) -> str | None:
        """`explain_one` as text. None before the first example."""
        event = self._columns.plain(x)
        found = self._explain(event, None)[1]
        return "\n".join(reasons.report(event, found, "+12.6g")) if found else None

    @property
    def _has_reasons(self) -> bool:
        return bool(cast(AmountStack, self._engine.state).scaler.sampled[0])

    def _explain_rows(
        self, rows: Floats, label: Any, sparse: Sequence[Sequence[Hashable]] | None
    ) -> reasons.Contributions:
        with self._leaving_no_trace():
            state, keys = self._engine.lend_state(), self._engine.columns.keys
            return reasons.contributions(explain_amounts, state, keys, rows, 0, sparse)
