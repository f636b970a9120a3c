"""The text of one cell as a number, a category or a label."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from streamboost.readers.records import Unreadable, shown

_MISSING = frozenset(("", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n"))
# Among words these may be meant, as in the class "none". Among numbers they are not.
_MISSING_NUMBER = _MISSING | {"none", "-", "--", "–", "—", ".", "-nan"}
_INFINITE = frozenset(("inf", "infinity"))
_ENOUGH_VOTES = 10_000
_BOOLEANS = {"true": True, "false": False}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"\s*[-+−–]?{digits}(?:[eE][+-]?\d+)?\s*")


_THOUSANDS = {".": ",'’ \xa0\u202f", ",": ".'’ \xa0\u202f"}
_NUMBER = {mark: _number_pattern(mark, thousands) for mark, thousands in _THOUSANDS.items()}
_TO_PYTHON = {mark: str.maketrans(f"{mark}−–", ".--", other) for mark, other in _THOUSANDS.items()}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_missing_number(cell: str) -> bool:
    """Infinity counts, as it does for every model."""
    cell = cell.strip().lower()
    return cell in _MISSING_NUMBER or cell.lstrip("+-") in _INFINITE


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value if it is a number with that decimal mark."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return None


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def to_category(cell: str) -> str | bool | None:
    cell = cell.strip()
    lowered = cell.lower()
    if lowered in _MISSING:
        return None
    return _BOOLEANS.get(lowered, cell if cell.isascii() else unicodedata.normalize("NFC", cell))


def to_label(cell: str, decimal: str = ".") -> Any:
    """Numbers become numbers, so that `1` and `1.0` are one class."""
    number = to_number(cell, decimal)
    if number is None:
        return to_category(cell)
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
    for line, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        marks = [mark for mark in votes if _NUMBER[mark].fullmatch(cell)]
        if len(marks) == 1:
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
                "save the file with commas between columns, decimal points and no thousands marks",
                line,
            )
    return usual
