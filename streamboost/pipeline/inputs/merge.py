"""Merges a processor's inputs by time."""

import bisect
import itertools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamboost.core.jit import Floats, Ints
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.inputs.mending import LOOKAHEAD
from streamboost.pipeline.inputs.partition import (
    MOST_PENDING,
    Input,
    Sift,
    input_name,
    topic_and_partition,
)
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import Labels, Pipeline
from streamboost.pipeline.times import DISORDER_SECONDS

# The inputs share this many decoded records, so that memory does not grow with their number.
_SHARED_CAPACITY, _LEAST_CAPACITY = 12_288, 32
# With small shares, only a partition whose records reach this many times further ahead than is
# usual for its topic gets the whole lookahead, and only so many do at once.
_SUSPICIOUS_REACH, _MOST_SUSPECTS = 8, 32
_FEW_PARTITIONS = 4  # too few to say what is usual
_offset, _partition = map(operator.attrgetter, ("offset", "partition"))


class Taken(NamedTuple):
    """Records whose turn has come."""

    events: EventBatch
    labels: EventBatch
    label_times: list[float]  # as their neighbours bear them out; `NEVER` if none has a time
    order: list[bool]  # with a labels topic, for each in turn whether it is a label
    settled: int  # how many of them no other partition can still precede
    odd_times: int
    tables: Mapping[str, EventBatch] = {}  # by name: all that has been read, to be stored first


