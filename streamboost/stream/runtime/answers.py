"""Answers an event as the shard that it would go to would, on this worker or another."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from streamboost.core.errors import StreamboostError
from streamboost.pipeline import outputs
from streamboost.pipeline.decoding import Decoder, Deserializer
from streamboost.pipeline.events import BadLabelError, EventBatch, PlainRecord, RejectedError
from streamboost.pipeline.failures import TryAgain
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.http.peers import Peers
from streamboost.stream.http.predictions import Question, RequestError
from streamboost.stream.runtime.assignment import Assignment
from streamboost.stream.runtime.routing import Routing, Rule, likeliest
from streamboost.stream.runtime.shard import Shard

# Where an event is answered, if not in a shard of known number.
_ANYWHERE, _HOLDER = -1, -2
_LULL_SECONDS, _LONGEST_GIVING_WAY = 0.005, 0.05


class _Pending(NamedTuple):
    question: Question
    records: list[Any]  # each event's JSON answer, or where it must be asked for
    done: "asyncio.Future[None]"


@dataclass
class Answerer:
    """Questions that come in one turn of the event loop go through the models as one batch."""

    pipeline: Pipeline
    assignment: Assignment
    ready: Callable[[], bool]
    deserializer: Deserializer | None = None  # in place of `events.decoder`
    peers: Peers | None = None

    def __post_init__(self) -> None:
        pipeline, replace = self.pipeline, msgspec.structs.replace
        self._decoder = Decoder(replace(pipeline, labels=None, decision=None), self.deserializer)
        rates = pipeline.labels and pipeline.labels.has_rates
        follows = pipeline.decision and pipeline.decision.flag_rate
        self._only_models_count = not (pipeline.features or rates or follows)
        self._routings: WeakKeyDictionary[Shard, Routing] = WeakKeyDictionary()
        self._rule: Rule | None = None
        self._queue: list[_Pending] = []
        self._answered_at = -math.inf

    def adopt(self, shard: Shard) -> None:
        """In the thread that restores the shard."""
        self._routings[shard] = routing = Routing(self.pipeline.events.id)
        shard.add_part("routing", routing)
        self._rule = None
        if self.peers:
            self.peers.announce(shard.number)

    def observe(self, shard: Shard, events: EventBatch) -> None:
        """See some of the events that the shard has been handed."""
        if shard.topic_partitions > 1:
            self._routings[shard].observe(events, shard.topic_partitions)
            self._rule = None

    async def answer(self, question: Question) -> list[bytes]:
        """Each event's prediction record. Raises `RequestError`."""
        loop = asyncio.get_running_loop()
        pending = _Pending(question, [], loop.create_future())
        if not self._queue:
            loop.call_soon(self._answer_queue)
        self._queue.append(pending)
        await pending.done
        self._answered_at = time.monotonic()
        if int in map(type, pending.records):
            await self._ask_peers(question, pending.records)
        return pending.records

    async def give_way(self) -> None:
        """Wait for a lull in the requests, but not for long.

        A fetch of a few records costs as much as dozens of answers, and somebody waits for those.
        """
        deadline = time.monotonic() + _LONGEST_GIVING_WAY
        while time.monotonic() < min(self._answered_at + _LULL_SECONDS, deadline):
            await asyncio.sleep(_LULL_SECONDS)

    def _answer_queue(self) -> None:
        queue, self._queue = self._queue, []
        try:
            self._answer_here(queue)
        except Exception as error:
            if len(queue) > 1:  # so that one bad event fails no other request
                for pending in queue:
                    self._queue = [pending]
                    self._answer_queue()
                return
            if isinstance(error, RejectedError):
                error = RequestError(400, error.reason, str(error))
            elif isinstance(error, TryAgain):
                error = RequestError(503, "try_again", str(error))
            elif isinstance(error, StreamboostError) and not isinstance(error, RequestError):
                error = RequestError(400, "refused", str(error))
            if not queue[0].done.done():
                queue[0].done.set_exception(error)
        for pending in queue:
            if not pending.done.done():
                pending.done.set_result(None)

    def _answer_here(self, queue: Sequence[_Pending]) -> None:
        now = round(time.time() * 1000)
        values = [
            PlainRecord(0, now, value) for pending in queue for value in pending.question.events
        ]
        events = self._decoder.decode(self.pipeline.topic, values)
        for row, error in enumerate(events.rejections):
            if error and not isinstance(error, BadLabelError):
                status = 413 if error.reason == "oversized" else 400
                raise RequestError(
                    status, error.reason, f"event {row}: {error}" if len(values) > 1 else str(error)
                )
        held = (owned.shard for owned in self.assignment if self.ready())
        shards = {shard.number: shard for shard in held if shard.inputs.tables_read}
        places: list[Any] = []
        groups: defaultdict[tuple[int, int | None], list[int]] = defaultdict(list)
        for question, _, _ in queue:
            for row in range(len(places), len(places) + len(question.events)):
                places.append(place := self._place(question, events, row, shards))
                if place in shards:
                    groups[place, question.reasons].append(row)
        for (number, reasons), rows in groups.items():
            batch = events if len(rows) == events.size else events.select(rows)
            for row, record in zip(rows, shards[number].answer(batch, reasons), strict=True):
                places[row] = outputs.encode(record)
        for question, records, _ in queue:
            records[:], places = places[: len(question.events)], places[len(question.events) :]

    def _place(
        self, question: Question, events: EventBatch, row: int, here: dict[int, Shard]
    ) -> int:
        """The number of the shard that should answer, or `_ANYWHERE` or `_HOLDER`.

        It also notes in `events` the partition that the answer will name.
        """
        if not here:
            return _ANYWHERE
        first = next(iter(here.values()))
        partitions, count = first.topic_partitions, first.shard_count
        if (partition := question.partition) is not None and partition >= partitions:
            raise RequestError(400, "bad_query", f"the topic has only {partitions} partition(s)")
        rule = self._rule = self._rule or likeliest(self._routings[s] for s in here.values())
        fields = events.fields[row] | {self.pipeline.events.id: events.ids[row]}
        if partition is None and question.forwarded != "holds":
            key = fields.get(rule.field or "") if question.key is None else question.key
            partition = rule.partition(key, partitions)
        all_alike = self._only_models_count and first.pipeline.shares_models
        if question.shard is not None:
            place = question.shard
        elif count == 1 or (all_alike and question.partition is None):
            place = first.number
        elif partition is not None:
            place = partition % count
        else:
            place = self._likeliest_shard(question, fields, rule, here)
        events.partitions[row] = place if partition is None else partition
        return place

    def _likeliest_shard(
        self, question: Question, fields: dict[str, Any], rule: Rule, here: dict[int, Shard]
    ) -> int:
        if self.pipeline.features and question.forwarded != "here":
            holders = (number for number, s in here.items() if s.windows.holds(fields, rule.field))
            holder = next(holders, None)
            if holder is not None or len(here) < self._shard_count:
                return _HOLDER if holder is None else holder
        return max(here, key=lambda number: here[number].board.events)

    @property
    def _shard_count(self) -> int:
        return max((owned.shard.shard_count for owned in self.assignment), default=0)

    async def _ask_peers(self, question: Question, records: list[Any]) -> None:
        """A request is passed on twice at most: by a worker without shards, and by another."""
        places: defaultdict[int, list[int]] = defaultdict(list)
        for row, place in enumerate(records):
            if type(place) is int:
                places[place].append(row)
        if question.forwarded == "holds":
            records[:] = [b"null" if type(record) is int else record for record in records]
            return
        at_its_end = question.forwarded == "here" or (question.forwarded and _ANYWHERE in places)
        if self.peers is None or at_its_end:
            raise RequestError(503, "not_here", "this worker does not hold the event's shard now")
        await asyncio.gather(
            *(
                self._ask_for(self.peers, question, place, rows, records)
                for place, rows in places.items()
            )
        )

    async def _ask_for(
        self, peers: Peers, question: Question, place: int, rows: list[int], records: list[Any]
    ) -> None:
        part = Question([question.events[row] for row in rows], question.reasons, key=question.key)
        if place == _HOLDER:
            found = await peers.ask_all(part, self._shard_count)
            if None in found:  # no shard has met the key, so any is as good
                part.events = [
                    event
                    for event, record in zip(part.events, found, strict=True)
                    if record is None
                ]
                part.forwarded = "here"
                fresh = iter(await self.answer(part))
                found = [next(fresh) if record is None else record for record in found]
        else:
            part.partition, part.forwarded = question.partition, "any"
            if place != _ANYWHERE:
                part.shard, part.forwarded = place, "here"
            found = list(await peers.ask_owner(max(place, 0), part))
        for row, record in zip(rows, found, strict=True):
            records[row] = record
