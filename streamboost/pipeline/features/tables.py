"""Tables: each key's rows by time, of which an event gets the one that held when it happened."""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cramjam
import msgspec
import numpy as np

from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.parts import Gauge, Segment, StoredPart, as_array
from streamboost.pipeline.settings import Pipeline, TableSettings
from streamboost.pipeline.store.index import fingerprints
from streamboost.pipeline.times import NEVER
from streamboost.pipeline.watermark import Watermark, follow_times

_SEGMENT_ROWS = 4096
# A row that has been replaced is kept for events that come this late, or as late as they may wait.
_LEAST_HORIZON_SECONDS = 86_400
_DELETED = b"{}"

_Version = tuple[float, bytes]  # from when it holds, and its fields as JSON
_Change = tuple[int, float, bytes]  # a key's fingerprint, and a version
_time = operator.itemgetter(0)
_decode_changes = msgspec.msgpack.Decoder(list[_Change]).decode
_decode_fields = msgspec.json.Decoder(dict[str, Any]).decode


class LookupTable:
    """It is stored as a log of changes, so that a snapshot writes only the newest."""

    def __init__(self, name: str, settings: TableSettings) -> None:
        self.settings, self._prefix = settings, f"{name}."
        self._versions: dict[int, list[_Version]] = {}
        self._sealed: list[Segment] = []
        self._newest: list[_Change] = []
        self._segments_kept = 0  # by the last compaction

    def __len__(self) -> int:
        return len(self._versions)

    def put(self, rows: EventBatch) -> None:
        """Of two rows with one key and time, the later holds. One without a time is the latest."""
        for key, time, fields in zip(rows.join_keys, rows.times, rows.fields, strict=True):
            if math.isnan(time):
                time = self._versions[key][-1][0] if key in self._versions else NEVER
            named = {self._prefix + name: value for name, value in fields.items()}
            self._insert(key, time, data := msgspec.json.encode(named))
            self._log((key, time, data))

    def add_fields(self, keys: Sequence[Any], events: EventBatch) -> None:
        """An event without a time gets the latest row."""
        found = map(self._versions.get, fingerprints(keys).tolist())
        for versions, time, fields in zip(found, events.times, events.fields, strict=True):
            if versions and (count := bisect.bisect_right(versions, time, key=_time)):
                fields.update(_decode_fields(versions[count - 1][1]))

    def compact(self, before: float) -> None:
        """Whenever the log has doubled, drop what had been replaced or deleted by that time."""
        if len(self._sealed) <= 2 * self._segments_kept:
            return
        self._sealed, self._newest = [], []
        for key, versions in list(self._versions.items()):
            del versions[: max(0, bisect.bisect_right(versions, before, key=_time) - 1)]
            if versions[0][0] <= before and versions[0][1] == _DELETED:
                del versions[0]
            if not versions:
                del self._versions[key]
            for version in versions:
                self._log((key, *version))
        self._segments_kept = len(self._sealed)

    def dump(self) -> tuple[bytes, list[Segment]]:
        return _packed(self._newest), self._sealed[:]

    def restore(self, newest: bytes, segments: Sequence[Segment]) -> None:
        self._sealed, self._newest = list(segments), _unpacked(newest)
        self._segments_kept = len(segments)
        for data in itertools.chain((segment.data for segment in segments), [newest]):
            for change in _unpacked(data):
                self._insert(*change)

    def _insert(self, key: int, time: float, data: bytes) -> None:
        versions = self._versions.setdefault(key, [])
        start, stop = (f(versions, time, key=_time) for f in (bisect.bisect_left, bisect.bisect))
        versions[start:stop] = [(time, data)]

    def _log(self, change: _Change) -> None:
        self._newest.append(change)
        if len(self._newest) == _SEGMENT_ROWS:
            self._sealed.append(Segment.of(_packed(self._newest)))
            self._newest = []


class Tables(dict[str, LookupTable]):
    """By name. A table may go by a field that an earlier one adds."""

    version = 1

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(
            {name: LookupTable(name, table) for name, table in pipeline.tables.items()}
        )
        wait = pipeline.labels.max_wait_seconds if pipeline.labels else 0
        self._horizon = float(max(_LEAST_HORIZON_SECONDS, wait))
        self._id_field, self._watermark = pipeline.events.id, Watermark.restore()

    def follow(self, rows: Mapping[str, EventBatch], events: EventBatch) -> None:
        """Store the tables' new rows, and then add their fields to the stream's next events."""
        for name, table in self.items():
            table.put(rows[name])
            table.compact(self._watermark.time() - self._horizon)
        self.add_fields(events)
        times = np.array(events.times, float)
        follow_times(self._watermark, times, self._horizon, np.empty(events.size))

    def add_fields(self, events: EventBatch) -> None:
        for table in self.values():
            by = table.settings.by
            keys = events.ids if by == self._id_field else [x.get(by) for x in events.fields]
            table.add_fields(keys, events)

    def gauges(self) -> Iterator[Gauge]:
        for name, table in self.items():
            yield "table_keys", len(table), {"table": name}

    def dump(self) -> StoredPart:
        tables, arrays, segments = {}, {}, list[Segment]()
        for name, table in self.items():
            newest, sealed = table.dump()
            place = [len(segments), len(segments) + len(sealed)]
            tables[name] = {"topic": table.settings.topic, "segments": place}
            arrays[name] = as_array(newest)
            segments += sealed
        header = {"tables": tables, "watermark": self._watermark.dump()}
        return StoredPart(self.version, header, arrays, segments)

    def restore(self, stored: StoredPart) -> None:
        """A table whose topic has changed stays empty."""
        self._watermark = Watermark.restore(stored.header["watermark"])
        for name, header in stored.header["tables"].items():
            if name in self and header["topic"] == self[name].settings.topic:
                segments = stored.segments[slice(*header["segments"])]
                self[name].restore(stored.arrays[name].tobytes(), segments)


def _packed(changes: list[_Change]) -> bytes:
    return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(changes), level=1))


def _unpacked(data: bytes) -> list[_Change]:
    return _decode_changes(cramjam.zstd.decompress(data))
