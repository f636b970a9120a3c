"""A processor's state is a set of named parts, each with a format version of its own."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.pipeline.store.scratch import Blob

# A metric's name without its prefix, its value or None while it has none, and its labels.
Gauge = tuple[str, float | None, dict[str, str]]


class Segment(Blob):
    """Bytes that never change, named by their digest. A store writes them only once."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.name = hashlib.sha256(data).hexdigest()[:32]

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
