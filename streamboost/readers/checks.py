"""Signs that a file, though well formed, will give misleading scores."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamboost.core.labels import unquoted
from streamboost.core.times import parse_time
from streamboost.readers.cells import is_number
from streamboost.readers.records import FileRecord, Options, Unreadable, shown
from streamboost.readers.times import time_reader

_WITH_UNIT = re.compile(r"[^\w\s]{0,2}\s?\d[\d,]*(\.\d+(,\d+)?)?\s?([^\W\d]{1,4}|[^\w\s]{1,2})?")
_ENOUGH_ROWS = 20
_MANY_CLASSES = 50
_TRACKED_CLASSES = 1000


def check_labels(name: str, sample: Sequence[FileRecord], warn: Callable[[str], None]) -> None:
    """Refuses a label that is a quantity or an id."""
    rows = [row for row in sample if row.label is not None]
    distinct = {row.label for row in rows}
    numbers = [label for label in distinct if type(label) in (int, float)]
    fractions = [row for row in rows if type(row.label) is float]
    varied = 2 * len(distinct) > len(rows)
    if fractions and (len(numbers) > _ENOUGH_ROWS or (varied and len(numbers) > 3)):
        fault, row = "looks continuous", fractions[0]
    elif varied and len(distinct) > _ENOUGH_ROWS:
        fault, row = "looks continuous" if numbers else "looks like an id", rows[0]
    else:
        if len(numbers) > _MANY_CLASSES:
            warn(f"the label column {shown(name)} may be continuous: it has {len(numbers)} values")
        return
    raise Unreadable(
        f"the label column {shown(name)} {fault}: {len(distinct)} values in {len(rows)} rows, such "
        f"as {shown(row.label)}; a label is a class, so name its column with --label",
        row.line,
    )


def check_features(sample: Sequence[FileRecord], warn: Callable[[str], None]) -> None:
    """Warns of columns that only count the rows, of mixed units, and of dates read as words."""
    columns = defaultdict(list)
    for row in sample:
        for name, value in row.features.items():
            columns[name].append(value)
    for name, values in columns.items():
        distinct = set(values)
        words = [value for value in distinct if type(value) is str]
        if words and time_reader(name, words, Options(warn, dates="dmy")):
            if not any(map(parse_time, words)):
                warn(f"the column {shown(name)} has unreadable dates; write them as ISO 8601")
        elif all(type(value) is str and _WITH_UNIT.fullmatch(value) for value in distinct):
            units = {re.sub(r"[\W\d]", "", value) for value in distinct}
            if len(distinct) > 5 and len(units) > 1 and not any(map(is_number, distinct)):
                mixed = " and ".join(map(shown, sorted(units)[:2]))
                warn(f"the column {shown(name)} mixes the units {mixed}, which are not converted")
        elif len(distinct) >= 5 and all(type(v) in (int, float) and v % 1 == 0 for v in distinct):
            steps = {after - before for before, after in itertools.pairwise(values)}
            if steps in ({1}, {-1}):
                warn(
                    f"the column {shown(name)} looks like a row number; leave it out with --ignore"
                )


def watch_labels(
    records: Iterable[FileRecord], warn: Callable[[str], None], ordered: bool
) -> Iterator[FileRecord]:
    """Passes records on, and at their end warns of what only the whole file shows."""
    seen: dict[Any, int] = {}
    first_lines: dict[Any, int] = {}
    runs, last = 0, None
    for record in records:
        label = record.label if record.label in seen else unquoted(record.label)
        if label in seen:
            seen[label] += 1
        elif len(seen) < _TRACKED_CLASSES:
            seen[label], first_lines[label] = 1, record.line
        if label != last and label is not None:
            runs, last = runs + 1, label
        yield record

    counts = Counter(seen)
    if (unlabelled := counts.pop(None, 0)) and counts:
        warn(f"{unlabelled:,} row(s) have no label to learn, the first on line {first_lines[None]}")
    classes, rows = len(counts), counts.total()
    if classes == 1 and rows > 1:
        warn(f"every row has the label {shown(last)}")
    elif ordered and 0 < runs < 2 * classes and rows >= (4 if runs == classes else 20) * runs:
        warn(
            "the rows are sorted by label, so repeating the last label is nearly always right and "
            "prequential accuracy misleads; use --shuffle SEED"
        )
    for label, doubt in itertools.islice(_doubtful_classes(counts), 3):
        warn(f"the label {shown(label)} on line {first_lines[label]} {doubt}")


def _doubtful_classes(counts: Counter[Any]) -> Iterator[tuple[Any, str]]:
    numbers = sum(type(label) in (int, float) for label in counts)
    spellings: dict[str, Any] = {}
    for label, count in counts.most_common():
        spelling = unicodedata.normalize("NFKC", str(label)).casefold().strip(" .")
        twin = spellings.setdefault(spelling, label)
        if twin is not label:
            yield label, f"counts as another class than {shown(twin)}"
        elif type(label) is str and 2 * numbers > len(counts):
            yield label, "counts as a class, though the others are numbers"
        elif count == 1 and counts.total() > 10 * len(counts):
            yield label, "occurs only once; is it misspelt or cut short?"
