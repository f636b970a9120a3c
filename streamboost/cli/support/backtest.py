"""Drives shards from files, as workers do from topics."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import astuple

from streamboost.cli.support.replay import Entry, Replay
from streamboost.cli.support.table_files import TableFile
from streamboost.core.times import read_time
from streamboost.core.values import as_text
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.events import EventBatch, PlainRecord
from streamboost.pipeline.inputs import input_name
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.store.index import fingerprints
from streamboost.pipeline.times import UNKNOWN, record_times
from streamboost.scoring import Totals, add_up
from streamboost.stream.runtime.learning.examples import Examples
from streamboost.stream.runtime.learning.replica import Replica
from streamboost.stream.runtime.routing import Rule
from streamboost.stream.state.snapshot import Origin, Position, Snapshot

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 2000


# From a topic, an offset and entries. An entry's position is its timestamp, which serves --delay.
Decode = Callable[[str, int, list[Entry]], EventBatch]


def as_a_worker(
    replay: Replay, decoder: Decoder, key: str | None = None, id_prefix: str = ""
) -> Decode:
    """The bytes that `produce` would send, through a worker's decoder.

    A row that needs an id and has none gets its line, after the prefix if there is one.
    """

    def decode(topic: str, offset: int, entries: list[Entry]) -> EventBatch:
        records = []
        for i, entry in enumerate(entries, offset):
            row = entry.row
            joined_by_line = row.id is None and replay.late and not replay.labels
            line = f"{id_prefix}{row.line}" if id_prefix else row.line
            value = replay.value(entry, line if joined_by_line else row.id)
            named = as_text(row.features[key]).encode() if key and key in row.features else None
            records.append(PlainRecord(i, entry.position, value, named))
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
        decoded: Any = ids, keys, fields, labels, [1.0] * n, times, [0] * n
        return EventBatch(records, [None] * n, *decoded)  # type: ignore[arg-type]

    return decode


class Backtest:
    """A pipeline's shards on files. With several, the field `key` decides which gets an event.

    A lone shard may be told which `partition` the events are to count as.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        key: str | None = None,
        partition: int | None = None,
    ) -> None:
        self._key, count = key, (pipeline.shards or 1) if key else 1
        self._replica = Replica(definitions) if count > 1 else None
        self._examples: list[Examples] = []
        self.shards: list[Processor] = []
        for number in range(count):
            others = (input_name(topic, 0, number) for topic in pipeline.inputs[1:])
            events = input_name(pipeline.topic, partition or number, number)
            offsets = dict.fromkeys([events, *others], 0)
            shared = self._replica.models if self._replica else None
            self.shards.append(
                shard := Processor(pipeline, definitions, offsets, {}, number, shared)
            )
            shard.topic_partitions = count
            if self._replica:
                shard.predictor.divert = functools.partial(self._write, self._replica, shard)

    @property
    def events_taken(self) -> int:
        return sum(shard.inputs.events[0].offset for shard in self.shards)

    def totals(self) -> Totals:
        return add_up(shard.board.totals() for shard in self.shards)

    def run(self, replay: Replay, decode: Decode, tables: Iterable[TableFile]) -> Iterator[Outcome]:
        """Batches start small, so that the learning curve of a short stream has detail.

        The shard that is furthest behind has the next turn, and shared models learn after each.
        """
        for table in tables:
            yield from self._read_table(table)
        (events, labels), count = replay.entries(), len(self.shards)
        feeds = zip(self._split(events), itertools.tee(labels, count), strict=True)
        unfinished = dict(zip(self.shards, feeds, strict=True))
        while unfinished:
            shard = min(unfinished, key=_turn)
            size = min(max(self.events_taken // (50 * count), _SMALLEST_BATCH), _LARGEST_BATCH)
            sources = shard.inputs.events + shard.inputs.labels
            for source, entries in zip(sources, unfinished[shard], strict=False):
                if source.space and not source.fetched_all:
                    batch = list(itertools.islice(entries, size))
                    stop = source.position + len(batch)
                    decoded = decode(source.topic, source.position, batch)
                    source.extend(decoded, stop, stop if len(batch) < size else None)
            if self._replica:
                shard.follow_classes(self._replica.models.classes)
            outcome = shard.advance(size if self._replica else None)
            if self._replica:
                self._replica.learn(self._examples)
                self._examples.clear()
            yield outcome
            if all(source.exhausted for source in sources):
                del unfinished[shard]

    def snapshots(self) -> dict[int, Snapshot]:
        """What workers would store, had each shard one partition."""
        found, count = {}, len(self.shards)
        for shard in self.shards:
            positions = {name: Position(offset, "") for name, offset in shard.offsets.items()}
            origin = Origin(shard.pipeline.topic, shard.number, count, positions, count)
            found[shard.number] = Snapshot(origin, time.time(), shard.dump())
        return found

    def _read_table(self, table: TableFile) -> Iterator[Outcome]:
        decoder, rows, offset = Decoder(self.shards[0].pipeline), table.rows(), 0
        while True:
            some = enumerate(itertools.islice(rows, _LARGEST_BATCH), offset)
            records = [PlainRecord(i, 1, row.value, row.key) for i, row in some]
            offset += len(records)
            batch = decoder.decode(table.topic, records)
            for shard in self.shards:
                source = shard.inputs[input_name(table.topic, 0, shard.number)]
                source.extend(batch, offset, None if records else offset)
                yield shard.advance()
            if not records:
                return

    def _split(self, events: Iterator[Entry]) -> list[Iterator[Entry]]:
        """As Java's producer would over any multiple of so many partitions."""
        if len(self.shards) == 1:
            return [events]
        key, count = self._key or "", len(self.shards)

        def placed(entry: Entry) -> tuple[int | None, Entry]:
            row = entry.row
            chosen = row.features.get(key, row.line if row.id is None else row.id)
            return Rule(key, "murmur2").partition(chosen, count), entry

        def share(number: int, pairs: Iterator[tuple[int | None, Entry]]) -> Iterator[Entry]:
            return (entry for place, entry in pairs if place == number)

        return list(itertools.starmap(share, enumerate(itertools.tee(map(placed, events), count))))

    def _write(self, replica: Replica, shard: Processor, steps: Steps) -> None:
        finished = dict(shard.numbering.finished)
        self._examples.append(Examples(finished, 0, 0, replica.examples_of(shard, steps)))


def _turn(shard: Processor) -> int:
    """Where in the file its last event was."""
    last = shard.inputs.events[0].last_record
    return last.timestamp if last else -1
