"""From a record's bytes to an event, or to the reason why it is none."""

import fnmatch
import json
import pkgutil
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from streamboost.core.errors import InputError
from streamboost.core.labels import MAX_WEIGHT
from streamboost.core.nested import flatten
from streamboost.pipeline.settings import Events

REASONS = (
    "tombstone",
    "oversized",
    "undecodable",
    "not_an_object",
    "bad_nesting",
    "bad_id",
    "bad_label",
    "bad_weight",
    "too_many_classes",
)
_MAX_FIELDS = 10_000
_MAX_TEXT = 256  # characters of an id or a label
_MAX_INTEGER = 2**128


class Record(Protocol):
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None


class Event(NamedTuple):
    id: Any
    features: dict[str, Any]
    label: Any
    weight: float


class RejectedError(Exception):
    """A record that belongs on the dead-letter topic, for one of `REASONS`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Decoder:
    """Reads records as `[events]` says. `decode` replaces JSON, and `settings.decoder` too."""

    def __init__(self, settings: Events, decode: Callable[[bytes], Any] | None = None) -> None:
        self._settings = settings
        self._custom = decode or _import(settings.decoder)
        self._special = [name for name in (settings.id, settings.label, settings.weight) if name]
        self._keep = None if settings.keep is None else _matcher(settings.keep)
        self._ignore = _matcher(settings.ignore)
        self._filtered = settings.keep is not None or bool(settings.ignore)

    def event(self, record: Record) -> Event:
        """Its label is None if it has none yet."""
        settings = self._settings
        fields = self._fields(record)
        identity, label = fields.pop(settings.id, None), fields.pop(settings.label, None)
        weight = fields.pop(settings.weight, None) if settings.weight else None
        if _too_long(identity):
            raise RejectedError(
                "bad_id", f"the id is longer than {_MAX_TEXT} characters or 128 bits"
            )
        if _too_long(label):
            raise RejectedError(
                "bad_label", f"the label is longer than {_MAX_TEXT} characters or 128 bits"
            )
        if weight is None:
            weight = 1.0
        elif type(weight) not in (int, float) or not 0 <= weight <= MAX_WEIGHT:
            raise RejectedError("bad_weight", f"the weight is not a number from 0 to {MAX_WEIGHT}")
        if self._filtered:
            fields = {
                name: value
                for name, value in fields.items()
                if (self._keep is None or self._keep(name)) and not self._ignore(name)
            }
        return Event(identity, fields, None if label == "" else label, float(weight))

    def _fields(self, record: Record) -> dict[str, Any]:
        if record.value is None:
            raise RejectedError("tombstone", "the record has no value")
        size, limit = len(record.value) + len(record.key or b""), self._settings.max_bytes
        if size > limit:
            raise RejectedError("oversized", f"{size} bytes is more than max_bytes = {limit}")
        try:
            event = _plain(self._custom(record.value)) if self._custom else _json(record.value)
        except RecursionError:
            raise RejectedError("bad_nesting", "values are nested too deeply") from None
        except Exception as error:  # a user's decoder may raise anything
            raise RejectedError("undecodable", f"{type(error).__name__}: {error!s:.300}") from None
        if type(event) is not dict:
            raise RejectedError("not_an_object", f"expected an object, not {type(event).__name__}")
        try:
            fields = flatten(event)
        except InputError as error:
            raise RejectedError("bad_nesting", str(error)) from None
        if fields is not event:
            for name in self._special:
                if type(event.get(name)) in (dict, list):  # its parts must not become features
                    raise RejectedError("bad_nesting", f"{name!r} must be a single value")
        if len(fields) > _MAX_FIELDS:
            raise RejectedError("oversized", f"the event has more than {_MAX_FIELDS} values")
        return fields


def _json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        if b"NaN" not in data and b"Infinity" not in data:
            raise
        return _plain(json.loads(data))  # not JSON, but how Python writes missing values


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a field holds a {type(value).__name__}")


_ENCODER = msgspec.json.Encoder(enc_hook=_from_numpy, decimal_format="number")


def _plain(value: Any) -> Any:
    """The value in JSON's types alone, with None for NaN, which the rest of the worker assumes."""
    return msgspec.json.decode(_ENCODER.encode(value))


def _too_long(value: Any) -> bool:
    if type(value) is str:
        return len(value) > _MAX_TEXT
    return type(value) is int and abs(value) >= _MAX_INTEGER


def _matcher(patterns: Iterable[str]) -> Callable[[str], Any]:
    """Matches a field by its name, by a pattern with * and ?, or by an object that it is in."""
    escaped = [pattern.replace("[", "[[]") for pattern in patterns]
    choices = [fnmatch.translate(pattern + rest) for pattern in escaped for rest in ("", ".*")]
    return re.compile("|".join(choices) or "(?!)").match


def _import(name: str | None) -> Callable[[bytes], Any] | None:
    if name is None:
        return None
    try:
        function: Callable[[bytes], Any] = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's module
        raise InputError(f"events.decoder: cannot import {name}: {error}") from None
    if not callable(function):
        raise InputError(f"events.decoder: {name} is not a function")
    return function
