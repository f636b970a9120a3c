"""Tells which events were sent before, in a pipeline that has no join to remember their ids."""

import numpy as np

from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Flags, Ints
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.join.queues import (
    DEPARTED_ID,
    EXPIRED,
    LABELLED,
    REMEMBERED_IDS,
    UNSEEN,
    WAITING_EVENT,
    EventQueue,
    KnownIds,
)
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.store.index import NO_KEY, fingerprints
from streamboost.pipeline.store.log import Log, LogArchive


def can_tell_repeats(pipeline: Pipeline) -> bool:
    """Without a time, only the id tells. A window by the id shows that many events share one."""
    keys = {feature.by for feature in pipeline.features.values()}
    return pipeline.events.id not in keys and bool(pipeline.events.time or keys)


class Repeats:
    """With `timed`, events of one id and different times are different events."""

    version = 1

    def __init__(self, timed: bool) -> None:
        self._timed = timed
        self._archive = LogArchive(DEPARTED_ID)
        self._ids = _known_ids(Log.blank(DEPARTED_ID))

    def sift(self, events: EventBatch) -> Flags:
        """Which events are new. One that has been learned before loses its label."""
        keys = fingerprints(events.ids)
        if self._timed:
            keys = np.where(keys == NO_KEY, NO_KEY, keys ^ np.array(events.times).view(np.int64))
        fates = np.array([EXPIRED if y is None else LABELLED for y in events.labels], np.int64)
        self._ids = self._ids.reserved(events.size, events.size)
        exchange_fates(self._ids, np.array(keys), fates)
        for row in np.flatnonzero(fates == LABELLED).tolist():
            events.labels[row] = None
        return fates == UNSEEN

    def dump(self) -> StoredPart:
        skipped, newest, segments = self._archive.dump(self._ids.departed)
        return StoredPart(self.version, {"skipped": skipped}, {"ids": as_array(newest)}, segments)

    def restore(self, stored: StoredPart) -> None:
        pieces = stored.header["skipped"], stored.arrays["ids"].tobytes(), stored.segments
        self._ids = _known_ids(self._archive.restore(*pieces, DEPARTED_ID))


def _known_ids(log: Log) -> KnownIds:
    return KnownIds.of(log, EventQueue.of(Log.blank(WAITING_EVENT)), REMEMBERED_IDS)


def _exchange_fates(ids: KnownIds, keys: Ints, fates: Ints) -> None:
    """Note each event's fate, and put in its place the one that its id had before."""
    for i in range(len(keys)):
        before = ids.get(keys[i])
        if before == UNSEEN or (before == EXPIRED and fates[i] == LABELLED):
            ids.leave(keys[i], fates[i])
        fates[i] = before


exchange_fates = EntryPoint(
    _exchange_fates, lambda: (_known_ids(Log.blank(DEPARTED_ID)), *np.zeros((2, 1), np.int64))
)
