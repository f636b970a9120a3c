"""The one prequential loop, which serves single events and batches of every model."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from streamboost.core.jit import INLINED, Flags, Floats
from streamboost.core.state import State

# Indices of classes, with -1 for none, or amounts, with NaN for none.
Labels = NDArray[Any]


class Tripwire(NamedTuple):
    """Lets a caller look at a model between a prediction and the next thing that it learns.

    `call` is given each row whose probability of `label` has reached that row's limit.
    """

    label: Hashable
    limits: Floats
    call: Callable[[int], None]


def has_capacity(state: Any) -> bool:
    """`state.has_capacity()`, or true for a state without that method."""
    return not hasattr(state, "has_capacity") or state.has_capacity()


@overload(has_capacity, strict=False, jit_options=INLINED)
def _compile_has_capacity(state: Any) -> Any:
    return getattr(state.instance_class, "has_capacity", lambda state: True)


def is_labelled(y: Any) -> bool:
    return bool(y >= 0 if isinstance(y, np.integer) else y == y)


@overload(is_labelled, strict=False, jit_options=INLINED)
def _compile_is_labelled(y: Any) -> Any:
    return (lambda y: y >= 0) if isinstance(y, types.Integer) else lambda y: not np.isnan(y)


def prequential(
    state: State,
    X: Floats,
    y: Labels,
    w: Floats,
    ask: Flags,
    out: Floats,
    k: int,
    forward_done: bool,
    watched: int,
    limits: Floats,
) -> int:
    """Predict each row that is asked for, then learn it if it has a label.

    `forward_done` says that the scratch arrays already hold the first row's forward pass.
    Returns the number of rows done, which is fewer if the state must grow for the next one.
    If column `watched` of an answer reaches its row's limit, it returns `~row` at once.
    """
    for i in range(len(y)):
        labelled = is_labelled(y[i])
        if labelled and not has_capacity(state):
            return i
        if (labelled or ask[i]) and (i > 0 or not forward_done):
            state.forward(X[i])
        if ask[i]:
            state.predict(X[i], out[i][:k])
            if i < len(limits) and out[i][watched] >= limits[i]:
                return ~i
        if labelled:
            state.learn(X[i], y[i], w[i])
    return len(y)
