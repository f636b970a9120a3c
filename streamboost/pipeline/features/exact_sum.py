"""Sums from which a value can be taken away again exactly.

A window's sum therefore neither drifts nor differs after a restart. It is a fixed-point number
in digits of 26 bits, the lowest first. Each digit has an int64 of its own, so adding never carries.
"""

import numpy as np

from streamboost.core.jit import Ints, kernel

# Two digits fit a float exactly. Eight reach from the unit to 2**128, past any sum of features.
DIGITS, _BITS, _FRACTION_BITS = 8, 26, 80
_BASE = 1 << _BITS
_PLACE_VALUES = 2.0 ** (_BITS * np.arange(DIGITS) - _FRACTION_BITS)


@kernel
def add(digits: Ints, value: float) -> None:
    """What lies below 2**-80 is dropped, alike for a value and its negative."""
    for place in range(DIGITS - 1, -1, -1):
        digit = int(value / _PLACE_VALUES[place])
        digits[place] += digit
        value -= digit * _PLACE_VALUES[place]


@kernel
def _carry(digits: Ints, sign: int) -> None:
    """Multiply by `sign`, and bring all digits but the highest into the range of the base."""
    carry = 0
    for place in range(DIGITS - 1):
        total = sign * digits[place] + carry
        digits[place], carry = total & (_BASE - 1), total >> _BITS
    digits[DIGITS - 1] = sign * digits[DIGITS - 1] + carry


@kernel
def rounded(digits: Ints) -> float:
    """The nearest float. It overwrites the digits."""
    _carry(digits, 1)
    sign = -1 if digits[DIGITS - 1] < 0 else 1
    _carry(digits, sign)
    top = DIGITS - 1
    while top > 3 and digits[top] == 0:
        top -= 1
    high = float(digits[top] * _BASE + digits[top - 1])
    low = float(digits[top - 2] * _BASE + digits[top - 3])
    # Both are exact, so their sum is rounded once. Lower digits can only break a tie.
    for place in range(top - 3):
        if digits[place]:
            low += 0.5
            break
    return sign * (high * _PLACE_VALUES[top - 1] + low * _PLACE_VALUES[top - 3])
