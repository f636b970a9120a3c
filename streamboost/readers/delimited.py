"""CSV, TSV and their kin."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamboost.core.amounts import CURRENCY, long_integer, to_number
from streamboost.core.errors import InputError
from streamboost.core.values import EXACT_FLOATS, as_text
from streamboost.features.nested import flatten
from streamboost.readers import cells as cell
from streamboost.readers.columns import WholeStrings, assign_roles, holds_numbers, stray_word
from streamboost.readers.layout import Layout, Row, find_layout, is_blank, is_comment, split_rows
from streamboost.readers.records import SAMPLE_LINES, FileRecord, Options, Parsed, Unreadable, shown
from streamboost.readers.times import time_reader

_TOTALS = frozenset(
    spelling
    for word in ("total", "totals", "sum", "grand total")
    for spelling in (word, word.capitalize(), word.title(), word.upper())
)


def parse(sample: Sequence[str], rest: Iterable[str], options: Options) -> Parsed:
    layout = find_layout(sample, options)
    lines = itertools.chain(sample[layout.top :], rest)
    rows = _data_rows(split_rows(lines, layout.delimiter, layout.top), layout, options)
    first = list(itertools.islice(rows, SAMPLE_LINES))
    converter = _Converter(layout, first, options)
    return Parsed(
        converter.label,
        itertools.starmap(converter.record, itertools.chain(first, rows)),
        converter.decimal,
    )


def _data_rows(rows: Iterator[Row], layout: Layout, options: Options) -> Iterator[Row]:
    """The rows that hold data, each with the header's number of cells."""
    width = len(layout.names)
    needed = max(i for i, name in enumerate(layout.names) if name) + 1
    header = layout.header if options.header else None
    total: Row | None = None
    for line, cells in rows:
        if len(cells) != width or not cells[0].strip():
            if is_blank(cells) or is_comment(cells):
                continue
            if len(cells) < needed or not is_blank(cells[width:]):
                raise _wrong_width(cells, needed, line)
            cells = (cells + [""] * width)[:width]
        if cells == header:  # files joined with cat
            continue
        if total is not None:
            yield total
            total = None
        if cells[0] in _TOTALS:
            total = line, cells
        else:
            yield line, cells
    if total is not None:
        options.warn(f"skipped line {total[0]}, which looks like a row of totals")


def _wrong_width(cells: Sequence[str], width: int, line: int) -> Unreadable:
    if "\n" in cells[-1]:
        cause = "a quote opens here and never closes"
    elif len(cells) < width:
        cause = "it looks cut short"
    else:
        cause = "a value that holds the delimiter needs quotes around it"
    return Unreadable(f"the row has {len(cells)} cell(s) and the table has {width}; {cause}", line)


