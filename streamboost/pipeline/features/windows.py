"""Per-key windows: what the earlier events with an event's key have come to, in event time."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamboost.core.amounts import numbers_in
from streamboost.core.batch import number_cells
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.ragged import Ragged
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.features import sliding
from streamboost.pipeline.parts import Segment, StoredPart, as_array
from streamboost.pipeline.settings import Feature
from streamboost.pipeline.store.index import NO_KEY, NOT_FOUND, fingerprints, reserve_keys
from streamboost.pipeline.store.log import LogArchive, reserve_rows, rows_of
from streamboost.pipeline.watermark import Watermark

# A fingerprint without its lowest bits is a whole number that a float holds exactly.
_SPARE_BITS = np.uint64(11)


class Window:
    """One entry of `[features]`. Its log of events is what is stored; the index follows from it."""

    def __init__(self, settings: Feature) -> None:
        self.settings = settings
        self._state = sliding.SlidingWindow.blank(
            settings.statistic, settings.seconds, settings.max_events
        )
        self._archive = LogArchive(sliding.STORED_ROW)

    def __len__(self) -> int:
        return int(self._state.log.size())

    def __contains__(self, key: Any) -> bool:
        return self._state.keys.find(int(fingerprints([key])[0])) != NOT_FOUND

    @property
    def dropped(self) -> int:
        """The events that `max_events` has pushed out early."""
        return int(self._state.counters["dropped"][0])

    def slide(self, keys: Ints, times: Floats, values: Floats, add: bool, out: Floats) -> None:
        """Write each event's statistic. With `add`, the event then counts for those that follow."""
        if add:
            self._reserve(len(keys), len(keys))
        sliding.slide(self._state, keys, times, values, add, out)

    def dump(self) -> tuple[dict[str, Any], bytes, list[Segment]]:
        skipped, newest, segments = self._archive.dump(self._state.log)
        header = {
            "definition": self._definition,
            "watermark": self._state.watermark.dump(),
            "dropped": self.dropped,
            "skipped": skipped,
        }
        return header, newest, segments

    def restore(
        self, header: Mapping[str, Any], newest: bytes, segments: Sequence[Segment]
    ) -> None:
        """A window whose definition has changed stays empty."""
        if header["definition"] != self._definition:
            return
        log = self._archive.restore(header["skipped"], newest, segments, sliding.ROW)
        self._state = self._state._replace(
            log=log, watermark=Watermark.restore(header["watermark"])
        )
        self._state.counters[0] = 0, header["dropped"]
        self._reserve(0, len(np.unique(rows_of(log)["key"])), len(self))
        self.slide(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), False, np.zeros(0))

    @property
    def _definition(self) -> list[Any]:
        """What decides the log's content. `seconds` and `max_events` may change over it."""
        return [self.settings.by, self.settings.statistic, self.settings.of]

    def _reserve(self, rows: int, keys: int, pairs: int | None = None) -> None:
        state, pairs = self._state, keys if pairs is None else pairs
        self._state = state._replace(
            log=reserve_rows(state.log, rows),
            keys=reserve_keys(state.keys, keys),
            pairs=reserve_keys(state.pairs, pairs if self.settings.distinct else 0),
        )


class Windows(dict[str, Window]):
    """By feature name."""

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

    def describe(self, events: EventBatch, new: Flags | None) -> Ragged:
        """A cell for each event and window. The `new` events count for those that follow."""

        def column(name: str) -> Sequence[Any]:
            return events.ids if name == self._id_field else [x.get(name) for x in events.fields]

        keys_of = functools.cache(lambda name: fingerprints(column(name)))
        times, found = np.array(events.times, float), np.empty((len(self), events.size))
        for window, out in zip(self.values(), found, strict=True):
            values = _values(window.settings, column, keys_of, events.size)
            if new is not None:
                values[~new] = math.nan
            window.slide(keys_of(window.settings.by), times, values, new is not None, out)
        cells = number_cells(found.T.ravel())
        cells["field"].reshape(-1, len(self))[:] = range(len(self))
        return Ragged(np.arange(events.size + 1) * len(self), cells)

    def remarks(self, newly_dropped: int) -> Iterator[tuple[str, str]]:
        if newly_dropped:
            full = ", ".join(name for name, window in self.items() if window.dropped)
            yield (
                "window",
                f"The window of {full} holds max_events, and so is shorter than `seconds`.",
            )

    def dump(self) -> StoredPart:
        header, arrays = {}, {}
        segments: list[Segment] = []
        for name, window in self.items():
            header[name], newest, sealed = window.dump()
            header[name]["segments"] = [len(segments), len(segments) + len(sealed)]
            arrays[name] = as_array(newest)
            segments += sealed
        return StoredPart(self.version, header, arrays, segments)

    def restore(self, stored: StoredPart) -> None:
        for name in self.keys() & stored.header.keys():
            header = stored.header[name]
            segments = stored.segments[slice(*header["segments"])]
            self[name].restore(header, stored.arrays[name].tobytes(), segments)


def _values(
    feature: Feature,
    column: Callable[[str], Sequence[Any]],
    keys_of: Callable[[str], Ints],
    size: int,
) -> Floats:
    """What a window keeps of each event. NaN if the event has nothing for its statistic."""
    if feature.of is None:
        return np.zeros(size)
    if feature.distinct:
        keys = keys_of(feature.of)
        return np.where(keys == NO_KEY, math.nan, keys.view(np.uint64) >> _SPARE_BITS)
    return numbers_in(column(feature.of))
