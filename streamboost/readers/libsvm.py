"""LIBSVM: a label, then index:value pairs.

River's parser is not used: it stops at comments, empty lines, tabs and rows of zeros.
"""

import itertools
import re

from streamboost.readers import typed
from streamboost.readers.cells import to_label
from streamboost.readers.columns import folded
from streamboost.readers.records import (
    LABEL_FIELD,
    SAMPLE_LINES,
    Lines,
    Objects,
    Options,
    Parsed,
    Unreadable,
    shown,
)

LINE = re.compile(r"[^\s,;:]+(\s+\w+:[^\s,;:]+)+\s*(#.*)?")


def parse(lines: Lines, options: Options) -> Parsed:
    if folded(options.label or LABEL_FIELD) != LABEL_FIELD:
        raise Unreadable("the label of a LIBSVM file is the first value on each line; drop --label")
    rows = _rows(lines)
    first = list(itertools.islice(rows, SAMPLE_LINES))
    zeros = {name: 0.0 for _, row in first for name in row if name != LABEL_FIELD}
    names = [*zeros, LABEL_FIELD]
    rows = itertools.chain(first, rows)
    if len(zeros) > typed.MAX_FILLED:
        options.warn(typed.NOT_FILLED)
        return typed.parse(rows, options, names)
    return typed.parse(_filled(rows, zeros), options, names)


def _filled(rows: Objects, zeros: dict[str, float]) -> Objects:
    for line, row in rows:
        if len(zeros) < typed.MAX_FILLED:
            zeros.update(dict.fromkeys(row, 0.0))
        yield line, zeros | row


def _rows(lines: Lines) -> Objects:
    for line, text in lines:
        label, *pairs = text.partition("#")[0].split() or [""]
        if not label:
            continue
        if ":" in label:
            raise Unreadable(f"the line starts with {shown(label)}, not with a label", line)
        features = {}
        for pair in pairs:
            name, _, value = pair.partition(":")
            try:
                features[name] = float(value)
            except ValueError:
                raise Unreadable(f"expected index:number, found {shown(pair)}", line) from None
        if len(features) != len(pairs):
            raise Unreadable("an index occurs twice", line)
        features.pop("qid", None)  # a ranking task's query, not a feature
        yield line, features | {LABEL_FIELD: to_label(label)}
