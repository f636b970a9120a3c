"""What a string spells: a number, a time, an address, a place, or tags that are joined.

Compiled code picks out the few strings that may be any of these, so the others cost little.
"""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.amounts import quoted_number
from streamboost.core.batch import (
    CELL,
    HAS_BASE64,
    HAS_NUMBER,
    HAS_TIME,
    HAS_WORDS,
    LOOKS_LIKE_BASE64,
    LOOKS_LIKE_NUMBER,
    LOOKS_LIKE_TIME,
    Batch,
    Strings,
)
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Flags, Ints, kernel
from streamboost.core.times import hour_of_day, parse_duration, parse_written_time
from streamboost.core.values import VALUE_LIMIT, int64
from streamboost.features.shapes import digits
from streamboost.features.shapes.addresses import address_parts
from streamboost.features.shapes.derived import DerivedValues
from streamboost.features.text import CodePoints, Words

# What a string may be, going by its characters.
_AMOUNT, _TIME, _NUMBERS, _ADDRESS, _DURATION, _JOINED = 1, 2, 4, 8, 16, 32
# What an ASCII character is. The last entry stands for all others.
_DIGIT, _LOWER, _UPPER, _SPACE, _DOT, _COLON, _JOINER, _DOLLAR, _DASH = (1 << i for i in range(9))
_AMPERSAND, _EQUALS = 1 << 9, 1 << 10
_QUERY = _AMPERSAND | _EQUALS  # "a=1&b=2", but not "R&D"
_LETTER = _LOWER | _UPPER
_CLASSES = np.array(
    [
        _DIGIT * c.isdigit()
        | _LOWER * c.islower()
        | _UPPER * c.isupper()
        | _SPACE * c.isspace()
        | _DOT * (c == ".")
        | _COLON * (c == ":")
        | _JOINER * (c in ",|;")
        | _AMPERSAND * (c == "&")
        | _EQUALS * (c == "=")
        | _DOLLAR * (c == "$")
        | _DASH * (c in "-/")
        for c in map(chr, range(128))
    ]
)
_LAST_CLASS, _DURATION_MARK = len(_CLASSES) - 1, ord("P")
_LONGEST_AMOUNT, _LONGEST_UNIT, _LONGEST_CURRENCY = 40, 8, 3
_LONGEST_TIME = 80  # JavaScript's, with the name of its zone
_LONGEST_ADDRESS = 2000
_LETTERS_OF_A_POINT = len("SRID" + "POINT")

_DECIMAL = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d\d?)?"
_SEVERAL_NUMBERS = re.compile(
    rf"(?:(?:SRID=\d+;)?POINT ?|geo:)?[({{]?({_DECIMAL}(?:(?: ?[,;|] ?| ){_DECIMAL})+)[)}}]?"
)
_BETWEEN_NUMBERS = re.compile(r"[,;| ]+")
_MOST_COORDINATES = 4  # a box has four
_LONGEST_SUMMARISED = 16


def read_shapes(
    batch: Batch, strings: Strings, points: CodePoints, is_code: Flags, derived: DerivedValues
) -> None:
    """Add to the strings' cells, and to `derived`. `is_code` marks the fields to leave alone."""
    cells = batch.cells.values
    shapes = np.empty(len(points.places), np.uint8)
    if not find_shapes(*points, cells, is_code, shapes):
        return
    chosen = np.flatnonzero(shapes)
    places = points.places[chosen]
    rows = batch.cells.starts.searchsorted(places, "right") - 1
    columns = chosen, shapes[chosen], rows, cells["field"][places]
    found = [
        read_shape(strings.texts[i], shape, derived, row, batch.names[field])
        for i, shape, row, field in zip(*(column.tolist() for column in columns), strict=True)
    ]
    flags, cells["number"][places], cells["utc_offset"][places] = zip(*found, strict=True)
    cells["flags"][places] |= np.array(flags, np.uint32)


def read_shape(
    text: str, shape: int, derived: DerivedValues, row: int, field: Any
) -> tuple[int, float, float]:
    """The flags, the number and the offset from UTC that the string's cell gets."""
    words = HAS_WORDS if shape & _JOINED else 0
    if shape & _TIME:
        if time := parse_written_time(text):
            offset: Any = time.utcoffset()
            return HAS_TIME | LOOKS_LIKE_TIME, time.timestamp(), offset.total_seconds()
        if (hour := hour_of_day(text)) is not None:
            derived.add(row, field, "hour", hour)
            return 0, 0.0, 0
    if shape & _AMOUNT and (number := quoted_number(text)) is not None:
        # "101,205" may be two ids, and "2x" a code.
        is_sure = "." in text and not text[-1].isalpha()
        return HAS_NUMBER | (LOOKS_LIKE_NUMBER if is_sure else words), digits.masked(number), 0
    if shape & _DURATION and (seconds := parse_duration(text)) is not None:
        return HAS_NUMBER, seconds, 0
    if shape & _NUMBERS and (found := _SEVERAL_NUMBERS.fullmatch(text)):
        _add_numbers(derived, row, field, _BETWEEN_NUMBERS.split(found[1]))
        return 0, 0.0, 0
    if shape & _ADDRESS:
        for reading, part in address_parts(text).items():
            derived.add(row, field, reading, part)
    return words, 0.0, 0


