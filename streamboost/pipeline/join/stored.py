"""The stored form of a matcher and its waiting rows."""

import itertools
from typing import Any

import cramjam
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.pipeline.join import queues
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.matcher import Matcher
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.join.teacher import Teacher
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.store.log import Log, LogArchive, rows_of
from streamboost.pipeline.store.scratch import unload

_BLOBS = ("events", "departed", "early", "rows")
_STATUS = np.dtype(queues.EVENT_STATUS)


class JoinArchive:
    """It remembers its segments, so that each snapshot writes little more than what is new.

    The segments are those of the queue of events, of the departed ids, and of the rows. An event's
    status changes while it waits, so the statuses are written every time, in compressed pages.
    """

    def __init__(self) -> None:
        self._events = LogArchive(queues.STORED_EVENT)
        self._departed = LogArchive(queues.DEPARTED_ID)
        self._status_pages: dict[tuple[int, int], bytes] = {}  # by their first and last positions

    def dump(self, version: int, matcher: Matcher, rows: WaitingRows) -> StoredPart:
        events_skipped, events, event_segments = self._events.dump(matcher.events.log)
        departed_skipped, departed, id_segments = self._departed.dump(matcher.ids.departed)
        newest_rows, row_segments = rows.dump()
        header = {
            "waiting": int(matcher.events.waiting()),
            "early": int(matcher.early.size()),
            "balanced": bool(matcher.status[0]["balanced"]),
            "teacher": matcher.teacher.state.item(),
            "feed": matcher.teacher.feed.state.item(),
            "default": matcher.default,
            "clock": matcher.clock.dump(),
            "events_skipped": events_skipped,
            "departed_skipped": departed_skipped,
            "segments": [len(event_segments), len(id_segments)],
        }
        blobs = events, departed, matcher.early.rows().tobytes(), newest_rows
        arrays = {
            name: as_array(bytes(cramjam.zstd.compress(data, level=1)))
            for name, data in zip(_BLOBS, blobs, strict=True)
        }
        pages = self._dump_statuses(matcher.events)
        arrays["statuses"] = as_array(msgspec.msgpack.encode(pages))
        arrays |= {name: array.copy() for name, array in _teacher_arrays(matcher.teacher).items()}
        return StoredPart(version, header, arrays, [*event_segments, *id_segments, *row_segments])

    def restore(self, stored: StoredPart, blank: Matcher, rows: WaitingRows) -> Matcher:
        """A matcher with the settings of `blank`. `rows` is filled in."""
        header, segments = stored.header, stored.segments
        blobs = {
            name: bytes(cramjam.zstd.decompress(stored.arrays[name].tobytes())) for name in _BLOBS
        }
        ids_start, rows_start = np.cumsum(header["segments"]).tolist()
        pieces = header["events_skipped"], blobs["events"], segments[:ids_start]
        log = self._events.restore(*pieces, queues.WAITING_EVENT, may_spill=True)
        _restore_statuses(log, msgspec.msgpack.decode(stored.arrays["statuses"].tobytes()))
        departed = self._departed.restore(
            header["departed_skipped"],
            blobs["departed"],
            segments[ids_start:rows_start],
            queues.DEPARTED_ID,
        )
        rows.restore(blobs["rows"], segments[rows_start:])
        events = queues.EventQueue.of(log)
        blank.status[0]["balanced"] |= header["balanced"]
        return blank._replace(
            clock=Clock.restore(header["clock"]),
            teacher=_restored_teacher(stored, blank.teacher),
            events=events,
            early=queues.EarlyLabels.of(np.frombuffer(blobs["early"], queues.EARLY_LABEL).copy()),
            ids=queues.KnownIds.of(departed, events, blank.ids.limit),
        )

    def _dump_statuses(self, events: queues.EventQueue) -> list[bytes]:
        """Each page has the columns of `EVENT_STATUS`, one after another."""
        head, tail, size = int(events.log.head()), int(events.log.tail()), queues.STATUS_PAGE
        queue, before, self._status_pages = rows_of(events.log), self._status_pages, {}
        for span in itertools.pairwise([head, *range(head - head % size + size, tail, size), tail]):
            if span not in before or events.is_touched(span[0] // size):
                rows = queue[span[0] - head : span[1] - head]
                columns = b"".join(rows[name].tobytes() for name, _ in queues.EVENT_STATUS)
                before[span] = bytes(cramjam.zstd.compress(columns, level=1))
                unload(events.log.rows)
            self._status_pages[span] = before[span]
        events.touched[:] = False
        return list(self._status_pages.values())


def _restore_statuses(log: Log, pages: list[bytes]) -> None:
    rest = rows_of(log)
    for page in pages:
        data, start = bytes(cramjam.zstd.decompress(page)), 0
        count = len(data) // _STATUS.itemsize
        for name, dtype in queues.EVENT_STATUS:
            rest[name][:count] = column = np.frombuffer(data, dtype, count, start)
            start += column.nbytes
        rest = rest[count:]
        unload(log.rows)


def _teacher_arrays(teacher: Teacher) -> dict[str, NDArray[Any]]:
    delays = {f"delays.{name}": array for name, array in teacher.delays.arrays().items()}
    return delays | {"silences": teacher.feed.silences}


def _restored_teacher(stored: StoredPart, blank: Teacher) -> Teacher:
    """With another default, what was known of the delays is of no use."""
    if stored.header["default"] != blank.default:
        return blank
    teacher = blank._replace(delays=blank.delays.reserved(len(stored.arrays["delays.labels"])))
    teacher.state[0] = tuple(stored.header["teacher"])
    teacher.feed.state[0] = tuple(stored.header["feed"])
    for name, array in _teacher_arrays(teacher).items():
        array[: len(stored.arrays[name])] = stored.arrays[name]
    return teacher
