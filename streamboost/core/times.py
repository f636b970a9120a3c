"""Reads a time, in the same way for a pipeline's clock and for a model's features."""

import email.utils
import math
import re
from datetime import UTC, datetime
from typing import Any

from streamboost.core.jit import kernel

# The year 5138 in seconds, and 1973 in milliseconds. So the size of a number tells its unit.
LATEST_SECONDS = 1e11
# From 1990 to 2040. Without a setting that says so, only such a number is also tried as a time.
_EARLIEST_LIKELY, _LATEST_LIKELY = 631_152_000.0, 2_208_988_800.0

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
# As databases, Go and Java write times, and the dotted dates of Europe, which have the day first.
_IN_NUMBERS = re.compile(
    r"(?:(?P<year>\d{4})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)|(?P<dotted>\d\d\.\d\d\.\d{4}))"
    rf"(?:(?:[Tt]|,? )(?P<clock>{_CLOCK})(?: ?(?:[Zz]|UTC|GMT))?"
    r"(?: ?(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [A-Z]{2,5})?)?(?:\[[\w/+-]+\])?)?"
)
_COMPACT = re.compile(r"\d{8}T\d{6}.*")
# As mail, HTTP, JavaScript, C and web servers write times.
_WITH_MONTH_NAME = re.compile(
    r"(?:[A-Z][a-z]{2},? )?(?P<date>\d\d?[ /-][A-Za-z]{3}|[A-Z][a-z]{2} +\d\d?),?"
    rf"(?:[ /-](?P<year>\d{{4}}),?)?[ :](?P<clock>{_CLOCK})(?: (?P<half>[AP]M))?"
    r"(?: (?:GMT)?(?P<zone>[+-]\d{4}|GMT|UTC|[CEMP][DS]T))?(?: (?P<late_year>\d{4}))?(?: \(.*\))?"
)
_DOT_NET = re.compile(r"/Date\((-?\d{1,14})(?:[+-]\d{4})?\)/")
_ENDS_WITH_CLOCK = re.compile(
    r"(?:[\d/.-]{6,10},? )?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)?(?: ?([AaPp])[Mm])?"
    r"(?:Z|[+-]\d\d(?::?\d\d)?)?"
)
_DURATION = re.compile(
    r"P(?=.)(?:(\d{1,9})D)?(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d+)?)S)?)?"
)
_UNIX = re.compile(r"-?\d{9,}(?:\.\d+)?|\d+\.\d+")


def parse_time(text: str) -> datetime | None:
    """The time in ISO 8601, or as `parse_written_time` takes it. With no zone, it is in UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return parse_written_time(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def parse_written_time(text: str) -> datetime | None:
    """The time in one of the common forms that can be neither a code nor another date, or None."""
    try:
        time = _written_time(text.strip())
    except (OverflowError, ValueError):
        return None
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


def _written_time(text: str) -> datetime | None:
    if found := _IN_NUMBERS.fullmatch(text):
        parts = found["dotted"].split(".")[::-1] if found["dotted"] else found.groups()[:3]
        hour, rest = (found["clock"] or "0:00").split(":", 1)
        return datetime.fromisoformat(f"{'-'.join(parts)}T{hour:0>2}:{rest}{found['offset'] or ''}")
    if (found := _WITH_MONTH_NAME.fullmatch(text)) and (
        year := found["year"] or found["late_year"]
    ):
        date, clock = re.sub("[/-]", " ", found["date"]), re.sub(r"[.,]\d+", "", found["clock"])
        time = email.utils.parsedate_to_datetime(f"{date} {year} {clock} {found['zone'] or 'UTC'}")
        half = found["half"]
        return time.replace(hour=time.hour % 12 + 12 * (half == "PM")) if half else time
    if found := _DOT_NET.fullmatch(text):
        return datetime.fromtimestamp(int(found[1]) / 1000, UTC)
    return datetime.fromisoformat(text) if _COMPACT.fullmatch(text) else None


def hour_of_day(text: str) -> float | None:
    """Of "14:30", or of "03/04/2026 2:30 PM", whose day and month cannot be told apart."""
    if not (found := _ENDS_WITH_CLOCK.fullmatch(text)):
        return None
    hour, minute, second, half = found.groups()
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return hours + int(minute) / 60 + int(second or 0) / 3600


def parse_duration(text: str) -> float | None:
    """The seconds of ISO 8601's "P1DT2H30M", or None."""
    if not (found := _DURATION.fullmatch(text)):
        return None
    units = 86_400, 3600, 60, 1
    return sum(float(count or 0) * unit for count, unit in zip(found.groups(), units, strict=True))


def is_unix_time(text: str) -> bool:
    """Whether a string that holds a time has it as a number. Some such pass for ISO 8601 too."""
    return text[4:5] != "-" and _UNIX.fullmatch(text) is not None


@kernel
def unix_seconds(number: float) -> float:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970 as seconds, or else NaN."""
    for unit in (1.0, 1e3, 1e6, 1e9):
        if abs(number) < LATEST_SECONDS * unit:
            return number / unit
    return math.nan


@kernel
def is_likely_time(number: float) -> bool:
    """Whether a number, as Unix time in any unit, is one of our decades."""
    return number >= _EARLIEST_LIKELY and _EARLIEST_LIKELY <= unix_seconds(number) < _LATEST_LIKELY


def read_time(value: Any) -> float:
    """An event's time in Unix seconds, from text or Unix time, in quotes or not. Or else NaN.

    A negative number is no time here, because producers write -1 for "unknown".
    """
    if type(value) is str:
        if not is_unix_time(value):
            time = parse_time(value)
            return time.timestamp() if time else math.nan
        value = float(value)
    return unix_seconds(value) if type(value) in (int, float) and value >= 0 else math.nan
