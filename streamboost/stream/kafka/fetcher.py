"""Reads any partitions at any offsets, in memory that all of them share.

A consumer's own fetcher reads only what its group has assigned to it, at one offset a partition,
and buffers a megabyte for each. A shard also reads partitions that other shards read.
"""

import asyncio
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from faust.types import TP

from streamboost.pipeline.events import Record
from streamboost.stream.kafka.client import offsets_of
from streamboost.stream.kafka.witness import Witness, witness_of

log = logging.getLogger("aiokafka")

POLL_SECONDS = 0.1
# All partitions share these bytes, though a broker never cuts a producer's batch in two.
_SHARED_BYTES, _LEAST_BYTES, _MOST_BYTES = 4 * 2**20, 16 * 2**10, 2**20
# A leader that is well answers each poll, and one that has not for so long is not being heard.
_SILENCE_SECONDS = 1.0
# Two polls, with time to spare. After a longer break in reading the log may be another one: to
# delete a topic, make it again and fill it can take well under a second.
_BREAK_SECONDS = 3 * POLL_SECONDS
_connections = itertools.count(3)  # aiokafka and `witness` have those before


class Wanted(NamedTuple):
    """Where a reader stands in a partition, and how many records it can take now."""

    tp: TP
    offset: int
    space: int
    witness: Witness | None


@dataclass
class FetchedBatch:
    """What a partition holds from offset `start` up to `stop`. It may be no records at all."""

    tp: TP
    start: int
    stop: int
    records: list[Record]
    end: int | None  # of the partition's committed records, once the broker has said
    expired: int = 0  # offsets that retention deleted before they were read
    unverified: bool = False  # it follows a break in reading, and no witness could be compared
    changed: str | None = None  # what shows that the log is not the one that was being read


class _RawRecords(PartitionRecords):
    def _consumer_record(self, tp: Any, record: Any) -> Any:
        """aiokafka's wrapper around each record costs as much as a model does."""
        return record


@dataclass(eq=False)
class _Cursor:
    """A place in a partition, for all the readers that stand there."""

    tp: TP
    offset: int
    witness: Witness | None
    end: int | None = None
    records: _RawRecords | None = None  # fetched, and not yet taken
    news: FetchedBatch | None = None  # to be told in place of records
    asked_at: float = -math.inf  # by the last request that was answered
    interrupted: bool = True
    unverified: bool = False
    # The last answer only bore out the witness. Under a quota the next is late too, and if it were
    # doubted for that, reading would never get on.
    trusted: bool = False
    in_flight: bool = False

    @property
    def behind(self) -> bool:
        return self.end is None or self.offset < self.end

    def note_silence(self, now: float) -> None:
        self.interrupted |= not self.trusted and now - self.asked_at > _BREAK_SECONDS

    def take(self, count: int) -> FetchedBatch | None:
        if self.records is None:
            news, self.news = self.news, None
            self.offset = news.stop if news else self.offset
            return news
        taken = list(itertools.islice(self.records, count))
        stop = max(self.offset, self.records.next_fetch_offset)
        batch = FetchedBatch(self.tp, self.offset, stop, taken, self.end)
        self.trusted &= stop == self.offset
        batch.unverified, self.unverified, self.offset = self.unverified, False, batch.stop
        self.witness = witness_of(taken[-1]) if taken else self.witness
        if len(taken) < count:
            self.records = None
        return batch

    def tell(self, stop: int | None = None, **facts: Any) -> None:
        stop = self.offset if stop is None else stop
        self.news = FetchedBatch(self.tp, self.offset, stop, [], self.end, **facts)


