"""What every format's parser takes and gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# A file's layout and the kinds of its columns are judged by this many lines at its top.
SAMPLE_LINES = 1000
ID_FIELD, LABEL_FIELD = "id", "label"
Holds = Literal["examples", "events", "labels"]


class Record(NamedTuple):
    """One row. A missing feature is absent, and a missing id or label is None."""

    line: int
    id: str | int | None
    features: dict[str, Any]
    label: Any
    text: bytes | None = None  # the line itself, if it is to reach a topic as it is


@dataclass(frozen=True)
class Options:
    """What the user has said about a file, and where remarks on it go."""

    label: str | None
    ignore: Sequence[str]
    text: Sequence[str]
    header: bool
    warn: Callable[[str], None]
    holds: Holds = "examples"
    fields: tuple[str, str] = (ID_FIELD, LABEL_FIELD)
    verbatim: bool = False


class Parsed(NamedTuple):
    label: str | None
    records: Iterator[Record]


class Unreadable(Exception):
    """A fault in a file, at a line if there is one to blame. The caller knows the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def shown(value: Any) -> str:
    """A value from a file as it goes into a message: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
