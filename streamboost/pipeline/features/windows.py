"""Per-key windows: what the earlier events with an event's key have come to, in event time."""

import math
from array import array
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any

from streamboost.core.values import VALUE_LIMIT
from streamboost.pipeline.events import EventBatch, fingerprint
from streamboost.pipeline.log import Log
from streamboost.pipeline.parts import Segment, StoredPart, as_array
from streamboost.pipeline.settings import Feature
from streamboost.pipeline.times import NEVER, WITNESSES, Watermark, credible

# Sums are kept in integers of this many binary places. Adding and taking away is then exact, so
# they neither drift nor differ after a restart.
_PLACES = 80
# After this many events in a row that are older than the whole window, time has started again.
_RESTART = 1000


class _Count:
    """One key's events in the window, oldest first. Subclasses keep a statistic of them too."""

    __slots__ = ("entries", "first")

    def __init__(self) -> None:
        self.entries = array("d")  # time, value, time, value, ...
        self.first = 0

    def __len__(self) -> int:
        return (len(self.entries) - self.first) // 2

    def add(self, time: float, value: float) -> None:
        self.entries.extend((time, value))

    def remove_oldest(self) -> None:
        self.first += 2
        if 2 * self.first >= len(self.entries):
            del self.entries[: self.first]
            self.first = 0

    def stale(self, cutoff: float) -> Sequence[float]:
        """The values at the front that are too old for one event, though not yet for the stream."""
        entries, at = self.entries, self.first
        while at < len(entries) and entries[at] <= cutoff:
            at += 2
        return entries[self.first + 1 : at : 2]

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        return len(self) - len(stale)


class _SinceLast(_Count):
    __slots__ = ()

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        return max(0.0, time - self.entries[-2]) if len(self) > len(stale) else None


def _exact(value: float) -> int:
    return int(math.ldexp(value, _PLACES))


class _Sum(_Count):
    __slots__ = ("total",)

    def __init__(self) -> None:
        super().__init__()
        self.total = 0

    def add(self, time: float, value: float) -> None:
        super().add(time, value)
        self.total += _exact(value)

    def remove_oldest(self) -> None:
        self.total -= _exact(self.entries[self.first + 1])
        super().remove_oldest()

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        return math.ldexp(self.total - sum(map(_exact, stale)), -_PLACES)


class _Mean(_Sum):
    __slots__ = ()

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        count = len(self) - len(stale)
        return (super().read(time, stale) or 0.0) / count if count else None


class _Max(_Count):
    __slots__ = ("peaks",)

    def __init__(self) -> None:
        super().__init__()
        self.peaks: deque[float] = deque()  # the values that no later one exceeds

    def add(self, time: float, value: float) -> None:
        super().add(time, value)
        while self.peaks and self.peaks[-1] < value:
            self.peaks.pop()
        self.peaks.append(value)

    def remove_oldest(self) -> None:
        if self.peaks[0] == self.entries[self.first + 1]:
            self.peaks.popleft()
        super().remove_oldest()

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        peaks = iter(self.peaks)
        peak = next(peaks, None)
        for value in stale:
            if value == peak:
                peak = next(peaks, None)
        return peak


class _Distinct(_Count):
    __slots__ = ("counts",)

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[float, int] = {}

    def add(self, time: float, value: float) -> None:
        super().add(time, value)
        self.counts[value] = self.counts.get(value, 0) + 1

    def remove_oldest(self) -> None:
        value = self.entries[self.first + 1]
        self.counts[value] -= 1
        if not self.counts[value]:
            del self.counts[value]
        super().remove_oldest()

    def read(self, time: float, stale: Sequence[float]) -> float | None:
        return len(self.counts) - sum(self.counts[v] == n for v, n in Counter(stale).items())


_STATISTICS: dict[str, type[_Count]] = {
    "count": _Count,
    "sum": _Sum,
    "mean": _Mean,
    "max": _Max,
    "distinct": _Distinct,
    "since_last": _SinceLast,
}