def _add_numbers(derived: DerivedValues, row: int, field: Any, texts: list[str]) -> None:
    numbers = [digits.masked(min(max(float(text), -VALUE_LIMIT), VALUE_LIMIT)) for text in texts]
    if len(numbers) <= _MOST_COORDINATES:
        for i, number in enumerate(numbers):
            derived.add(row, field, f"coordinate {i}", number)
        return
    derived.add_summary(row, field, numbers)
    if len(numbers) > _LONGEST_SUMMARISED:
        derived.add_vector(row, field, numbers)


@kernel
def _shape(characters: Words, start: int, stop: int) -> int:
    """What a string may be that is no plain number."""
    seen, last, length = 0, 0, stop - start
    numerals = letters = dots = digits_after_letters = spaces = 0
    for at in range(start, stop):
        kind = _CLASSES[min(int64(characters[at]), _LAST_CLASS)]
        numerals, letters = numerals + (kind == _DIGIT), letters + (kind & _LETTER != 0)
        dots, spaces = dots + (kind == _DOT), spaces + (kind == _SPACE)
        digits_after_letters += last & _LETTER != 0 and kind == _DIGIT
        seen, last = seen | kind, kind
    first = _CLASSES[min(int64(characters[start]), _LAST_CLASS)]
    is_joined = seen & _JOINER != 0 or seen & _QUERY == _QUERY
    shape = _JOINED * (is_joined and not spaces and length > 2)
    if first & _LETTER:  # "USD 5", "R$5"
        is_amount = letters <= _LONGEST_CURRENCY and seen & (_SPACE | _DOLLAR) != 0
    else:  # a digit follows a letter once in 1e5, but again and again in a hexadecimal id
        is_amount = letters <= _LONGEST_UNIT and digits_after_letters < 2
    if numerals and is_amount and length <= _LONGEST_AMOUNT and not seen & _COLON:
        shape |= _AMOUNT
    is_date = numerals >= 8 and (seen & _DASH != 0 or dots == 2 or letters > 0)
    is_date = is_date and digits_after_letters < 2 and (letters <= 4 and not first & _LETTER)
    is_dot_net = first == _DASH and last == _DASH and numerals >= 8
    if length <= _LONGEST_TIME and (
        is_date or (numerals >= 3 and seen & _COLON != 0 and dots < 3) or is_dot_net
    ):
        shape |= _TIME
    if dots and seen & (_JOINER | _SPACE) and 2 * (letters - _LETTERS_OF_A_POINT) < numerals:
        shape |= _NUMBERS * (numerals > 2)
    if seen & (_DOT | _COLON) and length <= _LONGEST_ADDRESS and not (spaces and first & _LETTER):
        shape |= _ADDRESS
    if characters[start] == _DURATION_MARK and numerals and last == _UPPER and length < 30:
        shape |= _DURATION
    return shape


def _mark_shapes(
    characters: Words, starts: Ints, places: Ints, cells: Any, is_code: Flags, shapes: NDArray[Any]
) -> bool:
    """Read the simplest strings, and write what each other may be. Returns whether any may."""
    any_shape = False
    for i in range(len(places)):
        cell, start, stop = cells[places[i]], starts[i], starts[i + 1]
        shapes[i] = 0
        if start == stop or is_code[cell["field"]] or cell["flags"] & HAS_TIME:
            continue
        number, has_point = digits.decimal(characters, start, stop)
        if math.isnan(number):
            number = digits.boolean(characters, start, stop)
        if not math.isnan(number):
            cell["number"] = digits.masked(number)
            cell["flags"] |= HAS_NUMBER | LOOKS_LIKE_NUMBER * has_point
            continue
        shape = _shape(characters, start, stop)
        number, is_padded = digits.base64(characters, start, stop)
        if not math.isnan(number) and (is_padded or not shape & (_AMOUNT | _DURATION)):
            cell["number"] = number
            cell["flags"] |= HAS_BASE64 | LOOKS_LIKE_BASE64 * is_padded
        elif shape == _JOINED:
            cell["flags"] |= HAS_WORDS
        else:
            shapes[i] = shape
            any_shape |= shape != 0
    return any_shape


find_shapes = EntryPoint(
    _mark_shapes,
    lambda: [np.zeros(1, kind) for kind in (np.uint32, np.int64, np.int64, CELL, bool, np.uint8)],
)
