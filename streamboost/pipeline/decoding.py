"""From records' bytes to a batch of events, with the reason for each record that is none."""

import operator
import pkgutil
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import msgspec
import numpy as np

from streamboost.core.amounts import quoted_number
from streamboost.core.errors import InputError
from streamboost.core.labels import MAX_WEIGHT, spells_null
from streamboost.core.times import read_time
from streamboost.features.nested import flatten, parse_json
from streamboost.pipeline.events import BadLabelError, EventBatch, Record, RejectedError
from streamboost.pipeline.failures import TryAgain, is_passing
from streamboost.pipeline.features.named import whole_strings
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.store.index import fingerprints
from streamboost.pipeline.times import record_times

_MAX_FIELDS = 10_000
_MAX_TEXT = 256  # characters of an id or a label
_MAX_INTEGER = 2**128
_TOO_LONG = f"is longer than {_MAX_TEXT} characters or 128 bits"
_JSON_IN_A_STRING = re.compile(rb'"[{[]')
_NESTED = object()  # stands for a label that is an object or a list
_key, _value, _timestamp = map(operator.attrgetter, ("key", "value", "timestamp"))
_flat_json = msgspec.json.Decoder(dict[str, int | float | str | bool | None]).decode


class Deserializer(Protocol):
    def __call__(self, value: bytes, topic: str, headers: Sequence[tuple[str, bytes]], /) -> Any:
        """A record's value as a dictionary. Any exception but `TryAgain` rejects the record."""


def from_function(function: Callable[[bytes], Any]) -> Deserializer:
    """A user's decoder, which sees the bytes alone."""

    def deserialize(value: bytes, topic: str, headers: Sequence[tuple[str, bytes]]) -> Any:
        try:
            return function(value)
        except Exception as error:
            if is_passing(error):
                raise TryAgain(
                    f"the decoder raised {type(error).__name__}: {error!s:.300}"
                ) from None
            raise

    return deserialize


class Decoder:
    """Reads records as `[events]` says. `deserializer` replaces JSON, and `events.decoder` too.

    `blocks` says that the deserialiser waits for a network, and may be called from any thread.
    """

    def __init__(
        self, pipeline: Pipeline, deserializer: Deserializer | None = None, blocks: bool = False
    ) -> None:
        self.blocks = blocks
        self._settings = settings = pipeline.events
        self.deserializer = deserializer or _import(settings.decoder)
        self._special = [name for name in (settings.id, settings.weight) if name]
        self._whole = whole_strings(pipeline)
        self._labels_topic = pipeline.labels.topic if pipeline.labels else None
        self._key_fields = {
            topic: [table.by for table in pipeline.tables.values() if table.topic == topic]
            for topic in pipeline.table_topics
        }

    def decode(self, topic: str, records: Sequence[Record]) -> EventBatch:
        """It keeps no state, so after `TryAgain` it is as if it had not been called."""
        settings, n = self._settings, len(records)
        rejections: list[RejectedError | None] = [None] * n
        fields = self._all_flat_json(records)
        if fields is None:
            fields = []
            for i, record in enumerate(records):
                try:
                    fields.append(self._fields(topic, record))
                except RejectedError as error:
                    fields.append({})
                    rejections[i] = error.with_traceback(None)
                except TryAgain as error:
                    error.index = i
                    raise

        def reject(values: list[Any], test: Callable[[Any], Any], reason: str, why: str) -> None:
            if any(map(test, set(values) if values is labels else values)):  # labels repeat
                for i, value in enumerate(values):
                    if test(value):
                        rejections[i] = rejections[i] or RejectedError(reason, why)

        times = self._times(fields, records)
        if topic in self._key_fields:
            return self._table_rows(topic, records, rejections, fields, times)
        if settings.required and topic != self._labels_topic:
            for i, x in enumerate(fields):
                rejections[i] = rejections[i] or _missing(settings.required, x)
        ids = [x.pop(settings.id, None) for x in fields]
        labels = [x.pop(settings.label, None) for x in fields]
        if nulls := {label for label in set(labels) if label == "" or spells_null(label)}:
            labels = [None if label in nulls else label for label in labels]
        reject(ids, _too_long, "bad_id", f"the id {_TOO_LONG}")
        weights = [1.0] * n
        if settings.weight:
            take: Any = dict.get if settings.keeps_weight else dict.pop
            given = [_weight(take(x, settings.weight, None)) for x in fields]
            why = f"the weight is not a number from 0 to {MAX_WEIGHT}"
            reject(given, _bad_weight, "bad_weight", why)
            weights = [1.0 if bad else float(w) for w, bad in zip(given, rejections, strict=True)]

        keys = [0] * n
        if self._labels_topic:
            if topic == self._labels_topic:
                reject(labels, _absent, "bad_label", f"there is no {settings.label!r} field")
                needed = ids
            else:  # an event that carries its label needs no id
                needed = [y if name is None else name for name, y in zip(ids, labels, strict=True)]
            why = f"there is no {settings.id!r} field to match event and label"
            reject(needed, _absent, "bad_id", why)
            keys = fingerprints(ids).tolist()
        if any(map(_label_fault, set(labels))):
            for i, label in enumerate(labels):
                if fault := _label_fault(label):
                    labels[i], rejections[i] = None, rejections[i] or fault
        columns = rejections, ids, keys, fields, labels, weights, times
        return EventBatch(list(records), *columns, [0] * n)

    def _table_rows(
        self,
        topic: str,
        records: Sequence[Record],
        rejections: list[RejectedError | None],
        fields: list[dict[str, Any]],
        times: list[float],
    ) -> EventBatch:
        """A row's key is its field `by`, or else the record's key."""
        ids, n = list[Any](), len(records)
        for i, (record, row) in enumerate(zip(records, fields, strict=True)):
            row.pop(self._settings.time or "", None)
            named = [row.pop(name, None) for name in self._key_fields[topic]]
            ids.append(next((key for key in named if key is not None), _key_text(record.key)))
            if record.value is None:
                rejections[i] = None
            if not rejections[i] and (ids[i] is None or _too_long(ids[i])):
                fault = "is missing" if ids[i] is None else _TOO_LONG
                rejections[i] = RejectedError("bad_id", f"the row's key {fault}")
        columns = rejections, ids, fingerprints(ids).tolist(), fields
        return EventBatch(list(records), *columns, [None] * n, [1.0] * n, times, [0] * n)

    def _all_flat_json(self, records: Sequence[Record]) -> list[dict[str, Any]] | None:
        """The usual batch, in which no record needs a closer look."""
        if self.deserializer or not records:
            return None
        values = list(map(_value, records))
        try:
            longest_key = max(map(len, filter(None, map(_key, records))), default=0)
            if max(map(len, values)) + longest_key > self._settings.max_bytes:
                return None
            if _JSON_IN_A_STRING.search(b"".join(values)):
                return None
            fields: list[dict[str, Any]] = list(map(_flat_json, values))
        except (TypeError, ValueError):  # a tombstone; nested or broken JSON
            return None
        return fields if max(map(len, fields)) <= _MAX_FIELDS else None

    def _fields(self, topic: str, record: Record) -> dict[str, Any]:
        if record.value is None:
            raise RejectedError("tombstone", "the record has no value")
        size, limit = len(record.value) + len(record.key or b""), self._settings.max_bytes
        if size > limit:
            raise RejectedError("oversized", f"{size} bytes is more than max_bytes = {limit}")
        try:
            if self.deserializer:
                event = _plain(self.deserializer(record.value, topic, record.headers))
            else:
                event = parse_json(record.value)
        except TryAgain:
            raise
        except RecursionError:
            raise RejectedError("bad_nesting", "values are nested too deeply") from None
        except Exception as error:  # a user's decoder may raise anything
            raise RejectedError("undecodable", f"{type(error).__name__}: {error!s:.300}") from None
        if type(event) is not dict:
            raise RejectedError("not_an_object", f"expected an object, not {type(event).__name__}")
        label = self._settings.label
        has_nested_label = type(event.get(label)) in (dict, list)
        try:  # the parts of a nested label must not become features
            fields = flatten(event | {label: None} if has_nested_label else event, self._whole)
        except InputError as error:
            raise RejectedError("bad_nesting", str(error)) from None
        if fields is not event:
            for name in self._special:
                if type(event.get(name)) in (dict, list):  # its parts must not become features
                    raise RejectedError("bad_nesting", f"{name!r} must be a single value")
        if len(fields) > _MAX_FIELDS:
            raise RejectedError("oversized", f"the event has more than {_MAX_FIELDS} values")
        return fields | {label: _NESTED} if has_nested_label else fields

    def _times(self, fields: list[dict[str, Any]], records: Sequence[Record]) -> list[float]:
        stamps, name = record_times(list(map(_timestamp, records))), self._settings.time
        if name is None:
            return stamps
        pairs = zip(fields, stamps, strict=True)
        return [stamp if (value := x.get(name)) is None else read_time(value) for x, stamp in pairs]


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a field holds a {type(value).__name__}")


