"""Weka's ARFF, dense or sparse, through River's parser."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamboost.readers.cells import to_label, whole
from streamboost.readers.columns import assign_roles
from streamboost.readers.libsvm import MAX_FILLED
from streamboost.readers.records import Options, Parsed, Record, Unreadable, shown

_NAME = r"""('[^']*'|"[^"]*"|[^\s{},]+)"""
_ATTRIBUTE = re.compile(rf"@attribute\s+{_NAME}\s*(\{{\s*{_NAME}.*\}}|\w+).*", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")


def parse(sample: Sequence[str], rest: Iterable[str], options: Options) -> Parsed:
    stripped = ((n, text.strip()) for n, text in enumerate(itertools.chain(sample, rest), 1))
    lines = ((n, text) for n, text in stripped if text and not text.startswith("%"))
    defaults = _header(lines)
    roles = assign_roles(list(defaults), options)

    def records() -> Iterator[Record]:
        for line, values in _rows(lines, defaults, options):
            features = {
                name: str(value) if column in roles.text else value
                for column, name in roles.features.items()
                if (value := values.get(column)) is not None
            }
            label = values.get(roles.label or "")
            key = None if roles.id not in values else str(whole(values[roles.id]))
            yield Record(
                line, key, features, to_label(label) if type(label) is str else whole(label)
            )

    return Parsed(roles.label, records())


def _header(lines: Iterator[tuple[int, str]]) -> dict[str, Any]:
    """Each attribute, with the value that it has where a sparse row leaves it out."""
    defaults: dict[str, Any] = {}
    for line, text in lines:
        if text.lower().startswith("@data") and defaults:
            return defaults
        if text.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(text)
        if match is None:
            raise Unreadable(f"expected @attribute or @data, found {shown(text)}", line)
        name, kind = match[1].strip("'\""), match[2].lower()
        if name in defaults:
            raise Unreadable(f"two attributes are called {shown(name)}; rename one", line)
        if match[3] is None and kind not in (*_NUMERIC, "string", "date"):
            raise Unreadable(f"attributes of the type {shown(kind)} are not supported", line)
        defaults[name] = 0.0 if kind in _NUMERIC else (match[3] or "").strip("'\"")
    raise Unreadable("the header does not end with @data")


def _rows(
    lines: Iterator[tuple[int, str]], defaults: dict[str, Any], options: Options
) -> Iterator[tuple[int, dict[str, Any]]]:
    from river import stream  # takes a second, which the other formats need not pay

    first = next(lines, None)
    if first is None:
        return
    line, text = first
    sparse = text.startswith("{")
    names: dict[Any, str] = {str(position): name for position, name in enumerate(defaults)}
    filled = defaults if sparse else {}
    if len(filled) > MAX_FILLED:
        options.warn(f"with over {MAX_FILLED} features, zeros left out of a row count as missing")
        filled = {name: value for name, value in defaults.items() if value != 0}

    def feed() -> Iterator[str]:
        # River's header parser, which is SciPy's, fails on many names and types, so it gets a plain
        # header, and the positions as names.
        nonlocal line, text
        yield "@relation data"
        for position, default in enumerate(defaults.values()):
            yield f"@attribute {position} {'numeric' if default == 0 else 'string'}"
        yield "@data"
        for line, text in itertools.chain([first], lines):  # noqa: B007
            # In a sparse row River drops a `?`, which would then pass for a zero.
            yield re.sub(r"(\d)\s+\?(?=\s*[,}])", r"\1 nan", text) if sparse else text

    source: Any = feed()
    try:
        for row, _ in stream.iter_arff(source, sparse=sparse):
            values = filled | {names[position]: value for position, value in row.items()}
            yield line, {name: value for name, value in values.items() if _known(value, sparse)}
    except ValueError as error:
        cause = (
            str(error) or f"expected {len(names)} values, with quotes around any that has spaces"
        )
        raise Unreadable(f"cannot read {shown(text)}: {cause}", line) from None


def _known(value: Any, sparse: bool) -> bool:
    return math.isfinite(value) if type(value) is float else not (sparse and value == "nan")