class Inputs(dict[str, Input]):
    """By `input_name`: a shard's partitions of the events, and all of other topics."""

    version = 2  # in version 1, a shard read only the labels' partition with its own number

    def __init__(
        self,
        pipeline: Pipeline,
        offsets: Mapping[str, int],
        shard: int = 0,
        sift: Sift | None = None,
    ) -> None:
        self._shard, self._sift = shard, sift
        self._topics: dict[str, list[Input]] = {topic: [] for topic in pipeline.inputs}
        self.events = self._topics[pipeline.topic]
        self.labels = self._topics[pipeline.labels.topic] if pipeline.labels else []
        self.odd_times = 0
        self._table_topics = {name: table.topic for name, table in pipeline.tables.items()}
        self._tables_read = False
        self._has_time_field = pipeline.events.time is not None
        self._idle_seconds = (pipeline.labels or Labels(topic="none")).idle_seconds
        self._caught_up = False  # it has been at the end of every partition at once
        self.add(offsets)

    def add(self, offsets: Mapping[str, int]) -> None:
        """Read these partitions too. Those of other topics than the pipeline's are left out."""
        for name, offset in offsets.items():
            topic, partition = topic_and_partition(name, self._shard)
            if topic in self._topics:
                self[name] = Input(topic, partition, offset, self._sift)
                bisect.insort(self._topics[topic], self[name], key=_partition)
        self._share = min(max(_SHARED_CAPACITY // len(self), _LEAST_CAPACITY), MOST_PENDING)
        for sources in self._topics.values():
            for source in sources:
                self._set_lookahead(source, whole=len(sources) <= _FEW_PARTITIONS)

    def find(self, topic: str, partition: int) -> Input | None:
        return self.get(input_name(topic, partition, self._shard))

    @property
    def events_read(self) -> bool:
        return all(source.exhausted for source in self.events)

    @property
    def labels_read(self) -> bool:
        return all(source.exhausted for source in self.labels)

    @property
    def tables_read(self) -> bool:
        """Whether the tables have been taken to their ends, once. No event is taken before."""
        self._tables_read = self._tables_read or all(s.exhausted for s in self._table_inputs())
        return self._tables_read

    def settle(self, now: float) -> None:
        for source in self.values():
            source.settle(now, self._idle_seconds)

    def wait(self, seconds: float) -> bool:
        """Let wall time pass. Returns whether the merge has now stopped waiting for a partition."""
        given_up = False
        for source in self.values():
            if self._is_awaited(source) and source.pending.size <= source.lookahead:
                source.awaited_seconds += seconds
                given_up |= not self._is_awaited(source)
        return given_up

    def take(self, timed: bool, most: int | None) -> Taken:
        """The earliest records, as far as no partition has earlier ones that are not here yet.

        Once a partition is read to its end, holding on for it would delay every prediction of a
        live stream. So records go on, but as unsettled: something earlier may be on its way.
        """
        most = most or sys.maxsize
        self._caught_up = self._caught_up or all(source.fetched_all for source in self.values())
        tables = self._take_tables()
        if tables and (not self.tables_read or any(map(self._is_awaited, self._table_inputs()))):
            taken = Taken(EventBatch.empty(), EventBatch.empty(), [], [], 0, 0)
        elif len(self.events) == 1 and not self.labels:
            events = self.events[0].take(min(self.events[0].pending.size, most))
            odd = self.events[0].count_odd(events) if timed else 0
            taken = Taken(events, EventBatch.empty(), [], [], 0, odd)
        else:
            taken = self._merge(timed, most)
        self.odd_times += taken.odd_times
        return taken._replace(tables=tables)

    def _table_inputs(self) -> list[Input]:
        return [s for topic in set(self._table_topics.values()) for s in self._topics[topic]]

    def _take_tables(self) -> dict[str, EventBatch]:
        """A table keeps its rows' versions by time, so they need no turn."""
        batches = {topic: EventBatch.empty() for topic in self._table_topics.values()}
        for source in self._table_inputs():
            batches[source.topic].extend(source.take(source.pending.size))
        return {name: batches[topic] for name, topic in self._table_topics.items()}

    def _is_awaited(self, source: Input) -> bool:
        """On a backlog the order matters most, and on a live stream the next prediction."""
        overdue = self._caught_up and source.awaited_seconds > self._idle_seconds
        return not (source.fetched_all or overdue)

    def _merge(self, timed: bool, most: int) -> Taken:
        merged = self.events + self.labels  # of records with one time, the events come first
        if self._share < 2 * LOOKAHEAD:
            self._look_into_suspects()
        sources = [s for s in merged if s.pending.records or self._is_awaited(s)]
        awaited = np.array(list(map(self._is_awaited, sources)), bool)
        sizes = np.array([source.pending.size for source in sources], np.int64)
        sizes -= awaited * np.array([source.lookahead for source in sources], np.int64)
        if not sources or sizes.min() <= 0:
            return Taken(EventBatch.empty(), EventBatch.empty(), [], [], 0, 0)

        sizes = np.minimum(sizes, most)
        times = np.concatenate([s.merge_times()[:n] for s, n in zip(sources, sizes, strict=True)])
        order = times.argsort(kind="stable")
        first = 0
        for inputs in self.events, self.labels:
            own = zip(sources, sizes.tolist(), strict=True)
            ids = [s.pending.ids[:n] for s, n in own if inputs and s.topic == inputs[0].topic]
            if self._has_time_field and len(ids) > 1:
                _order_ties(order, times, ids, first)
            first += sum(map(len, ids))
        owners = np.repeat(np.arange(len(sources)), sizes)[order]
        last_turns = np.zeros(len(sources), np.int64)
        last_turns[owners] = np.arange(1, len(order) + 1)
        owners = owners[: min(most, last_turns[awaited].min(initial=len(order)))]
        order, counts = order[: len(owners)], np.bincount(owners, minlength=len(sources))

        # A record is settled if every partition has a later one, or if it has been here a while.
        rows = order - (sizes.cumsum() - sizes)[owners]
        old = [bisect.bisect_left(s.pending.records, s.settled_end, key=_offset) for s in sources]
        settled = rows < np.array(old)[owners]
        if len(sources) == len(merged):
            settled[: last_turns.min()] = True
        elif not all(source.fetched_all or source.pending.records for source in merged):
            settled[:] = False

        batches = [source.take(n) for source, n in zip(sources, counts.tolist(), strict=True)]
        odd = sum(map(Input.count_odd, sources, batches)) if timed else 0

        def gather(wanted: Callable[[Input], bool]) -> tuple[EventBatch, Ints]:
            """The records of some inputs in their merged order, and the turn of each."""
            chosen = np.array(list(map(wanted, sources)))
            turns, some = np.flatnonzero(chosen[owners]), counts * chosen
            places = (some.cumsum() - some)[owners[turns]] + rows[turns]
            return _interleaved([batches[i] for i in np.flatnonzero(some)], places), turns

        events, _ = gather(lambda source: source.topic == self.events[0].topic)
        if not self.labels:
            return Taken(events, EventBatch.empty(), [], [], 0, odd)
        labels, turns = gather(lambda source: source.topic == self.labels[0].topic)
        is_label = np.zeros(len(order), bool)
        is_label[turns] = True
        count = len(order) if settled.all() else int(settled.argmin())
        return Taken(events, labels, times[order[turns]].tolist(), is_label.tolist(), count, odd)

    def _set_lookahead(self, source: Input, whole: bool) -> None:
        source.lookahead = LOOKAHEAD if whole else min(LOOKAHEAD, self._share // 2)
        source.capacity = max(self._share, source.lookahead + self._share // 2)

    def _look_into_suspects(self) -> None:
        """A partition that seems far ahead of the others may be in a run of wrong times."""
        for sources in self._topics.values():
            if len(sources) <= _FEW_PARTITIONS:
                continue
            unread = [s for s in sources if s.pending.size > self._share // 2 and not s.fetched_all]
            if not unread:
                continue
            times = [source.merge_times()[: self._share] for source in sources]
            times = [some for some in times if len(some) and np.isfinite(some[0])]
            start = min((some[0] for some in times), default=0.0)
            usual = np.median([some[-1] for some in times] or [0.0]) - start
            limit = start + _SUSPICIOUS_REACH * usual + DISORDER_SECONDS
            free = _MOST_SUSPECTS - sum(source.pending.size > self._share for source in sources)
            edges = {source: source.merge_times()[: self._share][-1] for source in unread}
            for source in sorted(unread, key=edges.__getitem__, reverse=True):
                has_more = source.pending.size > self._share
                suspect = edges[source] > limit and (has_more or free > 0)
                free -= suspect and not has_more
                self._set_lookahead(source, whole=suspect)

    def dump(self) -> StoredPart:
        times = {name: [s.last_time, s.last_merge_time] for name, s in self.items()}
        header = {"times": times, "odd_times": self.odd_times, "tables": self._table_topics}
        return StoredPart(self.version, header)

    def restore(self, stored: StoredPart) -> None:
        self.odd_times = stored.header["odd_times"]
        for name, times in stored.header["times"].items():
            if name in self:
                self[name].last_time, self[name].last_merge_time = times


def _order_ties(order: Ints, times: Floats, ids: list[list[Any]], first: int) -> None:
    """Put records of one time in the order of their ids, as far as each partition's own allows.

    Times are often whole seconds, and ids mostly rise, so this is the order of a file of them.
    `ids` are those of each partition of one topic, whose rows in `times` start at `first`.
    """
    same = np.pad(times[order[1:]] == times[order[:-1]], 1)
    ends = first + np.cumsum(list(map(len, ids)))
    turns = np.flatnonzero((same[1:] | same[:-1]) & (first <= order) & (order < ends[-1]))
    rows, keys = np.sort(order[turns]), []
    owners = ends.searchsorted(rows, side="right").tolist()
    flat, group, highest = list(itertools.chain.from_iterable(ids)), None, (0, "")
    for row, owner, time in zip(rows.tolist(), owners, times[rows].tolist(), strict=True):
        own = len(text := str(flat[row - first])), text
        highest, group = max(highest, own) if group == (owner, time) else own, (owner, time)
        keys.append((time, highest, row))
    order[turns] = [row for *_, row in sorted(keys)]


def _interleaved(batches: Sequence[EventBatch], places: Ints) -> EventBatch:
    """The rows at these places, counted through all the batches."""
    whole = batches[0] if batches else EventBatch.empty()
    for batch in batches[1:]:
        whole.extend(batch)
    return whole.select(places.tolist()) if len(batches) > 1 else whole
