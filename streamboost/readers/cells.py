"""The text of one cell as a number, a category or a label."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from streamboost.readers.records import Unreadable, shown

_MISSING = frozenset(("", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n"))
# Among words these may be meant, as in the class "none". Among numbers they are not.
_NO_NUMBER = frozenset(("none", "-", "--", "–", "—", ".", "-nan"))
_FAILED_FORMULAS = frozenset(("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"))
_MISSING_NUMBER = _MISSING | _NO_NUMBER | _FAILED_FORMULAS
_INFINITE = frozenset(("inf", "infinity"))
_ENOUGH_VOTES = 10_000
_BOOLEANS = {"true": True, "false": False}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    lakhs = r"(?:,\d\d)*" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}{lakhs}(?:[{thousands}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"\s*[-+−–]?{digits}(?:[eE][+-]?\d+)?\s*")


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
_ODD_SPACES = re.compile(r" *(?:[\xa0\u2000-\u200a\u202f\u205f\u3000] *)+")
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))


def is_missing_number(cell: str) -> bool:
    """Infinity counts, as it does for every model."""
    cell = cell.strip().lower()
    return cell in _MISSING_NUMBER or cell.lstrip("+-") in _INFINITE


def to_number(cell: str, decimal: str) -> float | None:
    """The value of a number or an amount with that decimal mark."""
    if _NUMBER[decimal].fullmatch(cell) or _NUMBER[decimal].fullmatch(cell := _bare(cell)):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return None


def _bare(cell: str) -> str:
    """`$(12.00)` as `-12.00`, `5%` as `5e-2`, and what is no amount as nothing."""
    if not (match := _AMOUNT.fullmatch(cell := cell.strip().translate(_FROM_FULL_WIDTH))):
        return ""
    digits = match[2]
    before, after = ("".join(CURRENCY.sub("", match[side]).split()) for side in (1, 3))
    if digits == "-":  # zero, in Excel's accounting format
        return "0" if CURRENCY.search(cell) and not before + after else ""
    if after == "-" and not before and not digits.isdigit():  # as ledgers write it
        return "-" + digits
    sign = _SIGNS.get((before, after.replace("%", "", 1)))
    return "" if sign is None else sign + digits + "e-2" * ("%" in after)


def is_number(cell: str) -> bool:
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def to_category(cell: str) -> str | bool | None:
    if not cell.isascii():
        cell = _ODD_SPACES.sub(" ", unicodedata.normalize("NFC", cell).translate(_INVISIBLE))
    cell = cell.rstrip("\0").strip()
    lowered = cell.lower()
    return None if lowered in _MISSING else _BOOLEANS.get(lowered, cell)


def to_label(cell: str, decimal: str = ".") -> Any:
    """Numbers become numbers, so that `1` and `1.0` are one class."""
    # `1.0` is the class 1 in a file with decimal commas too. `$5` and `5%` stay as they are.
    mark = decimal if _NUMBER[decimal].fullmatch(cell) else "."
    if not _NUMBER[mark].fullmatch(cell):
        return to_category(cell)
    number = float(cell.translate(_TO_PYTHON[mark]))
    # A long code has more digits than a float.
    return cell.strip() if abs(number) >= 2**53 else whole(number)


def whole(label: Any) -> Any:
    return int(label) if type(label) is float and label.is_integer() else label


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """The decimal mark that a sample of (line, cell) uses.

    `1,234` and `1.234` are numbers under both marks, so they decide only when nothing else does.
    """
    votes = {".": 0, ",": 0}
    doubtful: dict[str, tuple[int, str]] = {}
    for line, written in cells:
        cell = written if written.isascii() else written.translate(_FROM_FULL_WIDTH)
        if "." not in cell and "," not in cell:
            continue
        marks = [mark for mark in votes if to_number(cell, mark) is not None]
        if len(marks) == 1 or (marks and any(sign in cell for sign in "$£¥₹")):
            votes[marks[0]] += 1
            if votes[marks[0]] == _ENOUGH_VOTES:
                break
        elif marks:
            doubtful.setdefault("." if "." in cell else ",", (line, cell))
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    usual = "," if delimiter == ";" else "."
    for mark, (line, cell) in doubtful.items():
        if mark != usual:
            raise Unreadable(
                f"in {shown(cell)}, {mark!r} may be a decimal mark or a thousands separator; "
                "name the decimal mark with --decimal",
                line,
            )
    return usual
