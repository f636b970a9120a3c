"""The one prequential loop, which serves single events and batches of every model."""

from typing import Any

from numba.extending import overload

from streamboost.core.jit import INLINED, Flags, Floats, Ints
from streamboost.core.state import State


def has_capacity(state: Any) -> bool:
    """`state.has_capacity()`, or true for a state without that method."""
    return not hasattr(state, "has_capacity") or state.has_capacity()


@overload(has_capacity, strict=False, jit_options=INLINED)
def _compile_has_capacity(state: Any) -> Any:
    return getattr(state.instance_class, "has_capacity", lambda state: True)


def prequential(
    state: State, X: Floats, y: Ints, w: Floats, ask: Flags, out: Floats, k: int, forward_done: bool
) -> int:
    """Predict each row that is asked for, then learn it unless its label is -1.

    `forward_done` says that the scratch arrays already hold the first row's forward pass.
    Returns the number of rows done, which is fewer if the state must grow for the next one.
    """
    for i in range(len(y)):
        labelled = y[i] >= 0
        if labelled and not has_capacity(state):
            return i
        if (labelled or ask[i]) and (i > 0 or not forward_done):
            state.forward(X[i])
        if ask[i]:
            state.predict(X[i], out[i][:k])
        if labelled:
            state.learn(X[i], y[i], w[i])
    return len(y)
