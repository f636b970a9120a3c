"""JSON Lines: one object a line, as a topic carries them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamboost.core.errors import InputError
from streamboost.core.nested import flatten, parse_json
from streamboost.readers import cells
from streamboost.readers.columns import assign_roles, holds_numbers, stray_word
from streamboost.readers.records import SAMPLE_LINES, Options, Parsed, Record, Unreadable, shown

_LARGEST_INTEGER = 2**53


def parse(sample: Sequence[str], rest: Iterable[str], options: Options) -> Parsed:
    lines = _lines(itertools.chain(sample, rest))
    if options.verbatim and not (options.label or options.ignore or options.text):
        return Parsed(None, _verbatim(lines, options))
    objects = itertools.starmap(_object, lines)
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
    dropped = {*names, *options.fields} - set(roles.features)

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
        label = None if roles.label is None else fields.get(roles.label)
        return Record(line, key, features, None if label == "" else cells.whole(label))

    return Parsed(roles.label, itertools.starmap(record, itertools.chain(first, objects)))


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines, 1):
        text = text.strip().lstrip("\ufeff")
        if text and not text.startswith(("#", "//")):
            yield line, text


def _object(line: int, text: str) -> tuple[int, dict[str, Any]]:
    try:
        value = parse_json(text)
    except (ValueError, RecursionError) as error:
        if text.startswith("[") or text == "{":
            raise _not_an_object(text, line) from None
        raise Unreadable(f"broken JSON: {getattr(error, 'msg', error)}", line) from None
    if type(value) is not dict:
        raise _not_an_object(text, line)
    try:
        return line, flatten(value)
    except InputError as error:
        raise Unreadable(str(error), line) from None


def _verbatim(lines: Iterator[tuple[int, str]], options: Options) -> Iterator[Record]:
    """Lines for a pipeline's decoder to judge. It will make a dead letter of a broken one."""
    id_field, label_field = options.fields
    for count, (line, text) in enumerate(lines):
        try:
            fields = _object(line, text)[1]
        except Unreadable:
            if count == 0 and (text.startswith("[") or text == "{"):  # so will all the others be
                raise
            fields = {}
        identity, label = fields.pop(id_field, None), fields.pop(label_field, None)
        yield Record(line, identity, fields, None if label == "" else label, text.encode())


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
    numeric = numbers > 0 and holds_numbers(name, numbers + quoted, len(texts) - quoted, options)
    if numeric and any(type(value) is str for value in values):
        options.warn(f"the field {shown(name)} has text among its numbers, read as categories")
    elif texts and quoted == len(texts):
        options.warn(f"the field {shown(name)} has numbers in quotes, which are read as categories")
    return numeric


def _number(name: str, value: Any, line: int) -> float | str | None:
    """Text stays text, as it does in a topic. A word that is no number at all is a slip."""
    if type(value) is str:
        if not (cells.is_missing_number(value) or cells.is_number(value)):
            raise stray_word(name, value, line)
        return value
    number: float = value if abs(value) <= _LARGEST_INTEGER else float(str(value))
    return number if math.isfinite(number) else None
