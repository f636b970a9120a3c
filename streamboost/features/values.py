"""Raw values of any type as JSON's: numbers, strings and None. Times become ISO 8601."""

from collections.abc import Container, Hashable, Mapping
from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.values import Features, is_missing, read_value
from streamboost.features.nested import MAX_DEPTH, flatten, may_hold_json

PLAIN = frozenset((float, int, bool, str, type(None)))


def plain_event(x: Features, whole: Container[Hashable] = ()) -> Features:
    """The event with flat names, and values whose types are `PLAIN`. See `flatten` for `whole`."""
    if type(x) is not dict and not isinstance(x, Mapping):
        raise InputError(f"features must be a dictionary, not a {type(x).__name__}")
    if PLAIN.issuperset(map(type, x.values())) and not may_hold_json(x.values()):
        return x
    # Only the nested values, so that the other names keep their types.
    nested = {name: _as_json(value) for name, value in x.items() if _is_nested(value)}
    nested |= {k: v for k, v in x.items() if may_hold_json((v,)) and k not in whole}
    flat = flatten(nested, whole)
    for name in [name for name in nested if type(x[name]) is str and str(name) in flat]:
        del nested[name], flat[str(name)]  # it is no JSON after all
    event = {name: value for name, value in x.items() if name not in nested}
    for name in flat.keys() & event.keys():
        raise InputError(f"two values flatten to the name {name[:80]!r}")
    event |= flat
    if PLAIN.issuperset(map(type, event.values())):
        return event
    return {name: _plain_value(name, value) for name, value in event.items()}


def _is_nested(value: Any) -> bool:
    if type(value) in PLAIN:
        return False
    return (
        value.ndim > 0 if type(value) is np.ndarray else isinstance(value, Mapping | list | tuple)
    )


def _as_json(value: Any, depth: int = 0) -> Any:
    """Counters, tuples and arrays as dictionaries and lists, as deep as `flatten` goes."""
    if depth > MAX_DEPTH or not _is_nested(value):
        return value
    if isinstance(value, Mapping):
        return {name: _as_json(item, depth + 1) for name, item in value.items()}
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value.tolist()
    return [_as_json(item, depth + 1) for item in value]


def _plain_value(name: Hashable, value: Any) -> Any:
    if type(value) in PLAIN:
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if is_missing(value):
        return None
    if isinstance(value, datetime):
        return str(datetime.combine(value.date(), value.timetz()))
    if isinstance(value, date):
        return str(datetime(value.year, value.month, value.day))
    if isinstance(value, time):  # of day, in hours
        return value.hour + value.minute / 60 + value.second / 3600
    if isinstance(value, timedelta | np.timedelta64):
        return float(np.timedelta64(value) / np.timedelta64(1, "s"))
    if isinstance(value, UUID):
        return str(value)
    return int(value) if isinstance(value, np.integer) else read_value(name, value)
