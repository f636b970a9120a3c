"""Labels and feature names as JSON, with their types kept."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamboost.core.errors import FormatError, InputError

_PLAIN = (str, int, float, bool, type(None))
_NUMPY = {
    kind.__name__: kind
    for kind in (
        *(np.bool_, np.str_, np.float16, np.float32, np.float64),
        *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    )
}


def to_json(value: Any) -> Any:
    """Plain values as they are, tuples as lists, NumPy's scalars as `{type: value}`."""
    if type(value) in _PLAIN:
        return value
    if type(value) is tuple:
        return [to_json(item) for item in value]
    if isinstance(value, np.generic) and value.dtype.type.__name__ in _NUMPY:
        return {value.dtype.type.__name__: value.item()}
    raise InputError(
        f"cannot save the name or label {value!r} of type {type(value).__name__}: "
        "use strings, numbers or booleans"
    )


def from_json(value: Any) -> Hashable:
    """The inverse of `to_json`."""
    if isinstance(value, list):
        return tuple(from_json(item) for item in value)
    if not isinstance(value, dict):
        return value
    try:
        ((kind, item),) = value.items()
        if type(item) not in _PLAIN:
            raise TypeError
        return _NUMPY[kind](item)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise FormatError(f"{value!r} is not a stored name or label") from None