class Fetcher:
    """It runs on the event loop of `consumer`, whose metadata and logins it uses.

    Each leader gets two connections: on one a request waits for new records, and must not hold up
    the other, which reads backlogs.
    """

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer, self._client = consumer, consumer._client
        self._groups = next(_connections), next(_connections)
        self._cursors: dict[tuple[TP, int], _Cursor] = {}
        self._requests: dict[tuple[int, bool], asyncio.Task[None]] = {}  # by leader and `behind`
        self._heard: dict[TP, float] = {}

    def hears(self, tp: TP) -> bool:
        """Whether the leader is answering, so that no records means silence. Any thread may ask."""
        return time.monotonic() - self._heard.get(tp, -math.inf) < _SILENCE_SECONDS

    async def take(self, wanted: Iterable[Wanted]) -> list[FetchedBatch]:
        """What has come, after a short wait if nothing has. Whatever is not taken comes again."""
        cursors, counts = dict[tuple[TP, int], _Cursor](), dict[_Cursor, int]()
        for tp, offset, count, witness in wanted:
            if (key := (tp, offset)) not in cursors:
                last = witness if witness and witness[0] < offset else None
                cursors[key] = self._cursors.get(key) or _Cursor(tp, offset, last)
            if count:
                counts[cursors[key]] = min(count, counts.get(cursors[key], count))
        self._cursors = cursors
        if not any(cursor.records or cursor.news for cursor in counts):
            self._send_requests()
            idle = asyncio.ensure_future(asyncio.sleep(POLL_SECONDS))
            await asyncio.wait([idle, *self._requests.values()], return_when="FIRST_COMPLETED")
            idle.cancel()
        batches = [batch for cursor, count in counts.items() if (batch := cursor.take(count))]
        self._cursors = {(cursor.tp, cursor.offset): cursor for cursor in cursors.values()}
        self._send_requests()
        return batches

    def close(self) -> None:
        for request in self._requests.values():
            request.cancel()

    def _send_requests(self) -> None:
        for lane in [lane for lane, request in self._requests.items() if request.done()]:
            self._requests.pop(lane).result()
        lanes: defaultdict[tuple[int, bool], dict[TP, _Cursor]] = defaultdict(dict)
        # Only the first in a request may exceed its bytes, so those that have waited come first.
        for cursor in sorted(self._cursors.values(), key=lambda cursor: cursor.asked_at):
            if cursor.records:
                self._heard[cursor.tp] = time.monotonic()
            elif not (cursor.news or cursor.in_flight):
                leader = self._client.cluster.leader_for_partition(cursor.tp)
                lanes[-1 if leader is None else leader, cursor.behind].setdefault(cursor.tp, cursor)
        for lane in lanes.keys() - self._requests.keys():
            for cursor in lanes[lane].values():
                cursor.in_flight = True
            self._requests[lane] = asyncio.create_task(self._request(*lane, lanes[lane]))

    async def _request(self, leader: int, behind: bool, cursors: dict[TP, _Cursor]) -> None:
        try:
            if leader < 0:
                for topic in {tp.topic for tp in cursors}:
                    self._client.add_topic(topic)
                raise errors.LeaderNotAvailableError(next(iter(cursors)))
            await self._fetch(leader, behind, cursors)
        except errors.TopicAuthorizationFailedError:
            raise
        except errors.KafkaError as error:
            log.error("Cannot fetch from broker %s: %r", leader, error)
            for cursor in cursors.values():
                cursor.interrupted = True
            self._client.force_metadata_update()
            await asyncio.sleep(POLL_SECONDS)
        finally:
            for cursor in cursors.values():
                cursor.in_flight = False

    async def _fetch(self, leader: int, behind: bool, cursors: dict[TP, _Cursor]) -> None:
        asked_at = time.monotonic()
        share = min(max(_SHARED_BYTES // max(len(self._cursors), 1), _LEAST_BYTES), _MOST_BYTES)
        starts = {tp: _start_of(cursor, asked_at) for tp, cursor in cursors.items()}
        topics = [
            (topic, [(tp.partition, starts[tp], share) for tp in tps])
            for topic, tps in itertools.groupby(starts, lambda tp: tp.topic)
        ]
        wait_ms = 0 if behind else int(1000 * POLL_SECONDS)
        request = FetchRequest(wait_ms, 1, _SHARED_BYTES, READ_COMMITTED, topics)
        response = await self._client.send(leader, request, group=self._groups[behind])
        failure, idle = getattr(response, "error_code", 0), True
        for tp, code, stable_end, aborted, data in _answers(response):
            cursor, error = cursors[tp], errors.for_code(code)
            if error is errors.OffsetOutOfRangeError:
                await self._explain_missing(cursor, starts[tp])
            elif error is errors.TopicAuthorizationFailedError:
                raise error(tp.topic)
            elif code:
                cursor.interrupted, failure = True, code
            else:
                self._heard[tp], batches = time.monotonic(), MemoryRecords(data or b"")
                records = None
                if batches.has_next():
                    idle = False
                    options = None, None, True, READ_COMMITTED
                    records = _RawRecords(tp, batches, aborted, starts[tp], *options)
                _receive(cursor, starts[tp], records, stable_end, asked_at)
        if failure:
            log.warning("Broker %s refuses a fetch: %s", leader, errors.for_code(failure).__name__)
            self._client.force_metadata_update()
        if idle and (failure or any(cursor.behind for cursor in cursors.values())):
            await asyncio.sleep(POLL_SECONDS)  # such a request is answered at once

    async def _explain_missing(self, cursor: _Cursor, start: int) -> None:
        """Tell offsets that retention has deleted from those that the log has lost."""
        if start < cursor.offset:
            cursor.witness, cursor.interrupted = None, True
            return
        first = (await offsets_of(self._consumer.beginning_offsets, [cursor.tp]))[cursor.tp]
        if first > start:
            cursor.witness = None
            cursor.tell(first, expired=first - start, unverified=True)
        else:
            cursor.tell(changed=f"partition {cursor.tp.partition} no longer reaches offset {start}")


def _start_of(cursor: _Cursor, now: float) -> int:
    """After a break, the last record is fetched again, as soon as there are new ones behind it."""
    cursor.note_silence(now)
    verifies = cursor.interrupted and cursor.behind
    return cursor.witness[0] if verifies and cursor.witness else cursor.offset


def _answers(response: Any) -> Iterator[tuple[TP, int, int, Any, bytes | None]]:
    """A broker that throttles a fetch leaves out its topics."""
    for topic, partitions in response.topics:
        for partition, code, _, stable_end, *rest, data in partitions:
            aborted = rest[-2 if response.API_VERSION >= 11 else -1]
            yield TP(topic, partition), code, stable_end, aborted, data


def _receive(
    cursor: _Cursor, start: int, records: _RawRecords | None, end: int, asked_at: float
) -> None:
    moved, cursor.end = end != cursor.end, end
    if records is None and cursor.behind:  # others have used up the response's bytes
        if moved:
            cursor.tell()
        return
    cursor.note_silence(time.monotonic())
    cursor.asked_at, cursor.trusted = asked_at, False
    if records and start < cursor.offset:
        found = next(records, None)
        cursor.unverified = found is None or found.offset != start  # compaction has removed it
        if cursor.unverified:
            cursor.witness = records = None
            cursor.interrupted = True
        elif witness_of(found) != cursor.witness:
            cursor.tell(
                changed=f"partition {cursor.tp.partition} has another record at offset {start}"
            )
            return
        else:
            records.next_fetch_offset = cursor.offset
            cursor.interrupted, cursor.trusted = False, True
    elif records and cursor.interrupted:
        if cursor.witness:
            records = None
        else:
            cursor.interrupted, cursor.unverified = False, True
    cursor.records = records
    if moved and not records:
        cursor.tell()
