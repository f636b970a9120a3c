"""Checkpoints: a shard's snapshot, and all that must happen before and after it is written.

Each event is learned exactly once because the snapshot is the truth. Whatever fails or dies on the
way, the next owner replays from the last one that got written.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.stream.http.metrics import Metrics
from streamboost.stream.runtime.assignment import Assignment, OwnedShard
from streamboost.stream.runtime.health import Health
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)

_PARTING_SECONDS = 20.0  # for the last snapshots, well within a rebalance's 60 s
# What a worker may spend on the snapshots of shards that have little to lose.
_BYTES_A_SECOND = 1_000_000
_SHARE_OF_TIME = 0.05
_BUSY_RECORDS = 1000  # a shard with so many unsaved is saved whatever that costs
_LONGEST_WAIT = 12  # times snapshot_seconds


@dataclass
class Checkpointer:
    snapshot_seconds: float
    store: Store
    assignment: Assignment
    health: Health
    metrics: Metrics
    flush_outputs: Callable[[], Awaitable[None]]
    commit_offsets: Callable[[Mapping[TP, int]], Awaitable[None]]

    async def run(self) -> None:
        """Run until cancelled."""
        while True:
            await asyncio.sleep(self.snapshot_seconds)
            await self.checkpoint(self.due())

    def due(self) -> list[OwnedShard]:
        """The shards whose unsaved work is worth a snapshot now."""
        unsaved = [owned for owned in self.assignment if owned.unsaved]
        cost = sum(owned.snapshot_cost for owned in unsaved)
        # Less one turn, because what is passed over now waits for the next.
        wait = min(cost, _LONGEST_WAIT * self.snapshot_seconds) - self.snapshot_seconds
        now = time.monotonic()
        return [
            owned
            for owned in unsaved
            if owned.unsaved_records >= _BUSY_RECORDS or now - (owned.unsaved_since or 0) >= wait
        ]

    async def release(self) -> bool:
        """Give up every shard, with a last checkpoint. Returns whether all were saved."""
        revoked = self.assignment.revoke()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await self.checkpoint(revoked)
        unsaved = [owned.shard.number for owned in revoked if owned.unsaved]
        if unsaved:
            log.warning("Shards %s will be replayed from their last snapshots", unsaved)
        return not unsaved

    async def checkpoint(self, shards: Iterable[OwnedShard]) -> None:
        """Save those that have changed. The order of these steps is the delivery guarantee."""
        offsets: dict[TP, int] = {}
        failure = None
        for owned in shards:
            if not owned.unsaved:
                continue
            shard, taken_at, records = owned.shard, time.monotonic(), owned.unsaved_records
            # 1. Take the state between two batches, with the offsets that it has reached.
            with self.assignment.visit():  # a scrape, in its own thread, also counts up the scores
                snapshot = shard.snapshot()
            revision, reached = shard.revision, shard.offsets_to_commit()
            seconds = time.monotonic() - taken_at
            # 2. Wait until the broker has every prediction and dead letter made so far.
            await self.flush_outputs()
            # 3. Write the snapshot.
            try:
                written = await asyncio.to_thread(self.store.save, snapshot)
            except StoreError as error:
                self.metrics.count("snapshot_failures")
                failure = str(error)
                continue
            self.metrics.count("snapshots")
            owned.saved_revision, owned.model_bytes = revision, snapshot.model_bytes
            owned.unsaved_records -= records
            owned.snapshot_cost = max(written / _BYTES_A_SECOND, seconds / _SHARE_OF_TIME)
            owned.unsaved_since = taken_at if owned.unsaved else None
            offsets |= reached
        self.health.report("write snapshots", failure)
        # 4. Commit the offsets, for lag tools and to notice lost snapshots. Nothing seeks to them.
        try:
            if offsets:
                await self.commit_offsets(offsets)
        except KafkaError as error:
            log.info("Offsets were not committed, which loses nothing: %s", type(error).__name__)
