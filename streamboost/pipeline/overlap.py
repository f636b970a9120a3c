"""Skips the records of a topic that a pipeline has already had from history files."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.labels import unquoted
from streamboost.core.values import as_text
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.join.queues import REMEMBERED_IDS
from streamboost.pipeline.parts import Gauge, Segment, StoredPart
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.store.index import NO_KEY, fingerprints
from streamboost.pipeline.times import DISORDER_SECONDS, NEVER

OVERLAP = "overlap"
# A file's first and last times are the medians of so many, since any one of them may be wrong. A
# partition has passed the files' end with as many later times in a row.
_END_RECORDS = 5
# A time is taken for wrong if it is later than that median by so many usual gaps between records.
_PLAUSIBLE_STEPS = 100
# A file may have a time with fewer digits than the topic has it.
_ROUNDING_SECONDS = 1.0
_UNUSUAL_PAUSE = 2.0  # times the longest in the files


class _PastRecords:
    """What the files had of one topic.

    A record is one of them if its key is among the last million and it is no later than `until`.
    Until its partition has passed `until`, so is any from before `since`, and any without a key.
    With `unique_keys`, a known key is enough.
    """

    def __init__(self, unique_keys: bool) -> None:
        self._unique_keys = unique_keys
        self.keys = np.zeros(0, np.int64)  # sorted
        self.since, self.until = NEVER, math.inf
        self.passed_at: dict[int, int] = {}  # by partition, an offset
        self._later_in_a_row: Counter[int] = Counter()
        self.new = 0  # records since
        self.longest_pause = math.inf  # between two records of the files
        self._noted: deque[tuple[Ints, Floats]] = deque()
        self._noted_rows, self._has_forgotten = 0, False

    def note(self, keys: Ints, times: Floats) -> None:
        self._noted.append((keys, times))
        self._noted_rows += len(keys)
        while self._noted_rows - len(self._noted[0][0]) >= REMEMBERED_IDS:
            self._noted_rows -= len(self._noted.popleft()[0])
            self._has_forgotten = True

    def close(self, timed: bool) -> bool:
        """The files have ended. Returns whether their records can be told from new ones."""
        if not self._noted_rows:
            self.until = NEVER
            return True
        keys, times = map(np.concatenate, zip(*self._noted, strict=True))
        self.keys, times = np.unique(keys[keys != NO_KEY]), times[~np.isnan(times)]
        if timed and len(times):
            last = times[-_END_RECORDS:]
            step = max(
                DISORDER_SECONDS, _PLAUSIBLE_STEPS * np.median(abs(np.diff(last, prepend=last[0])))
            )
            self.until = float(times[times <= np.median(last) + step].max())
            pauses = np.diff(np.sort(times[times <= self.until]))
            self.longest_pause = max(float(pauses.max(initial=0)), DISORDER_SECONDS)
            self.since = float(np.median(times if self._has_forgotten else times[:_END_RECORDS]))
            self.since = self.since if len(self.keys) else math.nextafter(self.until, math.inf)
            return True
        # Ids that keep coming back are those of customers or the like, and not of events.
        if self._has_forgotten or len(self.keys) < 0.99 * len(keys):
            self.keys = self.keys[:0]
        return bool(len(self.keys))

    def are_past(self, keys: Ints, times: Floats, offsets: Ints, partition: int) -> Flags:
        known = np.zeros(len(keys), bool)
        if len(self.keys):
            known = self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys
        past = known & (self._unique_keys | ~(times > self.until + _ROUNDING_SECONDS))
        timed = math.isfinite(self.until)
        if partition not in self.passed_at:
            self._follow(partition, ~past & (times > self.until) if timed else ~past, offsets)
        if timed:
            old = (times < self.since) | ((keys == NO_KEY) & (times <= self.until))
            past |= old & (offsets <= self.passed_at.get(partition, np.inf))
        self.new += len(past) - int(np.count_nonzero(past))
        return past

    def _follow(self, partition: int, later: Flags, offsets: Ints) -> None:
        for is_later, offset in zip(later.tolist(), offsets.tolist(), strict=True):
            run = self._later_in_a_row[partition] = (self._later_in_a_row[partition] + 1) * is_later
            if run == _END_RECORDS:
                self.passed_at[partition] = offset
                return


class HistoryOverlap:
    """`bootstrap` has it `note` the files' records, and then `close`. A worker has it `sift`."""

    version = 1

    def __init__(self, pipeline: Pipeline) -> None:
        self.skipped = 0
        self._timed, self._events_topic = pipeline.events.time is not None, pipeline.topic
        labels = [pipeline.labels.topic] if pipeline.labels else []
        self._has_join = bool(labels)
        self._past = {topic: self._blank(topic) for topic in (pipeline.topic, *labels)}
        self._segments: dict[str, Segment] = {}

    @property
    def has_resumed(self) -> bool:
        """Whether an event has come that was not in the files."""
        return self._past[self._events_topic].new > 0

    def note(self, topic: str, batch: EventBatch) -> None:
        self._past[topic].note(self._keys(topic, batch), np.array(batch.times, float))

    def close(self) -> bool:
        """Returns whether the files' events can be told from new ones."""
        distinct = {topic: past.close(self._timed) for topic, past in self._past.items()}
        return distinct[self._events_topic]

    def sift(self, topic: str, partition: int, batch: EventBatch) -> EventBatch:
        past = self._past.get(topic)
        if past is None or not batch.size:
            return batch
        if past.new > REMEMBERED_IDS and partition in past.passed_at:
            return batch
        offsets = np.array([record.offset for record in batch.records])
        times = np.array(batch.times, float)
        skip = past.are_past(self._keys(topic, batch), times, offsets, partition)
        self.skipped += int(np.count_nonzero(skip))
        return batch.select(np.flatnonzero(~skip).tolist()) if skip.any() else batch

    def remarks(self, events: EventBatch) -> Iterator[tuple[str, str]]:
        """Show it the events that are taken. It looks only at the first."""
        past = self._past[self._events_topic]
        if events.size and math.isfinite(past.longest_pause):
            gap, usual = min(events.times) - past.until, past.longest_pause
            past.longest_pause = math.inf  # so that no later batch is looked at
            if gap > _UNUSUAL_PAUSE * usual:
                text = (
                    f"The topic goes on {timedelta(seconds=round(gap))} after the files of "
                    "`bootstrap` ended. If events or labels of that time are in neither, bootstrap "
                    "a new pipeline from files that have them."
                )
                yield "gap after history", text

    def gauges(self) -> Iterator[Gauge]:
        yield "history_skipped", self.skipped, {}

    def _blank(self, topic: str) -> _PastRecords:
        """A join takes an id that comes again for the same event, whatever its time."""
        return _PastRecords(unique_keys=self._has_join and topic == self._events_topic)

    def _keys(self, topic: str, batch: EventBatch) -> Ints:
        """A label is known by its event and by what it says, since a correction is news."""
        if topic == self._events_topic:
            return fingerprints(batch.ids)
        pairs = zip(batch.ids, batch.labels, strict=True)
        return fingerprints(f"{as_text(name)} {as_text(unquoted(y))}" for name, y in pairs)

    def dump(self) -> StoredPart:
        topics: dict[str, Any] = {}
        for topic, past in self._past.items():
            if topic not in self._segments:
                self._segments[topic] = Segment.of(past.keys.tobytes())
            span = [past.since, past.until, past.longest_pause]
            passed_at = list(past.passed_at.items())
            topics[topic] = {"span": span, "passed_at": passed_at, "new": past.new}
        segments = [self._segments[topic] for topic in topics]
        return StoredPart(self.version, {"topics": topics, "skipped": self.skipped}, {}, segments)

    def restore(self, stored: StoredPart) -> None:
        self.skipped, self._past = stored.header["skipped"], {}
        for (topic, header), segment in zip(
            stored.header["topics"].items(), stored.segments, strict=True
        ):
            past = self._past[topic] = self._blank(topic)
            past.keys, self._segments[topic] = np.frombuffer(segment.data, "<i8"), segment
            (past.since, past.until, past.longest_pause), past.new = header["span"], header["new"]
            past.passed_at = dict(header["passed_at"])
