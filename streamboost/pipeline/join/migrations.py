"""Opens the join's stored versions 1 and 2, in which a waiting event is JSON."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cramjam
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import Batch
from streamboost.core.jit import Floats
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.core.values import Features
from streamboost.pipeline.join import queues
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.join.matcher import OUTCOMES, Matcher
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.join.stored import JoinArchive
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.settings import Labels
from streamboost.pipeline.store.index import fingerprints
from streamboost.pipeline.store.log import Log, LogArchive, converted
from streamboost.pipeline.times import record_times
from streamboost.scoring.predictions import ClassPredictions

_READ_AT_ONCE = 2000  # events
_PLACE = np.dtype([*queues.STORED_EVENT, ("label", "i8")])


class _JsonEvent(NamedTuple):
    place: tuple[int, int, float, int]  # its number, key, time and label
    features: Features
    weight: float
    names: tuple[str, ...]
    # A row for each of `names`: the class answered or -1, and then the probabilities. NaN stands
    # for a model that was not asked, and for a class that it did not know.
    predictions: Floats


@dataclass
class _JsonJoin:
    header: dict[str, Any]  # with the keys of version 2
    events: Iterable[_JsonEvent]
    early: list[tuple[int, float, Any]]
    departed: Log


def summary(stored: StoredPart) -> dict[str, int]:
    """What `inspect` shows of a stored join, of any version."""
    found = stored.header
    if stored.version == 1:
        old = msgspec.json.decode(stored.arrays["json"].tobytes())
        found = {"waiting": len(old["events"]), "early": len(old["early"]), "counts": old["counts"]}
    counts = {name: found["counts"].get(name, 0) for name in OUTCOMES}
    return {"waiting": found["waiting"], "early": found["early"], **counts}


def upgrade(
    stored: StoredPart,
    settings: Labels,
    names: tuple[str, ...],
    read: Callable[[Sequence[Features]], Batch],
) -> StoredPart:
    """The part as version 3, with the predictions of the models and baselines `names`."""
    old = (
        _version_1(stored, settings.max_wait_seconds) if stored.version == 1 else _version_2(stored)
    )
    rows, places, events = WaitingRows(names), [np.zeros(0, queues.WAITING_EVENT)], iter(old.events)
    while some := list(itertools.islice(events, _READ_AT_ONCE)):
        places.append(converted(np.array([e.place for e in some], _PLACE), queues.WAITING_EVENT))
        places[-1]["learned"] = NO_LABEL
        batch, weights = read([e.features for e in some]), np.array([e.weight for e in some], float)
        numbers = places[-1]["number"].copy()
        rows.append(EventRows.of(numbers, batch, weights, _predictions(some, names)))
    labels, blank = ClassIndex(old.header["labels"]), Matcher.blank(settings, NO_LABEL)
    early = [(key, since, 0.0, labels.add(label), 0.0) for key, since, label in old.early]
    blank.status[0]["balanced"] = old.header["balanced"]
    matcher = blank._replace(
        clock=Clock.restore(old.header["clock"]),
        events=queues.EventQueue.of(Log.of(np.concatenate(places))),
        early=queues.EarlyLabels.of(np.array(early, queues.EARLY_LABEL)),
        ids=blank.ids._replace(departed=old.departed),
    )
    new = JoinArchive().dump(3, matcher, rows)
    new.header.update(counts=old.header["counts"], labels=labels.labels)
    if "rates" in stored.arrays:
        # They ended with the time at which their unit was 1, and that unit as of the clock's time.
        sketches = np.frombuffer(
            bytearray(cramjam.zstd.decompress(stored.arrays["rates"].tobytes()))
        )
        sketches[-2] = old.header["clock"]["time"]
        new.arrays["rates"] = as_array(bytes(cramjam.zstd.compress(sketches.tobytes(), level=1)))
    return new


def _predictions(events: Sequence[_JsonEvent], names: tuple[str, ...]) -> ClassPredictions:
    parts = []
    for (then, _), alike in itertools.groupby(events, lambda e: (e.names, e.predictions.shape)):
        table = np.array([event.predictions for event in alike])
        answers, probabilities = table[..., 0], table[..., 1:]
        choice = np.where(answers >= 0, answers, 0).astype(np.int64)
        by_class = ~np.isnan(probabilities), np.nan_to_num(probabilities)
        found = ClassPredictions(~np.isnan(answers), answers >= 0, choice, *by_class)
        parts.append(found.realigned(then, names))
    return ClassPredictions.concatenate(parts)


def _version_2(stored: StoredPart) -> _JsonJoin:
    header, split = stored.header, stored.header["event_segments"]
    statuses, newest = msgspec.msgpack.decode(stored.arrays["events"].tobytes())
    chunks = [*(segment.data for segment in stored.segments[:split]), newest]
    events = itertools.chain.from_iterable(map(_chunk_events, chunks, statuses))
    early = [
        (np.uint64(key).view(np.int64).item(), float(since), label)
        for key, since, label in msgspec.json.decode(stored.arrays["early"].tobytes())
    ]
    departed = LogArchive(queues.DEPARTED_ID).restore(
        header["departed_skipped"],
        stored.arrays["departed"].tobytes(),
        stored.segments[split:],
        queues.DEPARTED_ID,
    )
    return _JsonJoin(header, events, early, departed)


def _chunk_events(chunk: bytes, statuses: bytes) -> Iterator[_JsonEvent]:
    """A chunk has three columns, and then compressed blocks of rows."""
    *data, blocks = msgspec.msgpack.decode(chunk)
    data.append(cramjam.zstd.decompress(statuses))
    columns: Iterable[NDArray[Any]] = map(np.frombuffer, data, ("<i8", "<i8", "<f8", "<i4"))
    places = zip(*(column.tolist() for column in columns), strict=True)
    for block in blocks:
        names, rows = msgspec.msgpack.decode(cramjam.zstd.decompress(block))
        for row, place in zip(rows, places, strict=False):
            if place[-1] != queues.GONE:
                features, weight, predictions = row
                table = np.frombuffer(predictions).reshape(len(names), -1)
                yield _JsonEvent(place, msgspec.json.decode(features), weight, tuple(names), table)


def _version_1(stored: StoredPart, wait: float) -> _JsonJoin:
    """One JSON document, with ids as text, times in milliseconds and no offsets."""
    old = msgspec.json.decode(stored.arrays["json"].tobytes())
    names, clock, events = tuple(stored.header["names"]), Clock.blank(), list[_JsonEvent]()

    def key(name: str) -> int:
        return int(fingerprints([name])[0])

    for (name, at, x, weight), row in zip(old["events"], stored.arrays["predictions"], strict=True):
        # An event's place in the queue is no higher than its offset, so it can stand for that.
        clock.see_event(time := record_times([at])[0], False, wait)
        place = len(events), key(name), clock.counted_at(time), NO_LABEL
        events.append(_JsonEvent(place, x, weight, names, np.array(row)))
    early = [(key(name), clock.see_label(at / 1000, False), y) for name, at, y in old["early"]]
    gone = [(key(name), queues.LABELLED if y else queues.EXPIRED) for name, y in old["gone"]]
    header = {"counts": old["counts"], "labels": [], "balanced": False, "clock": clock.dump()}
    return _JsonJoin(header, events, early, Log.of(np.array(gone, queues.DEPARTED_ID)))
