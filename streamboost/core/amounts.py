"""Numbers and amounts of money in text, for a file's cells and for an event's strings."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.values import EXACT_FLOATS, VALUE_LIMIT


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    lakhs = r"(?:,\d\d)*" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}{lakhs}(?:[{thousands}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"\s*[-+−–]?{digits}(?:[eE][+-]?\d+)?\s*")


_NUMBER_TYPES = (int, float, bool)
_THOUSANDS = {".": ",'’ \xa0\u202f", ",": ".'’ \xa0\u202f"}
_NUMBER = {mark: _number_pattern(mark, thousands) for mark, thousands in _THOUSANDS.items()}
_TO_PYTHON = {mark: str.maketrans(f"{mark}−–", ".--", other) for mark, other in _THOUSANDS.items()}
CURRENCY = re.compile(
    r"(?:US|CA|AU|NZ|HK|[ACRS])?\$|[£¥€₹₩₽₺₪₴₦฿₫₱]|zł|Kč|Ft|kr\.?|руб\.?|"
    r"USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|PLN|CZK|HUF|SEK|NOK|DKK|RUB|ZAR|KRW|SGD|HKD"
)
_BESIDE = rf"((?:[-+−–()%\s]|{CURRENCY.pattern}){{0,20}})"
_AMOUNT = re.compile(rf"{_BESIDE}([.,]?\d(?:[\d.,'’\s]*\d)?|-){_BESIDE}")
# What may stand around the digits of an amount, beside a currency or a per cent sign.
_SIGNS = {("", ""): "", ("+", ""): "", ("(", ")"): "-"} | {(minus, ""): "-" for minus in "-−–"}
# As East Asian keyboards type them. NFKC would also make 52 of 5².
_FROM_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－％（）＄￥", "0123456789.,+-%()$¥")
# "120ms", "2.5 kg", "36 months". A letter from a to f straight after digits may be hexadecimal,
# and "11th" and the masked postcode "945xx" are names.
_WITH_UNIT = re.compile(
    r"\s*(-?\d{1,9}(?:[.,]\d+)?)"
    r"(?:\+? [^\W\d]{1,8}|°[CF]?|(?!st|nd|rd|th|xx)[g-zG-Z][a-zB]{0,2})\s*"
)
# What producers write in place of a number that they do not have.
NO_NUMBER = ("", "-", "?", "na", "n/a", "nan", "none", "null", "unknown")


def spells_no_number(text: str) -> bool:
    return text.strip().lower() in NO_NUMBER


def half_width(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_FROM_FULL_WIDTH)


def plain_number(cell: str, decimal: str) -> float | None:
    """The value of a number with that decimal mark, and with any thousands separators."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return None


def long_integer(cell: str, decimal: str) -> int | None:
    """A whole number with more digits than a float keeps, such as `9,007,199,254,740,993.0`."""
    number = plain_number(cell, decimal)
    if number is None or not EXACT_FLOATS <= abs(number) < math.inf or "e" in cell.lower():
        return None
    whole, _, fraction = cell.translate(_TO_PYTHON[decimal]).strip().partition(".")
    return None if fraction.strip("0") else int(whole)


def to_number(cell: str, decimal: str) -> float | None:
    """The value of a number or an amount with that decimal mark."""
    number = plain_number(cell, decimal)
    return plain_number(_bare(cell), decimal) if number is None else number


def quoted_number(text: str) -> float | None:
    """The number in a string that stands alone, within ±VALUE_LIMIT, or None.

    No column shows its decimal mark, so that is a point if it can be: "1,234" is 1234, and "12,50"
    is 12.5. A currency or a unit is dropped.
    """
    try:
        number = None if "_" in text else float(text)
    except ValueError:
        if unit := _WITH_UNIT.fullmatch(text):
            text = unit[1]
        if (number := to_number(text, ".")) is None:
            number = to_number(text, ",")
    if number is None or not math.isfinite(number):
        return None
    return min(max(number, -VALUE_LIMIT), VALUE_LIMIT)


def numbers_in(values: Iterable[Any]) -> NDArray[np.float64]:
    """The number that each of JSON's values is or spells, within ±VALUE_LIMIT, or else NaN."""
    numbers = [
        (value if abs(value) <= VALUE_LIMIT else VALUE_LIMIT * (1 if value > 0 else -1))
        if type(value) in _NUMBER_TYPES
        else (None if value is None else quoted_number(value))
        for value in values
    ]
    return np.array(numbers, float)  # in which None is NaN


def _bare(cell: str) -> str:
    """`$(12.00)` as `-12.00`, `5%` as `5e-2`, and what is no amount as nothing."""
    if not (match := _AMOUNT.fullmatch(cell := half_width(cell.strip()))):
        return ""
    digits = match[2]
    before, after = ("".join(CURRENCY.sub("", match[side]).split()) for side in (1, 3))
    if digits == "-":  # zero, in Excel's accounting format
        return "0" if CURRENCY.search(cell) and not before + after else ""
    if after == "-" and not before and not digits.isdigit():  # as ledgers write it
        return "-" + digits
    sign = _SIGNS.get((before, after.replace("%", "", 1)))
    return "" if sign is None else sign + digits + "e-2" * ("%" in after)
