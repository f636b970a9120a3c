"""Records from the formats whose values have types: JSON Lines, Parquet, ARFF and LIBSVM."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from streamboost.core.labels import spells_null
from streamboost.readers import cells
from streamboost.readers.columns import assign_roles, holds_numbers, stray_word
from streamboost.readers.records import (
    SAMPLE_LINES,
    FileRecord,
    Objects,
    Options,
    Parsed,
    Unreadable,
)

# A sparse row leaves out zeros, while to a model an absent feature means unknown. So zeros are
# written out, for as many features as makes sense.
MAX_FILLED = 1000
NOT_FILLED = f"with over {MAX_FILLED} features, zeros left out of a row count as missing"
_LARGEST_ID = 2**128


def parse(objects: Objects, options: Options, declared: Sequence[str] = ()) -> Parsed:
    """A format that has `declared` its columns cannot mix numbers and words in one."""
    first = list(itertools.islice(objects, SAMPLE_LINES))
    if not first:
        return Parsed(None, iter(()))
    names = declared or list({name: None for _, fields in first for name in fields})
    if not names:
        raise Unreadable("the objects have no fields")
    roles = assign_roles(names, options)
    numeric = {
        name
        for name in (() if declared else roles.features)
        if name not in roles.categories
        and not options.has_kind(name)
        and _is_numeric(name, [f.get(name) for _, f in first], options)
    }
    dropped = {*names, *options.fields} - set(roles.features)
    ignored, categories = roles.ignored or None, roles.categories or None

    def record(line: int, fields: dict[str, Any]) -> FileRecord:
        features = {}
        for name, value in fields.items():
            if value is None or name in dropped or (ignored and name in ignored):
                continue
            if categories and name in categories:
                value = str(value)
            elif type(value) is not bool and (type(value) is not str or name in numeric):
                value = _number(name, value, line)
            if value is not None:
                features[roles.features.get(name, name)] = value
        key = None if roles.id is None else fields.get(roles.id)
        if key is not None and type(key) not in (str, int):
            key = str(cells.whole(key))
        label = None if roles.label is None else fields.get(roles.label)
        return FileRecord(line, key, features, cells.whole(to_label(label)))

    return Parsed(roles.label, itertools.starmap(record, itertools.chain(first, objects)))


def to_label(value: Any) -> Any:
    return None if value == "" or spells_null(value) else value


def _is_numeric(name: str, values: Sequence[Any], options: Options) -> bool:
    numbers = sum(type(value) in (int, float) for value in values)
    texts = [v for v in values if type(v) is str and not cells.is_missing_number(v)]
    quoted = sum(map(cells.is_number, texts))
    return numbers > 0 and holds_numbers(name, numbers + quoted, len(texts) - quoted, options)


def _number(name: str, value: Any, line: int) -> float | str | None:
    """A number keeps its quotes, as it does in a topic. A word that is no number is a slip."""
    if type(value) is str:
        if not (cells.is_missing_number(value) or cells.is_number(value)):
            raise stray_word(name, value, line)
        return value
    number: float = value if abs(value) < _LARGEST_ID else float(str(value))
    return number if math.isfinite(number) else None
