"""Single values: what counts as a number, a category or missing, and a value's text."""

import math
import numbers
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamboost.core.errors import InputError

Features = Mapping[Any, Any]
# A feature's name with one of its categories, or with None where it is a number.
Key = tuple[Hashable, str | None]

# Sums of squares of such values stay finite.
VALUE_LIMIT = 1e30
# Whole numbers below this keep all their digits as floats.
EXACT_FLOATS = 2**53
# From here on a whole number is also read by its digits, as an id.
LONG_ID = 1e15
# For compiled code, where `int` would leave an unsigned number unsigned.
int64: Any = np.int64


def read_value(name: Hashable, value: Any) -> float | str | None:
    """A feature's value as a number within ±VALUE_LIMIT, a category, or None if it is missing."""
    if type(value) is not float:
        if isinstance(value, str):
            return str.__str__(value)
        if value is None or _is_pandas_missing(value):
            return None
        if not isinstance(value, int | numbers.Number | np.bool_) or isinstance(value, complex):
            raise InputError(
                f"feature {name!r} is a {type(value).__name__}; "
                "a feature must be a number, a boolean, a string or None. "
                "StreamBoost also reads times and nested values"
            )
        try:
            value = float(value)  # type: ignore[arg-type]
        except OverflowError:
            return None
    if -VALUE_LIMIT <= value <= VALUE_LIMIT:
        return value
    return math.copysign(VALUE_LIMIT, value) if math.isfinite(value) else None


def is_missing(value: Any) -> bool:
    """Whether a value of any type stands for no value."""
    if isinstance(value, float | np.floating):
        return not math.isfinite(value)
    return value is None or _is_pandas_missing(value)


def as_text(value: Any) -> str:
    """A code or key, whichever way it was written: 7, 7.0 and "7" are one."""
    return str(int(value) if type(value) is float and value.is_integer() else value)


def _is_pandas_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)
