"""Signs that a file, though well formed, will give misleading scores."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamboost.core.amounts import CURRENCY
from streamboost.core.labels import unquoted
from streamboost.core.times import parse_time
from streamboost.readers.cells import is_number
from streamboost.readers.records import FileRecord, Options, Unreadable, shown
from streamboost.readers.times import time_reader

_WITH_UNIT = re.compile(r"[^\w\s]{0,2}\s?\d[\d,]*(\.\d+(,\d+)?)?\s?([^\W\d]{1,4}|[^\w\s]{1,2})?")
_ENOUGH_ROWS = 20
_MANY_CLASSES, _MOST_CLASSES = 50, 100  # the second is all that a model takes by default
_FOR_AMOUNTS = 'for amounts give --task regression, or task = "regression" in a pipeline'
_TRACKED_CLASSES = 1000


def are_amounts(
    name: str, sample: Sequence[FileRecord], task: str | None, warn: Callable[[str], None]
) -> bool:
    """Whether the labels are amounts. With no `task` they are if they look continuous.

    It refuses a label that is an id, and for classification one that is an amount.
    """
    if task == "regression":
        return True
    rows = [row for row in sample if row.label is not None]
    distinct = {row.label for row in rows}
    numbers = [label for label in distinct if type(label) in (int, float)]
    fractions = [row for row in rows if type(row.label) is float]
    varied = 2 * len(distinct) > len(rows)
    if fractions and (len(numbers) > _ENOUGH_ROWS or (varied and len(numbers) > 3)):
        continuous, row = True, fractions[0]
    elif varied and len(distinct) > _ENOUGH_ROWS:
        continuous, row = 2 * sum(is_number(str(y)) for y in distinct) > len(distinct), rows[0]
    elif task is None and len(numbers) > _MOST_CLASSES:
        return True
    else:
        if len(numbers) > _MANY_CLASSES:
            warn(
                f"the label column {shown(name)} may be continuous: it has {len(numbers)} values. "
                f"They are taken as classes; {_FOR_AMOUNTS}"
            )
        return False
    if continuous and task is None:
        return True
    fault = "looks continuous" if continuous else "looks like an id"
    other_remedy = f", or {_FOR_AMOUNTS}" if continuous else ""
    raise Unreadable(
        f"the label column {shown(name)} {fault}: {len(distinct)} values in {len(rows)} rows, such "
        f"as {shown(row.label)}; a class is needed here, so name its column with --label"
        f"{other_remedy}",
        row.line,
    )


def check_currencies(name: str, sample: Sequence[FileRecord], warn: Callable[[str], None]) -> None:
    """Of a label that is an amount."""
    signs = {
        sign for row in sample if type(row.label) is str for sign in CURRENCY.findall(row.label)
    }
    if len(signs) > 1:
        mixed = " and ".join(map(shown, sorted(signs)[:2]))
        warn(f"the label column {shown(name)} mixes {mixed}, which are not converted")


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
    records: Iterable[FileRecord], warn: Callable[[str], None], ordered: bool, amounts: bool
) -> Iterator[FileRecord]:
    """Passes records on, and at their end warns of what only the whole file shows."""
    seen: dict[Any, int] = {}
    first_lines: dict[Any, int] = {}
    runs, last = 0, None
    for record in records:
        label = record.label if record.label in seen else unquoted(record.label)
        if label in seen:
            seen[label] += 1
        elif len(seen) < _TRACKED_CLASSES or label is None:
            seen[label], first_lines[label] = 1, record.line
        if label != last and label is not None:
            runs, last = runs + 1, label
        yield record

    counts = Counter(seen)
    if (unlabelled := counts.pop(None, 0)) and counts:
        warn(f"{unlabelled:,} row(s) have no label to learn, the first on line {first_lines[None]}")
    if amounts:
        return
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