to_json = msgspec.json.Encoder(enc_hook=_from_numpy, decimal_format="number").encode


def _plain(value: Any) -> Any:
    """The value in JSON's types alone, with None for NaN, which the rest of the worker assumes."""
    return msgspec.json.decode(to_json(value))


def _key_text(key: bytes | None) -> str | None:
    """Kafka Connect's JSON converter writes a text with quotes."""
    text = (key or b"").decode(errors="replace")
    return (text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text) or None


def _too_long(value: Any) -> bool:
    if type(value) is str:
        return len(value) > _MAX_TEXT
    return type(value) is int and abs(value) >= _MAX_INTEGER


def _missing(required: Sequence[str], fields: dict[str, Any]) -> RejectedError | None:
    """An object or a list counts if it has any value."""
    absent = [name for name in required if fields.get(name) is None]
    if absent:
        present = [name for name, value in fields.items() if value is not None]
        absent = [a for a in absent if not any(name.startswith(f"{a}.") for name in present)]
    if not absent:
        return None
    return RejectedError("missing_field", f"it lacks the required {', '.join(map(repr, absent))}")


def _label_fault(label: Any) -> BadLabelError | None:
    if label is _NESTED:
        return BadLabelError("bad_nesting", "the label must be a single value")
    return BadLabelError("bad_label", f"the label {_TOO_LONG}") if _too_long(label) else None


def _weight(value: Any) -> Any:
    if type(value) is str:
        return quoted_number(value)
    return 1.0 if value is None else value


def _bad_weight(value: Any) -> bool:
    return type(value) not in (int, float) or not 0 <= value <= MAX_WEIGHT


def _absent(value: Any) -> bool:
    return value is None


def _import(name: str | None) -> Deserializer | None:
    if name is None:
        return None
    try:
        function: Callable[[bytes], Any] = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's module
        raise InputError(f"events.decoder: cannot import {name}: {error}") from None
    if not callable(function):
        raise InputError(f"events.decoder: {name} is not a function")
    return from_function(function)
