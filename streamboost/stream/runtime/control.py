"""Keeps versions of the models in a worker's partitions, and has them obey commands."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.runtime.assignment import Assignment, OwnedPartition
from streamboost.stream.runtime.partition import Partition
from streamboost.stream.state.commands import Command, Commands
from streamboost.stream.state.history import History, owner_of
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store, StoreError

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
# The state in which a stream falls silent is kept at once, if it has learned this much.
_WORTH_KEEPING = 100


@dataclass
class Pace:
    """When one owner's next version is due."""

    seconds: float
    events: int  # in the last version
    kept_at: float
    _seen: int = -1

    def due(self, events: int) -> bool:
        """Ask at every poll, with the events that the owner's last snapshot holds."""
        silent, self._seen = events == self._seen, events
        waited = time.monotonic() - self.kept_at >= self.seconds
        return events > self.events and (
            waited or (silent and events >= self.events + _WORTH_KEEPING)
        )

    def kept(self, events: int) -> None:
        self.events, self.kept_at = events, time.monotonic()


async def poll(work: Callable[[], Awaitable[None]]) -> None:
    """Run until cancelled. A store that is away shows in readiness once a snapshot is due."""
    failing = False
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await work()
            failing = False
        except StoreError as error:
            if not failing:
                log.warning("Cannot read commands or keep versions for now: %s", error)
            failing = True


def log_obeyed(owner: str, command: Command, older: dict[str, Any]) -> None:
    if older or command.kind != "rollback":
        log.info("Obeyed %s for %s%s", command.kind, owner, f": {', '.join(older)}" * bool(older))


class Control:
    """For pipelines in which each partition has its own models."""

    def __init__(self, pipeline: Pipeline, store: Store, assignment: Assignment) -> None:
        self._pipeline, self._store, self._assignment = pipeline, store, assignment
        self._history, self._commands = History(store, pipeline.history), Commands(store)
        self._paces: WeakKeyDictionary[Partition, Pace] = WeakKeyDictionary()

    def prepare(self, partition: Partition, snapshot: Snapshot | None) -> None:
        """Before a restored partition takes a record, in its thread: catch up on commands."""
        owner, models, events = owner_of(partition.number), partition.models, partition.board.events
        versions = self._history.versions(owner)
        if not versions or (snapshot and events > versions[-1].events):
            self._keep(partition, snapshot.time if snapshot else time.time(), events, models.dump())
        for command in self._commands.all():
            if command.id > models.command:
                if older := self._commands.older_models(command, owner, models.definitions):
                    self._keep(partition, command.time, events, models.dump(), replaced=True)
                _obey(partition, command, older)
                if older:
                    self._keep(partition, command.just_after, events, models.dump())
        self._paces[partition] = Pace(self._pipeline.history.seconds, events, time.monotonic())

    async def work(self, checkpoint: Callable[[Iterable[OwnedPartition]], Awaitable[None]]) -> None:
        commands = await asyncio.to_thread(self._commands.all) if self._assignment else []
        for owned in self._assignment:
            partition, models = owned.partition, owned.partition.models
            for command in [command for command in commands if command.id > models.command]:
                find = self._commands.older_models
                older = await asyncio.to_thread(
                    find, command, owner_of(partition.number), models.definitions
                )
                if older:
                    replaced = command.time, partition.board.events, models.dump(), True
                    await asyncio.to_thread(self._keep, partition, *replaced)
                if self._assignment.get(partition.number) is not owned:
                    break
                with self._assignment.change(owned):
                    _obey(partition, command, older)
                # At once, or a replay would teach the older models what they have just been rid of.
                await checkpoint([owned])
                if older:
                    restored = command.just_after, partition.board.events, models.dump()
                    await asyncio.to_thread(self._keep, partition, *restored)
            pace = self._paces[partition]
            if pace.due(partition.board.events):
                stored = time.time(), partition.board.events, models.dump()
                await asyncio.to_thread(self._keep, partition, *stored)
                pace.kept(stored[1])

    def _keep(
        self, partition: Partition, at: float, events: int, models: Any, replaced: bool = False
    ) -> None:
        owner, owners = owner_of(partition.number), partition.topic_partitions
        self._history.keep(owner, owners, at, events, models, replaced)


def _obey(partition: Partition, command: Command, older: dict[str, Any]) -> None:
    command.apply(partition.models, older)
    partition.models_changed(replaced=bool(older))
    log_obeyed(owner_of(partition.number), command, older)
