"""JSON Lines: one object a line, as a topic carries them."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from streamboost.core.errors import InputError
from streamboost.core.nested import flatten
from streamboost.readers import cells
from streamboost.readers.columns import (
    ID_FIELD,
    LABEL_FIELD,
    assign_roles,
    holds_numbers,
    stray_word,
)
from streamboost.readers.records import SAMPLE_LINES, Options, Parsed, Record, Unreadable, shown

_LARGEST_INTEGER = 2**53


def parse(sample: Sequence[str], rest: Iterable[str], options: Options) -> Parsed:
    objects = _objects(itertools.chain(sample, rest))
    first = list(itertools.islice(objects, SAMPLE_LINES))
    names = list({name: None for _, fields in first for name in fields})
    if not names:
        raise Unreadable("the objects have no fields")
    roles = assign_roles(names, options)
    numeric = {
        name
        for name in roles.features
        if name not in roles.text and _is_numeric(name, [f.get(name) for _, f in first], options)
    }
    dropped = {*names, ID_FIELD, LABEL_FIELD} - set(roles.features)

    def record(line: int, fields: dict[str, Any]) -> Record:
        features = {}
        for name, value in fields.items():
            if value is None or name in dropped:
                continue
            if name in roles.text:
                value = str(value)
            elif type(value) is not bool and (type(value) is not str or name in numeric):
                value = _number(name, value, line)
            if value is not None:
                features[roles.features.get(name, name)] = value
        key = None if roles.id is None else fields.get(roles.id)
        if key is not None and type(key) not in (str, int):
            key = str(key)
        return Record(line, key, features, _label(fields.get(roles.label)))

    return Parsed(roles.label, itertools.starmap(record, itertools.chain(first, objects)))


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(lines, 1):
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            text = text.strip().lstrip("\ufeff")
            if not text or text.startswith(("#", "//")):
                continue
            value = _leniently(text, line)
        if type(value) is not dict:
            raise _not_an_object(text, line)
        try:
            yield line, flatten(value)
        except InputError as error:
            raise Unreadable(str(error), line) from None


def _leniently(text: str, line: int) -> Any:
    """Python writes NaN and Infinity into JSON, and only its own parser reads them."""
    try:
        value = json.loads(text)
        msgspec.json.encode(value)  # refuses half of a surrogate pair, which no topic could carry
    except (ValueError, RecursionError) as error:
        if text.startswith("[") or text == "{":
            raise _not_an_object(text, line) from None
        cause = getattr(error, "msg", error)
        raise Unreadable(f"broken JSON: {cause}", line) from None
    return value


def _not_an_object(text: str, line: int) -> Unreadable:
    return Unreadable(
        f"expected one JSON object on each line, found {shown(text.strip())}; "
        "`jq -c '.[]'` turns a JSON array into such lines",
        line,
    )


def _is_numeric(name: str, values: Sequence[Any], options: Options) -> bool:
    numbers = sum(type(value) in (int, float) for value in values)
    texts = [v for v in values if type(v) is str and not cells.is_missing_number(v)]
    quoted = sum(map(cells.is_number, texts))
    if numbers:
        return holds_numbers(name, numbers + quoted, len(texts) - quoted, options)
    if texts and quoted == len(texts):
        options.warn(f"the field {shown(name)} has numbers in quotes, which are read as categories")
    return False


def _number(name: str, value: Any, line: int) -> float | None:
    if type(value) is str:
        if cells.is_missing_number(value):
            return None
        if (number := cells.to_number(value, ".")) is None:
            raise stray_word(name, value, line)
    else:
        number = value if abs(value) <= _LARGEST_INTEGER else float(str(value))
    return number if math.isfinite(number) else None


def _label(value: Any) -> Any:
    if type(value) is str:
        return None if cells.is_missing(value) else value
    return None if type(value) is float and not math.isfinite(value) else cells.whole(value)
