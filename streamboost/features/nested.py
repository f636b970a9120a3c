"""JSON as flat features, the same for a file and for a topic."""

import json
from collections.abc import Container, Hashable, Iterable
from typing import Any

import msgspec

from streamboost.core.errors import InputError

MAX_DEPTH = 16
# Every value below a name repeats it, so one long name could fill the memory.
MAX_PREFIX = 256
_CONTAINERS = frozenset((dict, list))
_OPENERS = frozenset("{[")
_MOST_UNPACKED = 5000


def parse_json(data: bytes | str) -> Any:
    """JSON, in which NaN and Infinity, as Python writes them, are null. Raises `ValueError`."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        text = data.decode() if isinstance(data, bytes) else data
        if "NaN" not in text and "Infinity" not in text:
            raise
        # Encoding also refuses half of a surrogate pair, which no topic could carry.
        return msgspec.json.decode(msgspec.json.encode(json.loads(text)))


def flatten(event: dict[str, Any], whole: Container[Hashable] = ()) -> dict[str, Any]:
    """Gives nested values dotted names: `{"a": {"b": [5]}}` becomes `{"a.b.0": 5}`.

    A string that holds a JSON object or list counts as that, unless its field is among `whole`.
    An event that is flat already comes back as it is.
    """
    values = event.values()
    if _CONTAINERS.isdisjoint(map(type, values)) and not may_hold_json(values):
        return event
    flat: dict[str, Any] = {}
    _add(flat, "", event, 1, whole)
    return flat


def may_hold_json(values: Iterable[Any]) -> bool:
    for value in values:  # noqa: SIM110 (a generator would take twice as long)
        if type(value) is str and value[:1] in _OPENERS:
            return True
    return False


def _add(
    flat: dict[str, Any], prefix: str, container: Any, depth: int, whole: Container[Hashable]
) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"values are nested more than {MAX_DEPTH} levels deep")
    if len(prefix) > MAX_PREFIX:
        raise InputError(f"the name of a nested value is longer than {MAX_PREFIX} characters")
    for key, value in container.items() if type(container) is dict else enumerate(container):
        name = f"{prefix}{key}"
        if type(value) in _CONTAINERS:
            _add(flat, name + ".", value, depth + 1, whole)
        elif (
            type(value) is str
            and value[:1] in _OPENERS
            and name not in whole
            and (inner := _unpacked(name, value, depth, whole)) is not None
        ):
            for taken in inner.keys() & flat.keys():
                raise _clash(taken)
            flat.update(inner)
        elif name in flat:
            raise _clash(name)
        else:
            flat[name] = value


def _unpacked(
    name: str, text: str, depth: int, whole: Container[Hashable]
) -> dict[str, Any] | None:
    """The flat fields of a string that starts like JSON. None if it is none, or is past a limit."""
    flat: dict[str, Any] = {}
    if text.rstrip()[-1] not in "}]":
        return None
    try:
        _add(flat, name + ".", parse_json(text), depth + 1, whole)
    except (RecursionError, ValueError):
        return None
    return flat if len(flat) <= _MOST_UNPACKED else None


def _clash(name: str) -> InputError:
    return InputError(f"two values flatten to the name {name[:80]!r}")
