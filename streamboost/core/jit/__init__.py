"""Compiles functions and the methods of named tuples with Numba, on first use.

Kernels run without Numba's reference counting, whose atomic operations on every array of a state
would cost more than the arithmetic. In return a kernel cannot allocate: it uses loops, and scratch
arrays that belong to the state. There is no `fastmath`, so results do not depend on vector width.

Python calls an `entry_point`. A `kernel` is inlined into its callers. An entry point or a
`not_inlined` method, with the kernels that it calls, is a *unit*: it is compiled and cached by
itself, so models share units, and several processes can compile them side by side.
"""

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit.build import entry_point, entry_points
from streamboost.core.jit.kernels import compiled, kernel, not_inlined
from streamboost.core.jit.libraries import CALLABLE, INLINED
from streamboost.core.jit.references import Referrer

__all__ = [
    "CALLABLE",
    "INLINED",
    "Flags",
    "Floats",
    "Ints",
    "Referrer",
    "compiled",
    "entry_point",
    "entry_points",
    "kernel",
    "not_inlined",
]

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