class Window:
    """One entry of `[features]`. Its log of events is what is stored; the keys follow from it."""

    def __init__(self, settings: Feature) -> None:
        self.settings = settings
        self.dropped = 0  # events that `max_events` has pushed out early
        self._statistic = _STATISTICS[settings.statistic]
        self._nothing = self._statistic()
        self._clear()

    def _clear(self) -> None:
        self.log = Log("<Qdd")  # key, time, value
        self.watermark = Watermark()
        self.behind = 0
        self._keys: dict[int, _Count] = {}

    def __contains__(self, key: Any) -> bool:
        return key is not None and fingerprint(key) in self._keys

    def read(self, key: Any, time: float) -> float | None:
        """As of an event at `time`, and without it. Nothing changes."""
        time = max(time, self.watermark.time) if time == time else self.watermark.time
        if key is None or time == NEVER:
            return None
        events = self._keys.get(fingerprint(key), self._nothing)
        return events.read(time, events.stale(time - self.settings.seconds))

    def add(self, key: Any, time: float, value: Any) -> None:
        settings = self.settings
        self.behind = self.behind + 1 if time < self.watermark.time - settings.seconds else 0
        if self.behind == _RESTART:
            self._clear()
        time = self.watermark.observe(time)
        if key is not None and time > NEVER and (value := self._number(value)) is not None:
            self.log.append(row := fingerprint(key), time, value)
            self._index(row, time, value)
        cutoff = self.watermark.time - settings.seconds
        while self.log:
            due = credible([row[1] for row in self.log.oldest(WITNESSES)]) <= cutoff
            if not due and len(self.log) <= settings.max_events:
                break
            self.dropped += not due
            oldest = self.log.popleft()[0]
            self._keys[oldest].remove_oldest()
            if not self._keys[oldest]:
                del self._keys[oldest]

    def rebuild(self) -> None:
        for row in self.log:
            self._index(*row)

    def _index(self, key: int, time: float, value: float) -> None:
        if key not in self._keys:
            self._keys[key] = self._statistic()
        self._keys[key].add(time, value)

    def _number(self, value: Any) -> float | None:
        """What is kept of an event, or None if it has nothing for this statistic."""
        if self.settings.of is None:
            return 0.0
        if value is not None and self._statistic is _Distinct:
            return float(fingerprint(value) >> 11)
        if type(value) in (int, float, bool):
            return float(min(max(value, -VALUE_LIMIT), VALUE_LIMIT))
        return None


class Windows(dict[str, Window]):
    """By feature name. A feature whose definition has changed starts with an empty window."""

    version = 1

    def __init__(self, features: Mapping[str, Feature], id_field: str) -> None:
        super().__init__({name: Window(feature) for name, feature in features.items()})
        self._id_field = id_field

    @property
    def dropped(self) -> int:
        return sum(window.dropped for window in self.values())

    def holds(self, fields: Mapping[str, Any], by: str | None) -> bool:
        """Whether a window has met this event's key: one by the field `by`, or else the first."""
        chosen = [w for w in self.values() if w.settings.by == by] or list(self.values())[:1]
        return any(fields.get(window.settings.by) in window for window in chosen)

    def describe(self, events: EventBatch, add: bool = True) -> list[dict[str, float | None]]:
        """Each event's features. Unless `add` is false, it then counts for those that follow."""
        described: list[dict[str, float | None]] = [{} for _ in events.fields]
        for name, window in self.items():
            keys = self._column(events, window.settings.by)
            values = self._column(events, window.settings.of)
            for out, key, time, value in zip(described, keys, events.times, values, strict=True):
                out[name] = window.read(key, time)
                if add:
                    window.add(key, time, value)
        return described

    def _column(self, events: EventBatch, name: Any) -> Sequence[Any]:
        return events.ids if name == self._id_field else [x.get(name) for x in events.fields]

    def dump(self) -> StoredPart:
        header, arrays = {}, {}
        segments: list[Segment] = []
        for name, window in self.items():
            skipped, newest, sealed = window.log.dump()
            header[name] = {
                "definition": _definition(window.settings),
                "watermark": window.watermark.dump(),
                "behind": window.behind,
                "dropped": window.dropped,
                "skipped": skipped,
                "segments": [len(segments), len(segments) + len(sealed)],
            }
            arrays[name] = as_array(newest)
            segments += sealed
        return StoredPart(self.version, header, arrays, segments)

    def restore(self, stored: StoredPart) -> None:
        for name, window in self.items():
            found = stored.header.get(name)
            if found and found["definition"] == _definition(window.settings):
                window.watermark = Watermark(found["watermark"])
                window.behind, window.dropped = found["behind"], found["dropped"]
                segments = stored.segments[slice(*found["segments"])]
                window.log.restore(found["skipped"], stored.arrays[name].tobytes(), segments)
                window.rebuild()


def _definition(feature: Feature) -> list[Any]:
    """What decides the log's content. `seconds` and `max_events` may change over it."""
    return [feature.by, feature.statistic, feature.of]
