"""JSON as flat features, the same for a file and for a topic."""

import json
from typing import Any

import msgspec

from streamboost.core.errors import InputError

MAX_DEPTH = 16
# Every value below a name repeats it, so one long name could fill the memory.
MAX_PREFIX = 256
_CONTAINERS = frozenset((dict, list))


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


def flatten(event: dict[str, Any]) -> dict[str, Any]:
    """Gives nested values dotted names: `{"a": {"b": [5]}}` becomes `{"a.b.0": 5}`.

    An event that is flat already comes back as it is.
    """
    if _CONTAINERS.isdisjoint(map(type, event.values())):
        return event
    flat: dict[str, Any] = {}
    _add(flat, "", event, 1)
    return flat


def _add(flat: dict[str, Any], prefix: str, container: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"values are nested more than {MAX_DEPTH} levels deep")
    if len(prefix) > MAX_PREFIX:
        raise InputError(f"the name of a nested value is longer than {MAX_PREFIX} characters")
    for key, value in container.items() if type(container) is dict else enumerate(container):
        name = f"{prefix}{key}"
        if type(value) in _CONTAINERS:
            _add(flat, name + ".", value, depth + 1)
        elif name in flat:
            raise InputError(f"two values flatten to the name {name[:80]!r}")
        else:
            flat[name] = value
