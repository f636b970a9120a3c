"""Finds the table in a delimited file: its delimiter, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from streamboost.readers.cells import is_missing_number, is_number
from streamboost.readers.columns import LABEL_NAMES, folded
from streamboost.readers.records import Options, Unreadable, shown

Row = tuple[int, list[str]]

_DELIMITERS = "\t;|,"  # in a tie, commas are more likely to be decimal commas
_COMMENTS = ("#", "//", "%")
_EXCEL_HINT = re.compile(r"sep=(.)\s*")
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")


@dataclass(frozen=True)
class Layout:
    """`names` has one entry for each cell of a row, None for a row index. Data follows `top`."""

    delimiter: str
    names: list[str | None]
    header: list[str]
    top: int


def split_rows(lines: Iterable[str], delimiter: str, skipped: int = 0) -> Iterator[Row]:
    """Each row with the number of its first line. The delimiter " " is any run of blanks."""
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"a quote that opens here may never close ({error})", line) from None


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].lstrip().startswith(_COMMENTS) and not is_missing_number(cells[0])


def find_layout(sample: Sequence[str], options: Options) -> Layout:
    hint = _EXCEL_HINT.fullmatch(sample[0])
    delimiter = options.delimiter or (hint[1] if hint else _delimiter(sample))
    rows = [row for row in split_rows(sample, delimiter) if not is_blank(row[1])][bool(hint) :]
    width, _ = _usual_width(rows)
    if width < 2:
        raise Unreadable(
            "found no table: it takes two columns or more, with commas, semicolons, tabs, "
            "bars or spaces between them; name any other with --delimiter"
        )
    body = [cells for _, cells in rows if len(cells) == width and not is_comment(cells)]
    columns = list(zip(*body[len(body) // 3 :], strict=True))  # well below any title
    used = [any(cell.strip() for cell in column) for column in columns]
    if options.header:
        top, header = _find_header(rows, columns, used, options)
        if titles := [line for line, cells in rows if line < top and not is_comment(cells)]:
            options.warn(f"skipped {len(titles)} line(s) above the header, which is on line {top}")
        if all(is_number(name) for name in header if name):
            options.warn(f"took the numbers on line {top} as the header; else pass --no-header")
    else:
        first = next(line for line, cells in rows if len(cells) == width and not is_comment(cells))
        top, header = first - 1, [str(i + 1) if full else "" for i, full in enumerate(used)]
    names = _names(header, used, top)
    if names[0] is None and any(names) and used[0] and 2 * len(set(columns[0])) <= len(columns[0]):
        names[0] = _unnamed_classes(names, columns, options)
    # A quoted name may hold a line break.
    return Layout(delimiter, names, header, top + "".join(header).count("\n"))


def _unnamed_classes(
    names: Sequence[str | None], columns: Sequence[Sequence[str]], options: Options
) -> str | None:
    """A name for an unnamed first column whose values repeat, if it must be the label."""
    label, last = options.fields[1], columns[max(i for i, name in enumerate(names) if name)]
    named = {folded(name) for name in names if name} & {*LABEL_NAMES, folded(label)}
    is_quantity = _mostly_numbers(last) and len(set(last)) > len(set(columns[0]))
    if is_quantity and not (named or options.label or options.holds == "events"):
        options.warn("the first column has no name, and is taken as the label")
        return label
    options.warn("the first column has no name, and is left out; to use it, name it in the header")
    return None


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells above one, and the share of the rows that have it."""
    widths = Counter(len(cells) for _, cells in rows if cells and not is_comment(cells))
    width = max((w for w in widths if w > 1), key=lambda w: (widths[w], w), default=1)
    return width, widths[width] / widths.total() if width > 1 else 0.0


def _delimiter(sample: Sequence[str]) -> str:
    """`csv.Sniffer` is misled by titles, comments and decimal commas."""
    shares = dict.fromkeys(_DELIMITERS + " ", 0.0)
    for delimiter in shares:
        rows: list[Row] = []
        with suppress(Unreadable):
            rows.extend(row for row in split_rows(sample, delimiter) if not is_blank(row[1]))
        shares[delimiter] = _usual_width(rows)[1]
    best = max(_DELIMITERS, key=shares.__getitem__)
    # Blanks also occur in cells and beside delimiters. They beat another that fits only if that one
    # is a decimal comma.
    words = " ".join(sample[-3:]).split()
    in_numbers = all(is_number(word) and word[-1] != best for word in words if best in word)
    return " " if shares[" "] > shares[best] and (shares[best] <= 0.5 or in_numbers) else best


