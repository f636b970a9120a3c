"""The kinds of column that a field may have, and which of them a cell can fill."""

import math

from streamboost.core.batch import (
    HAS_BASE64,
    HAS_HASH,
    HAS_NUMBER,
    HAS_TIME,
    HAS_WORDS,
    IS_CLOCK,
    IS_NUMBER,
    IS_STRING,
    IS_VECTOR,
    LOOKS_LIKE_BASE64,
    LOOKS_LIKE_NUMBER,
    LOOKS_LIKE_TIME,
)
from streamboost.core.jit import kernel
from streamboost.core.times import is_likely_time, unix_seconds
from streamboost.core.values import LONG_ID
from streamboost.features import rates

NUMBER, CATEGORY, TEXT, TIME, BASE64, VECTOR = range(6)
# The second parts of the keys of a field's columns of one kind, which lie side by side.
PARTS: dict[int, tuple[str | None, ...]] = {
    NUMBER: (None,),
    CATEGORY: rates.COLUMNS,
    TEXT: ("length",),
    TIME: ("hour", "weekday", "days"),
    BASE64: ("decimal",),
    VECTOR: ("norm",),
}
# For a field to which the user has given none, and for a cell that the given kind rules out.
ANY, LEFT_OUT = -1, -2
_NUMBER, _CATEGORY, _TEXT, _TIME, _BASE64, _VECTOR = (1 << kind for kind in range(6))


@kernel
def readings(flags: int, number: float, given: int) -> tuple[int, int, int]:
    """Three sets of kinds, as bits. The cell fills its field's columns of them all.

    If the field has none, the *sure* ones are added at once, the *doubtful* ones when they have
    recurred, and the *allowed* ones never.
    """
    is_numeric = flags & (IS_NUMBER | HAS_NUMBER) != 0
    in_base64 = _BASE64 * (flags & HAS_BASE64 != 0)
    padded = _BASE64 * (flags & LOOKS_LIKE_BASE64 != 0)
    if given == LEFT_OUT:
        return 0, 0, 0
    if flags & IS_VECTOR:
        return _VECTOR, 0, 0
    if given == NUMBER:
        return _NUMBER * (is_numeric or flags & LOOKS_LIKE_TIME != 0), padded, in_base64
    is_time = flags & HAS_TIME != 0 or (is_numeric and not math.isnan(unix_seconds(number)))
    if given == TIME:
        return _TIME * is_time, 0, 0
    category, text = _CATEGORY * (flags & HAS_HASH != 0), _TEXT * (flags & HAS_HASH != 0)
    if given != ANY:
        return category | text * (given == TEXT), 0, text
    if flags & LOOKS_LIKE_TIME:
        return _TIME, 0, 0
    if flags & IS_CLOCK and is_time:
        return _TIME, 0, _NUMBER | category * (flags & IS_STRING != 0)
    time = _TIME * (is_numeric and is_likely_time(number))
    if flags & IS_NUMBER:
        return _NUMBER, time | category * (abs(number) >= LONG_ID), 0
    words = _TEXT * (flags & HAS_WORDS != 0)
    if not flags & IS_STRING:  # derived
        return _NUMBER * is_numeric | category | words, time, text
    if flags & LOOKS_LIKE_NUMBER:
        return 0, _NUMBER | category | words | time, text
    return category | words, _NUMBER * is_numeric | time | padded, text | in_base64
