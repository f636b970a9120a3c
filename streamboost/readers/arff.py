"""Weka's ARFF, dense or sparse, cut into values as Weka does it: at commas and at blanks.

River's and liac-arff's parsers refuse what MOA writes, and SciPy's cannot stream.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from streamboost.readers import typed
from streamboost.readers.cells import to_label
from streamboost.readers.records import (
    SAMPLE_LINES,
    Lines,
    Objects,
    Options,
    Parsed,
    Unreadable,
    shown,
)
from streamboost.readers.times import time_reader

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


def parse(lines: Lines, options: Options) -> Parsed:
    lines = ((n, text) for n, text in lines if text and not text.startswith("%"))
    defaults, dates = _header(lines)
    first = list(itertools.islice(lines, SAMPLE_LINES))
    filled = defaults
    if len(defaults) > typed.MAX_FILLED and first and first[0][1].startswith("{"):
        options.warn(typed.NOT_FILLED)
        filled = {name: value for name, value in defaults.items() if value != 0}
    readers: dict[str, Callable[[str], Any]] = {
        name: _number if default == 0 else str for name, default in defaults.items()
    }
    for name, pattern in dates.items():
        days = [row[name] for _, row in _rows(iter(first), readers, {}) if row.get(name)]
        order = dataclasses.replace(options, dates="mdy" if pattern.startswith("M") else "dmy")
        readers[name] = time_reader(name, days, order) or str
    rows = _rows(itertools.chain(first, lines), readers, filled)
    label, records, _ = typed.parse(rows, options, list(defaults))
    labelled = (r._replace(label=to_label(r.label)) if type(r.label) is str else r for r in records)
    return Parsed(label, labelled)


def _header(lines: Lines) -> tuple[dict[str, Any], dict[str, str]]:
    """What each attribute is where a sparse row leaves it out, and the pattern of each date."""
    defaults: dict[str, Any] = {}
    dates: dict[str, str] = {}
    for line, text in _declarations(lines):
        if text.lower().startswith("@data") and defaults:
            return defaults, dates
        if text.lower().startswith("@relation"):
            continue
        keyword, name, kind, detail, *_ = *map(_unquoted, _tokens(text)), "", "", "", ""
        if keyword.lower() != "@attribute" or not kind:
            raise Unreadable(f"expected @attribute or @data, found {shown(text)}", line)
        if name in defaults:
            raise Unreadable(f"two attributes are called {shown(name)}; rename one", line)
        if (kind := kind.lower()) not in (*_NUMERIC, "{", "string", "date"):
            raise Unreadable(f"attributes of the type {shown(kind)} are not supported", line)
        defaults[name] = 0.0 if kind in _NUMERIC else detail if kind == "{" else ""
        if kind == "date":
            dates[name] = detail
    raise Unreadable("the header does not end with @data")


def _declarations(lines: Lines) -> Lines:
    """The header's lines, each with those that complete it. None is read past `@data`."""
    start, tokens = 0, list[str]()
    for line, text in lines:
        if tokens and text.startswith("@"):  # the one before stays incomplete
            yield start, " ".join(tokens)
            tokens = []
        start = start if tokens else line
        tokens += _tokens(text)
        if _is_complete(tokens):
            yield start, text if start == line else " ".join(tokens)
            tokens = []
    if tokens:
        yield start, " ".join(tokens)


def _is_complete(tokens: list[str]) -> bool:
    keyword = tokens[0].lower() if tokens else ""
    if keyword != "@attribute":
        return keyword != "@relation" or len(tokens) > 1
    return len(tokens) > 2 and (tokens[2] != "{" or tokens[-1] == "}")


def _rows(lines: Lines, readers: dict[str, Any], filled: dict[str, Any]) -> Objects:
    names = {str(position): name for position, name in enumerate(readers)}
    for line, text in lines:
        tokens = _tokens(text)
        if len(tokens) > 3 and tokens[-3::2] == ["{", "}"]:  # the instance's weight
            del tokens[-3:]
        try:
            if tokens[:1] == ["{"] and tokens[-1] == "}" and len(tokens) % 2 == 0:
                pairs = zip(map(names.__getitem__, tokens[1:-1:2]), tokens[2::2], strict=True)
                row = filled.copy()
            elif len(tokens) == len(names):
                pairs, row = zip(readers, tokens, strict=True), {}
            else:
                raise ValueError(
                    f"expected {len(names)} values, with quotes around any with spaces"
                )
            for name, token in pairs:
                row[name] = None if token == "?" else readers[name](_unquoted(token))
        except KeyError as error:
            raise Unreadable(f"cannot read {shown(text)}: no attribute {error}", line) from None
        except (ValueError, Unreadable) as error:
            raise Unreadable(f"cannot read {shown(text)}: {error}", line) from None
        yield line, row


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _unquoted(token: str) -> str:
    if token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _number(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
