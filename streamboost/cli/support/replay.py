"""Data files as the records of an events topic and a labels topic, for `evaluate` and `produce`."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from streamboost.core.errors import InputError
from streamboost.core.times import read_time
from streamboost.core.values import as_text
from streamboost.pipeline.settings import EventSettings
from streamboost.readers import DataFile
from streamboost.readers.records import FileRecord, shown


class Entry(msgspec.Struct, gc=False):
    """An event or a label. `row` is the event's row, unless the label has a file of its own."""

    row: FileRecord
    position: int  # in the order of sending, in which an event comes before a label of its number
    fields: dict[str, Any]  # without the id and the label
    label: Any


@dataclass
class Replay:
    """Labels stay in their rows, unless one of `labels`, `known_at` and `delay` makes them late."""

    data: DataFile
    names: EventSettings
    labels: DataFile | None = None
    known_at: str | None = None
    delay: int | None = None

    def __post_init__(self) -> None:
        late = {"--labels": self.labels, "--known-at": self.known_at, "--delay": self.delay}
        given = [flag for flag, value in late.items() if value is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} both say when labels come; give one of them")
        if self.names.time is None and (self.labels or self.known_at):
            raise InputError(f"{given[0]} needs the events' times: {NAME_THE_TIME}")
        self.late = bool(given)
        for data in filter(None, (self.data, self.labels)):
            self._require_time(data)

    @property
    def has_amounts(self) -> bool:
        return (self.labels or self.data).has_amounts

    def entries(self) -> tuple[Iterator[Entry], Iterator[Entry]]:
        """The events, and the late labels. Reading one far ahead of the other takes memory."""
        rows = self.data.records
        if not self.late or self.labels:
            return _as_they_are(rows), _as_they_are(self.labels.records if self.labels else ())
        rows, again = itertools.tee(rows)
        events = (
            Entry(row, i, {k: v for k, v in row.features.items() if k != self.known_at}, None)
            for i, row in enumerate(rows)
        )
        return events, self._when_known(again) if self.known_at else self._delayed(again)

    def in_order(self) -> Iterator[tuple[Entry, bool]]:
        """Every entry, and whether it is a label, in the order in which they came."""
        events, labels = self.entries()
        turn = self._time if self.labels else lambda entry: entry.position
        tagged = zip(events, itertools.repeat(False)), zip(labels, itertools.repeat(True))
        return heapq.merge(*tagged, key=lambda pair: turn(pair[0]))

    def value(self, entry: Entry, identity: Any) -> bytes:
        """The record's JSON. A line of JSON that needs no change goes as it is."""
        row, names = entry.row, self.names
        unchanged = entry.fields is row.features and identity == row.id
        if row.text is not None and (unchanged or not row.features):  # or broken
            return row.text
        special = {names.id: identity, names.label: entry.label}
        return msgspec.json.encode(
            {k: v for k, v in special.items() if v is not None} | entry.fields
        )

    def messages(
        self, topic: str, labels_topic: str = "", key: str | None = None, id_prefix: str = ""
    ) -> Iterator[tuple[str, bytes, bytes]]:
        """Each record's topic, key and value. A row without an id gets the prefix and its line.

        The key is the event's field `key`, or its id. A label goes under the key of its event.
        """
        keys: dict[str, Any] = {}  # by id, for labels that have a file of their own
        for entry, is_label in self.in_order():
            row = entry.row
            identity = f"{id_prefix}{row.line}" if row.id is None else row.id
            chosen = row.features.get(key) if key else None
            if key and self.labels and is_label:
                chosen = keys.get(as_text(identity))
            elif key and self.labels:
                keys[as_text(identity)] = chosen
            text = as_text(identity if chosen is None else chosen)
            yield labels_topic if is_label else topic, text.encode(), self.value(entry, identity)

    def _time(self, entry: Entry) -> float:
        time = read_time(entry.fields.get(self.names.time or ""))
        return time if time == time else -math.inf

    def _require_time(self, data: DataFile) -> None:
        """A file has no timestamps to fall back on, so a time field that it lacks is a slip."""
        name, first = self.names.time, data.sample[0]
        if name and all(math.isnan(read_time(row.features.get(name))) for row in data.sample):
            value = first.features.get(name)
            fault = "is not there" if value is None else f"holds {shown(value)}, {_NO_TIME}"
            raise InputError(f"{data.name}, line {first.line}: the time {shown(name)} {fault}")

    def _label(self, row: FileRecord, position: int, time: Any) -> Entry:
        return Entry(row, position, {self.names.time: time} if self.names.time else {}, row.label)

    def _delayed(self, rows: Iterable[FileRecord]) -> Iterator[Entry]:
        """A label comes when `delay` more events have passed, or at the end."""
        waiting: deque[FileRecord] = deque()
        position, time = 0, None
        for position, row in enumerate(rows):
            waiting.append(row)
            time = row.features.get(self.names.time or "")
            if len(waiting) > (self.delay or 0) and (due := waiting.popleft()).label is not None:
                yield self._label(due, position, time)
        yield from (self._label(row, position, time) for row in waiting if row.label is not None)

    def _when_known(self, rows: Iterable[FileRecord]) -> Iterator[Entry]:
        """A label comes before the first event that is later than it, and never before its own."""
        due: list[tuple[float, int, FileRecord, Any]] = []
        position = 0
        for position, row in enumerate(rows):
            own, known = (row.features.get(name or "") for name in (self.names.time, self.known_at))
            now = read_time(own)
            while due and due[0][0] < now:
                *_, earlier, time = heapq.heappop(due)
                yield self._label(earlier, position - 1, time)
            if row.label is not None:
                if math.isnan(then := read_time(known)):
                    fault = "has no value" if known is None else f"holds {shown(known)}, {_NO_TIME}"
                    place = f"{self.data.name}, line {row.line}"
                    raise InputError(f"{place}: the column {shown(self.known_at)} {fault}")
                heapq.heappush(
                    due, (now, position, row, own) if then < now else (then, position, row, known)
                )
        for *_, row, time in sorted(due):
            yield self._label(row, position, time)


NAME_THE_TIME = "name their field with --time, or as `time` under [events]"
_NO_TIME = "which is neither ISO 8601, such as 2026-10-01T09:30:00Z, nor Unix time"


def _as_they_are(rows: Iterable[FileRecord]) -> Iterator[Entry]:
    return (Entry(row, i, row.features, row.label) for i, row in enumerate(rows))
