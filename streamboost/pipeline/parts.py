"""A processor's state is a set of named parts, each with a format version of its own."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.pipeline.store.scratch import Blob

# A metric's name without its prefix, its value or None while it has none, and its labels.
Gauge = tuple[str, float | None, dict[str, str]]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Segment:
    """Bytes that never change, named by their digest. A store writes them only once.

    `fetch` gives the bytes when they are first needed, and they are then kept on disk.
    """

    def __init__(self, name: str, size: int, fetch: Callable[[], bytes]) -> None:
        self.name, self.size = name, size
        self._content: Blob | Callable[[], bytes] = fetch

    @classmethod
    def of(cls, data: bytes) -> Self:
        segment = cls(digest(data), len(data), lambda: data)
        segment.load()
        return segment

    def load(self) -> Blob:
        """Any thread may call it."""
        if not isinstance(content := self._content, Blob):
            content = self._content = Blob(content())
        return content

    def read(self, start: int, stop: int) -> bytes:
        return self.load().read(start, stop)

    @property
    def data(self) -> bytes:
        return self.read(0, self.size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segment) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True)
class StoredPart:
    """It shares nothing that changes with the part, so another thread may write it."""

    version: int
    header: dict[str, Any]  # JSON
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    segments: Sequence[Segment] = ()


class Part(Protocol):
    """Built from the settings. `restore` then takes over a stored state of any version so far."""

    version: int

    def dump(self) -> StoredPart: ...

    def restore(self, stored: StoredPart) -> None: ...


def restore_part(name: str, part: Part, stored: StoredPart) -> None:
    if stored.version > part.version:
        raise NewerFormatError(
            f"the snapshot's part {name!r} has format version {stored.version}, and this release "
            f"reads up to {part.version}: upgrade streamboost"
        )
    try:
        part.restore(stored)
    except KeyError as error:
        raise FormatError(f"the snapshot's part {name!r} lacks {error}") from None


def as_array(data: bytes | memoryview) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)
