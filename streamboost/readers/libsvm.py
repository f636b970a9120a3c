"""LIBSVM: a label, then index:value pairs.

River's parser is not used: it stops at comments, empty lines, tabs and rows of zeros.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from streamboost.readers.cells import to_label
from streamboost.readers.columns import assign_roles
from streamboost.readers.records import (
    LABEL_FIELD,
    SAMPLE_LINES,
    Options,
    Parsed,
    Record,
    Unreadable,
    shown,
)

LINE = re.compile(r"[^\s,;:]+(\s+\w+:[^\s,;:]+)+\s*(#.*)?")

# A pair that is left out means zero, while to a model an absent feature means unknown. So zeros are
# written out, for as many features as makes sense.
MAX_FILLED = 1000


def parse(sample: Sequence[str], rest: Iterable[str], options: Options) -> Parsed:
    rows = _rows(itertools.chain(sample, rest))
    first = list(itertools.islice(rows, SAMPLE_LINES))
    names = list({name: None for row in first for name in row.features})
    roles = assign_roles([*names, LABEL_FIELD], options)
    if roles.label != LABEL_FIELD:
        raise Unreadable("the label of a LIBSVM file is the first value on each line; drop --label")
    ignored = set(names) - set(roles.features)

    def records() -> Iterator[Record]:
        zeros = dict.fromkeys(names if len(names) <= MAX_FILLED else (), 0.0)
        filling = len(names) <= MAX_FILLED
        if not filling:
            options.warn(
                f"with over {MAX_FILLED} features, those left out of a row count as missing"
            )
        for row in itertools.chain(first, rows):
            if filling and len(zeros) < MAX_FILLED:
                zeros.update(dict.fromkeys(row.features, 0.0))
            features = {
                name: str(value) if name in roles.text else value
                for name, value in (zeros | row.features).items()
                if name not in ignored and math.isfinite(value)
            }
            yield row._replace(features=features)

    return Parsed(LABEL_FIELD, records())


def _rows(lines: Iterable[str]) -> Iterator[Record]:
    for line, text in enumerate(lines, 1):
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
        yield Record(line, None, features, to_label(label))
