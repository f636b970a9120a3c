"""The stored form of a matcher and its waiting rows."""

from typing import Any

import cramjam
import numpy as np
from numpy.typing import NDArray

from streamboost.pipeline.join import queues
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.matcher import Matcher
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.join.teacher import Teacher
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.store.log import LogArchive, rows_of

_BLOBS = ("events", "statuses", "departed", "early", "rows")


class JoinArchive:
    """It remembers its segments, so that each snapshot writes little more than what is new.

    The segments are those of the queue of events, of the departed ids, and of the rows. An event's
    status changes while it waits, so those columns are written every time.
    """

    def __init__(self) -> None:
        self._events = LogArchive(queues.STORED_EVENT)
        self._departed = LogArchive(queues.DEPARTED_ID)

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
        queue = rows_of(matcher.events.log)
        statuses = b"".join(queue[name].tobytes() for name, _ in queues.EVENT_STATUS)
        blobs = events, statuses, departed, matcher.early.rows().tobytes(), newest_rows
        arrays = {
            name: as_array(bytes(cramjam.zstd.compress(data, level=1)))
            for name, data in zip(_BLOBS, blobs, strict=True)
        }
        arrays |= {name: array.copy() for name, array in _teacher_arrays(matcher.teacher).items()}
        return StoredPart(version, header, arrays, [*event_segments, *id_segments, *row_segments])

    def restore(self, stored: StoredPart, blank: Matcher, rows: WaitingRows) -> Matcher:
        """A matcher with the settings of `blank`. `rows` is filled in."""
        header, segments = stored.header, stored.segments
        blobs = {
            name: bytes(cramjam.zstd.decompress(stored.arrays[name].tobytes())) for name in _BLOBS
        }
        ids_start, rows_start = np.cumsum(header["segments"]).tolist()
        log = self._events.restore(
            header["events_skipped"], blobs["events"], segments[:ids_start], queues.WAITING_EVENT
        )
        start = 0
        for name, dtype in queues.EVENT_STATUS:
            log.rows[name] = np.frombuffer(blobs["statuses"], dtype, len(log.rows), start)
            start += log.rows[name].nbytes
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
