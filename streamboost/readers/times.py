"""Dates and times as people write them, turned into ISO 8601 text.

pandas guesses no format for two-digit years or for PM. Without a format it takes "1.2.10" and
"12:30" for dates, swaps day and month from one cell to the next, and is many times slower.
"""

import functools
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import Any

from streamboost.readers.cells import to_category
from streamboost.readers.records import Options, Unreadable, shown

_TIME = re.compile(
    r"(?:[a-z]{3,9},? )??(\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{1,4})\.?"
    r"(?:[ t:,]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])m)?"
    r" ?(z|utc|gmt)?([+-][\d:]{2,5})?)?",
    re.IGNORECASE,
)
_CLEAR = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_FORMATS = {"dmy": (*_CLEAR, "%d %m %Y", "%d %m %y"), "mdy": (*_CLEAR, "%m %d %Y", "%m %d %y")}
_FIRST = {"dmy": "day first", "mdy": "month first"}
_VERSION = re.compile(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")


def time_reader(name: str, values: Sequence[str], options: Options) -> Callable[[str], Any] | None:
    """What reads a column's cells, if this sample is of times that are not ISO 8601 already."""
    days = [match[1] for value in values if (match := _TIME.fullmatch(" ".join(value.split())))]
    dates = {order: [when for day in days if (when := _date(day, order))] for order in _FORMATS}
    most = max(map(len, dates.values()))
    if most <= 0.9 * len(values) or all(map(_is_iso, values)):
        return None
    orders = [order for order in dates if len(dates[order]) == most]
    if "/" in days[0] and len(orders) > 1:
        # Events come close together, and slashes are mostly American.
        orders.sort(key=lambda order: (max(dates[order]) - min(dates[order]), order != "mdy"))
    order = options.dates or orders[0]
    if len(orders) > 1 and not options.dates and re.match(r"\d\d?\W+\d", days[0]):
        options.warn(
            f"day and month are ambiguous in the column {shown(name)}: {shown(days[0])} is read "
            f"{_FIRST[order]}; if that is wrong, pass --dates {orders[1]}"
        )
    return functools.partial(_read, name, order)


def _read(name: str, order: str, cell: str) -> Any:
    """What is no time stays a category, as in a column of ISO 8601."""
    if not (match := _TIME.fullmatch(" ".join(cell.split()))):
        return to_category(cell)
    day, hour, minutes, half, utc, offset = match.groups()
    if (when := _date(day, order)) is None:
        if any(_date(day, other) for other in _FORMATS):
            cause = f"the column {shown(name)} is read {_FIRST[order]}, which {shown(day)} is not"
            raise Unreadable(f"{cause}; give the order with --dates, or mend the value")
        return to_category(cell)
    if hour is None:
        return when.isoformat()
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return f"{when}T{hours:02}{minutes}{offset or ('Z' if utc else '')}"


@functools.lru_cache(4096)
def _date(day: str, order: str) -> date | None:
    for form in () if _VERSION.fullmatch(day) else _FORMATS[order]:
        try:
            return datetime.strptime(re.sub(r"\W+", " ", day), form).date()
        except ValueError:
            continue
    return None


def _is_iso(cell: str) -> bool:
    try:
        return bool(datetime.fromisoformat(cell.strip()))
    except ValueError:
        return False
