"""What every format's parser takes and gives."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# A file's layout and the kinds of its columns are judged by this many lines at its top.
SAMPLE_LINES = 1000
ID_FIELD, LABEL_FIELD = "id", "label"
Lines = Iterator[tuple[int, str]]  # numbered and stripped
Objects = Iterator[tuple[int, dict[str, Any]]]  # each line's number and flat fields


class FileRecord(NamedTuple):
    """One row. A missing feature is absent, and a missing id or label is None."""

    line: int
    id: str | int | None
    features: dict[str, Any]
    label: Any
    text: bytes | None = None  # the line itself, if it is to reach a topic as it is


@dataclass(frozen=True)
class Options:
    """What the user has said about a file, and where remarks on it go."""

    warn: Callable[[str], None]
    label: str | None = None
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()  # columns to read so, even if they hold numbers or times
    # What a pipeline or a model says of fields. Unlike `categories`, these need not be there.
    codes: Container[str] = ()  # or text: a value keeps the form in which it is written
    times: Container[str] = ()
    numbers: Container[str] = ()
    header: bool = True
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: Literal["dmy", "mdy"] | None = None
    # "events" have their labels in another file, and "labels" is that file. Both need ids.
    holds: Literal["examples", "events", "labels"] = "examples"
    fields: tuple[str, str] = (ID_FIELD, LABEL_FIELD)  # as a pipeline calls them
    verbatim: bool = False  # leave JSON Lines to a decoder, unless an option changes a column

    def has_kind(self, name: str) -> bool:
        """If so, it is for the models to judge a value that is unlike the rest of its column."""
        return name in self.codes or name in self.times or name in self.numbers


class Parsed(NamedTuple):
    label: str | None
    records: Iterator[FileRecord]
    decimal: str | None = None  # the file's decimal mark, if it has one


class Unreadable(Exception):
    """A fault in a file, at a line if there is one to blame. The caller knows the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def shown(value: Any) -> str:
    """A value from a file as it goes into a message: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
