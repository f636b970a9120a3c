"""Drives a processor from files, as a worker does from topics."""

import itertools
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import astuple

from streamboost.cli.support.replay import Entry, Replay
from streamboost.cli.support.tables import say
from streamboost.core.errors import InputError
from streamboost.core.times import read_time
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import EventBatch, PlainRecord
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.store.index import fingerprints
from streamboost.pipeline.times import UNKNOWN, record_times
from streamboost.stream.state.snapshot import Origin, Position, Snapshot

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 2000


# From a topic, an offset and entries. An entry's position is its timestamp, which serves --delay.
Decode = Callable[[str, int, list[Entry]], EventBatch]


def as_a_worker(replay: Replay, decoder: Decoder) -> Decode:
    """The bytes that `produce` would send, through a worker's decoder."""

    def decode(topic: str, offset: int, entries: list[Entry]) -> EventBatch:
        records = []
        for i, entry in enumerate(entries, offset):
            row = entry.row
            joined_by_line = row.id is None and replay.late and not replay.labels
            value = replay.value(entry, row.line if joined_by_line else row.id)
            records.append(PlainRecord(i, entry.position, value))
        return decoder.decode(topic, records)

    return decode


def as_read(replay: Replay) -> Decode:
    """Without a pipeline, rows are free of a topic's limits, and their ids may repeat."""
    time_field = replay.names.time

    def decode(topic: str, offset: int, entries: list[Entry]) -> EventBatch:
        if not entries:
            return EventBatch.empty()
        n, columns = len(entries), zip(*map(astuple, entries), strict=True)
        rows, positions, fields, labels = map(list, columns)
        keys, times = [0] * n, [UNKNOWN] * n
        if replay.late:
            keys = fingerprints(row.id if replay.labels else row.line for row in rows).tolist()
            times = record_times(positions)
            if time_field and replay.delay is None:
                times = [read_time(x.get(time_field)) for x in fields]
        records = list(map(PlainRecord, range(offset, offset + n), positions))
        ids = [row.id for row in rows]
        return EventBatch(records, [None] * n, ids, keys, fields, labels, [1.0] * n, times)  # type: ignore[arg-type]

    return decode


def backtest(processor: Processor, replay: Replay, decode: Decode) -> Iterator[Outcome]:
    """Batches start small, so that the learning curve of a short stream has detail."""
    sources = list(zip(processor.inputs.values(), replay.entries(), strict=False))
    while not all(source.exhausted for source, _ in sources):
        size = min(max(sources[0][0].offset // 50, _SMALLEST_BATCH), _LARGEST_BATCH)
        for source, entries in sources:
            if source.wants_more and not source.fetched_all:
                batch = list(itertools.islice(entries, size))
                stop = source.position + len(batch)
                decoded = decode(source.topic, source.position, batch)
                source.extend(decoded, stop, stop if len(batch) < size else None)
        yield processor.advance()


class Journal:
    """Tells the user what a worker would log. If `strict`, a dead letter ends the run."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._said: set[str] = set()
        self._seconds: Counter[str] = Counter()
        self._events = 0

    def note(self, outcome: Outcome) -> None:
        self._seconds.update(outcome.seconds)
        self._events += len(outcome.event_times)
        remarks = dict(outcome.remarks)
        if self._strict:  # the rest advise on settings that only a pipeline has
            remarks = {kind: remarks[kind] for kind in remarks.keys() & {"odd times"}}
        for _, value in outcome.dead_letters[:1]:
            letter = json.loads(value)
            if self._strict:
                raise InputError(f"{letter['detail']}; raise that limit if the labels are right")
            place = f"record {letter['offset'] + 1:,} of {letter['topic']}"
            remarks[letter["reason"]] = f"{place} is rejected, and maybe more: {letter['detail']}"
        for kind in remarks.keys() - self._said:
            self._said.add(kind)
            say(f"Warning: {remarks[kind]}")

    def conclude(self, processor: Processor) -> None:
        if join := processor.join:
            counts = {"still waiting": join.waiting_events, **join.counts}
            counts["orphan"] = join.counts["orphan"] + join.waiting_labels
            if +Counter(counts) != {"matched": join.counts["matched"]}:
                say(
                    "Events and labels: "
                    + ", ".join(f"{n:,} {name}" for name, n in counts.items() if n)
                )

    def speeds(self) -> dict[str, float]:
        """Events for each CPU second in a model."""
        return {name: self._events / seconds for name, seconds in self._seconds.items() if seconds}


def snapshot(processor: Processor) -> Snapshot:
    """What a worker would store, had the files been one partition."""
    positions = {topic: Position(offset, "") for topic, offset in processor.offsets.items()}
    return Snapshot(
        Origin(processor.pipeline.topic, 0, 1, positions), time.time(), processor.dump()
    )