def _find_header(
    rows: Sequence[Row], columns: Sequence[Sequence[str]], used: Sequence[bool], options: Options
) -> Row:
    numeric = [i for i, column in enumerate(columns) if _mostly_numbers(column)]
    header: Row | None = None
    commented: Row | None = None
    for line, cells in rows:
        names = _fitted(cells, used)
        if names is None:
            continue
        numbers = sum(is_number(names[i]) for i in numeric)
        words = sum(not is_missing_number(names[i]) for i in numeric) - numbers
        unique = [
            name for name, column in zip(names, columns, strict=True) if name not in column[1:]
        ]
        if is_comment(cells):
            commented = line, [names[0].lstrip("#/% "), *names[1:]]
        elif header is not None:
            # A second row of nothing but new words: the first was a title with commas in it.
            if numbers or words < len(numeric) - (not names[0]) or len(unique) < sum(used):
                return header
            header = line, names
        elif words > numbers:
            header = line, names
        elif _has_names(names, unique, options.label) or (not numeric and len(unique) >= sum(used)):
            return line, names
        elif commented is not None:  # as NumPy writes it
            return commented
        elif len(cells) == len(columns):
            raise _headless(rows, line, cells)
    if header is None:
        raise _headless(rows, *rows[0])
    return header


def _headless(rows: Sequence[Row], line: int, cells: Sequence[str]) -> Unreadable:
    for above, names in reversed([row for row in rows if row[0] < line and len(row[1]) > 1]):
        if not is_comment(names) and not any(map(is_number, names)):
            named = sum(bool(name.strip()) for name in names)
            return Unreadable(
                f"the header names {named} columns, the rows have {len(cells)}", above
            )
    return Unreadable(
        f"no header: {shown(','.join(cells))} looks like data; add a line of column names, "
        "or pass --no-header",
        line,
    )


def _mostly_numbers(column: Sequence[str]) -> bool:
    cells = [cell for cell in column[-50:] if not is_missing_number(cell)]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _fitted(cells: list[str], used: Sequence[bool]) -> list[str] | None:
    """The row at the table's width, if it is full enough to be a header."""
    width = len(used)
    needed = max((i + 1 for i, full in enumerate(used) if full), default=width)
    if len(cells) == needed - 1:  # R's unnamed row names
        cells = ["", *cells]
    if needed <= len(cells) < width:  # trailing delimiters on the data
        cells = cells + [""] * (width - len(cells))
    if len(cells) < width or not is_blank(cells[width:]):
        return None
    filled = sum(bool(cell.strip()) for cell, full in zip(cells, used, strict=False) if full)
    return cells[:width] if filled >= min(sum(used), max(2, sum(used) // 2 + 1)) else None


def _has_names(names: Sequence[str], unique: Sequence[str], label: str | None) -> bool:
    """For a row without words above numbers, as when the columns are called by years."""
    stripped = [name.strip() for name in names if name.strip()]
    if len(stripped) > 2 and stripped == [str(i) for i in range(len(stripped))]:
        return True  # what pandas calls columns that have no names
    wanted = {*LABEL_NAMES, folded(label or LABEL_NAMES[0])}
    return any(folded(name) in wanted and not is_number(name) for name in unique)


def _names(header: Sequence[str], used: Sequence[bool], line: int) -> list[str | None]:
    names: list[str | None] = []
    for position, cell in enumerate(header):
        name = " ".join(cell.split())
        if (not name and not any(names)) or _PANDAS_INDEX.fullmatch(name):
            names.append(None)
        elif name and name in names:
            raise Unreadable(f"two columns are called {shown(name)}; rename one", line)
        else:
            names.append(name or (f"column {position + 1}" if used[position] else ""))
    return names
