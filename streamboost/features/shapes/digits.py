"""Compiled reading of the numbers that strings most often spell. Any other string gives NaN."""

import math
import string

import numpy as np

from streamboost.core.jit import kernel
from streamboost.core.times import is_likely_time
from streamboost.core.values import int64
from streamboost.features.text import Words

_ZERO, _POINT, _MINUS, _PADDING = map(ord, "0.-=")
# Past 15 digits the result may be a float beside the nearest, which no tree minds.
_MOST_CHARACTERS = 26
_SHORTEST_MASKED, _KEPT_DIGITS = 1e6, 4
_TRUE, _FALSE = (np.array(list(map(ord, word))) for word in ("true", "false"))
_TO_LOWER_CASE = 0x20
_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_SEXTETS = np.array([_ALPHABET.find(chr(code)) for code in range(128)])
_LONGEST_BASE64 = 24  # 16 bytes hold any decimal


@kernel
def masked(number: float) -> float:
    """A long whole number rounded to its first digits, unless it is likely to be a time.

    Readings are stored, and the string may be the number of a card or a telephone.
    """
    if abs(number) < _SHORTEST_MASKED or number % 1.0 != 0.0 or is_likely_time(number):
        return number
    unit = 10.0 ** (math.floor(math.log10(abs(number))) + 1.0 - _KEPT_DIGITS)
    return float(np.rint(number / unit) * unit)


@kernel
def decimal(characters: Words, start: int, stop: int) -> tuple[float, bool]:
    """Such as -12.50, and whether it has a point."""
    is_negative = characters[start] == _MINUS
    start += is_negative
    if not 0 < stop - start <= _MOST_CHARACTERS:
        return math.nan, False
    number, scale, has_point = 0.0, 1.0, False
    for at in range(start, stop):
        digit = int64(characters[at]) - _ZERO
        if 0 <= digit <= 9:
            number, scale = 10.0 * number + digit, scale * (10.0 if has_point else 1.0)
        elif characters[at] == _POINT and not has_point and start < at < stop - 1:
            has_point = True
        else:
            return math.nan, False
    return (-number if is_negative else number) / scale, has_point


@kernel
def boolean(characters: Words, start: int, stop: int) -> float:
    is_true = stop - start == len(_TRUE)
    if not is_true and stop - start != len(_FALSE):
        return math.nan
    for i in range(stop - start):
        if int64(characters[start + i]) | _TO_LOWER_CASE != (_TRUE[i] if is_true else _FALSE[i]):
            return math.nan
    return 1.0 * is_true


@kernel
def base64(characters: Words, start: int, stop: int) -> tuple[float, bool]:
    """A decimal of Kafka Connect, and whether it is padded. Unpadded, it must have four characters.

    It is a signed big-endian integer, whose scale does not matter to trees. Only its first three
    bytes are kept, so that a secret in Base64 cannot be read back.
    """
    length = stop - start
    if length % 4 or length > _LONGEST_BASE64:
        return math.nan, False
    padding = int(characters[stop - 1] == _PADDING)
    padding += padding > 0 and characters[stop - 2] == _PADDING
    if not padding and length > 4:
        return math.nan, False
    number = 0.0
    for at in range(start, stop - padding):
        sextet = _SEXTETS[min(int64(characters[at]), len(_SEXTETS) - 1)]
        if sextet < 0:
            return math.nan, False
        number = 64.0 * number + sextet - 64 * (at == start and sextet >= 32)
    return float(np.float32(number / 4.0**padding)), padding > 0
