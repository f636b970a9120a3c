"""A batch of decoded records, as columns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import msgspec

REASONS = (
    "tombstone",
    "oversized",
    "undecodable",
    "not_an_object",
    "bad_nesting",
    "bad_id",
    "bad_label",
    "bad_weight",
    "missing_field",
    "too_many_classes",
)


class Record(Protocol):
    """What a topic holds. A file's rows are given the same form."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...  # milliseconds
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class PlainRecord(msgspec.Struct, gc=False):
    """A `Record` that is in no topic."""

    offset: int
    timestamp: int
    value: bytes | None = None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class RejectedError(Exception):
    """A record that belongs on the dead-letter topic, for one of `REASONS`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class BadLabelError(RejectedError):
    """Only the label is at fault, so an event with it is still predicted."""


class EventBatch(NamedTuple):
    """Records of one topic. All columns have one length.

    In a table's, `ids` are the rows' keys, and a row without `fields` is a tombstone.
    """

    records: list[Record]
    rejections: list[RejectedError | None]  # but for a bad label, the rest then means nothing
    ids: list[Any]
    join_keys: list[int]  # the id's fingerprint; 0 without one, or where nothing is joined
    fields: list[dict[str, Any]]  # flat, and without the id, the label and the weight
    labels: list[Any]  # None where there is none
    weights: list[float]
    times: list[float]  # `times.UNKNOWN` where there is none
    partitions: list[int]  # filled in by the input that takes the batch

    @classmethod
    def empty(cls) -> Self:
        return cls._make([] for _ in cls._fields)

    @property
    def size(self) -> int:
        return len(self.records)

    def extend(self, other: "EventBatch") -> None:
        columns: Iterable[Any] = self
        for column, more in zip(columns, other, strict=True):
            column.extend(more)

    def take(self, count: int) -> Self:
        """Remove the first rows, and return them."""
        columns: Iterable[Any] = self
        taken = self.cut(0, count)
        for column in columns:
            del column[:count]
        return taken

    def cut(self, start: int, stop: int) -> Self:
        columns: Iterable[Any] = self
        return type(self)(*(column[start:stop] for column in columns))

    def select(self, rows: Sequence[int]) -> Self:
        columns: Iterable[Any] = self
        return type(self)(*([column[i] for i in rows] for column in columns))
