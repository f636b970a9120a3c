"""The text of one cell as a number, a category or a label."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from streamboost.core.amounts import half_width, plain_number, to_number
from streamboost.core.values import EXACT_FLOATS
from streamboost.readers.records import Unreadable, shown

_MISSING = frozenset(("", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n"))
# Among words these may be meant, as in the class "none". Among numbers they are not.
_NO_NUMBER = frozenset(("none", "-", "--", "–", "—", ".", "-nan"))
_FAILED_FORMULAS = frozenset(("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"))
_MISSING_NUMBER = _MISSING | _NO_NUMBER | _FAILED_FORMULAS
_INFINITE = frozenset(("inf", "infinity"))
_ENOUGH_VOTES = 10_000
_BOOLEANS = {"true": True, "false": False}
_ODD_SPACES = re.compile(r" *(?:[\xa0\u2000-\u200a\u202f\u205f\u3000] *)+")
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))


def is_missing_number(cell: str) -> bool:
    """Infinity counts, as it does for every model."""
    cell = cell.strip().lower()
    return cell in _MISSING_NUMBER or cell.lstrip("+-") in _INFINITE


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
    if (number := plain_number(cell, decimal)) is None:
        number = plain_number(cell, ".")
    if number is None:
        return to_category(cell)
    # A long code has more digits than a float.
    return cell.strip() if abs(number) >= EXACT_FLOATS else whole(number)


def to_amount(label: Any, decimal: str | None) -> Any:
    """A label that `to_label` has left as text, such as `$5`, as a number if it is one."""
    if type(label) is not str:
        return label
    if is_missing_number(label):
        return None
    number = to_number(label, decimal) if decimal else None
    return label if number is None else number


def whole(label: Any) -> Any:
    return int(label) if type(label) is float and label.is_integer() else label


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """The decimal mark that a sample of (line, cell) uses.

    `1,234` and `1.234` are numbers under both marks, so they decide only when nothing else does.
    """
    votes = {".": 0, ",": 0}
    doubtful: dict[str, tuple[int, str]] = {}
    for line, written in cells:
        cell = half_width(written)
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