class _Converter:
    """Turns rows of text into records, with each column of the kind that the sample shows."""

    def __init__(self, layout: Layout, sample: Sequence[Row], options: Options) -> None:
        position = {name: i for i, name in enumerate(layout.names) if name}
        self._whole = WholeStrings(options)
        inner = self._inner_names(position, sample) if options.ignore or options.categories else []
        self._roles = roles = assign_roles(list(position), options, inner)
        self.label, self._options = roles.label, options
        self._label_at = None if roles.label is None else position[roles.label]
        self._id_at = None if roles.id is None else position[roles.id]
        self._unnamed = [i for i, name in enumerate(layout.names) if name == ""]
        self._numbers: dict[str, int] = {}
        self._words: dict[str, tuple[int, Callable[[str], Any]]] = {}
        self._unseen: dict[str, int] = {}  # empty so far: the first value decides
        for column, name in roles.features.items():
            at = position[column]
            if column in roles.categories:
                self._words[name] = at, cell.to_category
            else:
                self._judge(name, at, [cells[at] for _, cells in sample])

        given = (at for name, (at, _) in self._words.items() if name in options.numbers)
        numeric = [at for at in (*self._numbers.values(), *given, self._label_at) if at is not None]
        self.decimal = options.decimal or cell.decimal_mark(
            ((line, cells[at]) for line, cells in sample for at in numeric), layout.delimiter
        )
        if self.decimal == layout.delimiter == "," and not options.decimal:
            options.warn("numbers are read with decimal commas")
        self._to_label = functools.lru_cache(4096)(lambda text: cell.to_label(text, self.decimal))

    def _inner_names(self, position: dict[str, int], sample: Sequence[Row]) -> list[str]:
        rows = (
            (line, {name: cells[at] for name, at in position.items()}) for line, cells in sample
        )
        names = {name: None for line, row in rows for name in self._flat(row, line)}
        return [name for name in names if name not in position]

    def _flat(self, features: dict[str, Any], line: int) -> dict[str, Any]:
        try:
            return flatten(features, self._whole)
        except InputError as error:
            raise Unreadable(str(error), line) from None

    def _judge(self, name: str, at: int, values: Sequence[str]) -> None:
        others = list(itertools.filterfalse(cell.is_number, values))
        words = list(itertools.filterfalse(cell.is_missing_number, others))
        numbers = len(values) - len(others)
        if not numbers and not words:
            self._unseen[name] = at
        elif self._options.has_kind(name) and (
            numbers > len(words) or name in self._options.numbers
        ):
            self._words[name] = at, functools.partial(self._of_given_kind, name)
        elif holds_numbers(name, numbers, len(words), self._options):
            self._numbers[name] = at
            if len(found := sorted(set(CURRENCY.findall(" ".join(values))))) > 1:
                self._options.warn(f"the column {shown(name)} mixes {' and '.join(found)}")
        else:
            self._words[name] = at, time_reader(name, words, self._options) or cell.to_category

    def _of_given_kind(self, name: str, text: str) -> Any:
        """A number wherever that loses nothing, for the sake of models that were told no kind."""
        number, written, options = to_number(text, self.decimal), text.strip(), self._options
        if number is None or not math.isfinite(number):
            return None if cell.is_missing_number(text) else cell.to_category(text)
        if name in options.codes and as_text(number) != written:
            return written
        is_date = name in options.times and len(written) == len("20260301") and written.isdecimal()
        return written if is_date else long_integer(text, self.decimal) or number

    def record(self, line: int, cells: list[str]) -> FileRecord:
        if self._unseen or self._unnamed:
            self._look_at_empty_columns(line, cells)
        features = self._plain_numbers(cells) or self._any_numbers(line, cells)
        try:
            for name, (at, read) in self._words.items():
                if (value := read(cells[at])) is not None:
                    features[name] = value
        except Unreadable as fault:
            raise Unreadable(str(fault), line) from None
        if self._words and (flat := self._flat(features, line)) is not features:
            features = {
                name: as_text(value)
                if name in self._roles.categories and name not in features
                else value
                for name, value in flat.items()
                if value is not None and (name in features or name not in self._roles.ignored)
            }
        label = "" if self._label_at is None else cells[self._label_at]
        if "\n" in label:
            raise Unreadable("a quote opens in the label and does not close on this line", line)
        key = None if self._id_at is None else cells[self._id_at].strip() or None
        return FileRecord(line, key, features, self._to_label(label))

    def _plain_numbers(self, cells: list[str]) -> dict[str, Any] | None:
        """The fast path: every number is there, as Python would write it."""
        if self.decimal != ".":
            return None
        try:
            features = {name: float(cells[at]) for name, at in self._numbers.items()}
        except ValueError:
            return None
        return features if math.hypot(*features.values()) < EXACT_FLOATS else None

    def _any_numbers(self, line: int, cells: list[str]) -> dict[str, Any]:
        features = {}
        for name, at in self._numbers.items():
            number = to_number(cells[at], self.decimal)
            if number is None and not cell.is_missing_number(cells[at]):
                raise stray_word(name, cells[at], line)
            if number is not None and math.isfinite(number):
                features[name] = long_integer(cells[at], self.decimal) or number
        return features

    def _look_at_empty_columns(self, line: int, cells: list[str]) -> None:
        for at in self._unnamed:
            if cells[at].strip():
                raise Unreadable(f"{shown(cells[at])} is in a column without a name", line)
        for name, at in list(self._unseen.items()):
            if not cell.is_missing_number(cells[at]):
                self._judge(name, self._unseen.pop(name), [cells[at]])
