"""Each shard teaches its own models, keeps versions of them, and has them obey commands."""

import asyncio
import logging
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import SavedModel
from streamboost.stream.runtime.learning.base import Learning
from streamboost.stream.runtime.learning.follower import last_shared_models
from streamboost.stream.runtime.learning.ledger import LEARNED_WHILE_SHARED, Ledger
from streamboost.stream.runtime.learning.versions import Pace, log_obeyed
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.state.commands import Command, Commands
from streamboost.stream.state.history import History, owner_of
from streamboost.stream.state.retired import last_retired
from streamboost.stream.state.snapshot import Origin, Snapshot

log = logging.getLogger(__name__)


class LocalLearning(Learning):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._pipeline, self._assignment = worker.pipeline, worker.assignment
        self._history = History(worker.store, worker.pipeline.history)
        self._commands = Commands(worker.store)
        self._paces: WeakKeyDictionary[Shard, Pace] = WeakKeyDictionary()

    def build(self, origin: Origin, snapshot: Snapshot | None) -> Shard:
        if snapshot and not snapshot.models:  # they were shared until now
            snapshot = replace(snapshot, parts=snapshot.parts | self._shared_models)
        shard = super().build(origin, snapshot)
        if snapshot and LEARNED_WHILE_SHARED in snapshot.parts:
            # They may have learned events that come after the shard's last snapshot.
            shard.add_part(LEARNED_WHILE_SHARED, ledger := Ledger(self._pipeline))
            shard.predictor.sift = partial(ledger.without_learned, shard.numbering)
        if snapshot:
            self._bring_back(shard, shard.models.keys() - snapshot.models.keys())
        self._catch_up(shard, snapshot)
        return shard

    def _bring_back(self, shard: Shard, names: set[str]) -> None:
        """In a rolling deploy, a shard may pass through a worker that lacks one of its models."""
        loaded = {n for n, model in self._pipeline.models.items() if isinstance(model, SavedModel)}
        found = {n: last_retired(self.worker.store, n, shard.number) for n in names - loaded}
        back = self.worker.definitions.matching({n: model for n, model in found.items() if model})
        for name, model in back.items():
            log.info("The model %r goes on from where it was retired", name)
            shard.replace_model(name, model)

    @cached_property
    def _shared_models(self) -> dict[str, StoredPart]:
        return last_shared_models(self.worker)

    def _catch_up(self, shard: Shard, snapshot: Snapshot | None) -> None:
        """Before a restored shard takes a record, in its thread: catch up on commands."""
        owner, models, events = owner_of(shard.number), shard.models, shard.scored_events
        versions = self._history.versions(owner)
        if not versions or (
            snapshot and (events, models.serial) > (versions[-1].events, versions[-1].serial)
        ):
            self._keep(shard, snapshot.time if snapshot else time.time(), events, models.dump())
        for command in self._commands.all():
            if command.id > models.command:
                if older := self._commands.older_models(command, owner, models.definitions):
                    self._keep(shard, command.time, events, models.dump(), replaced=True)
                _obey(shard, command, older)
                if older:
                    self._keep(shard, command.just_after, events, models.dump())
        self._paces[shard] = Pace(self._pipeline.history.seconds, models.serial, time.monotonic())

    async def control(self) -> None:
        commands = await asyncio.to_thread(self._commands.all) if self._assignment else []
        for owned in self._assignment:
            shard, models = owned.shard, owned.shard.models
            for command in [command for command in commands if command.id > models.command]:
                find = self._commands.older_models
                older = await asyncio.to_thread(
                    find, command, owner_of(shard.number), models.definitions
                )
                if older:
                    replaced = command.time, shard.scored_events, models.dump(), True
                    await asyncio.to_thread(self._keep, shard, *replaced)
                if self._assignment.get(shard.number) is not owned:
                    break
                with self._assignment.change(owned):
                    _obey(shard, command, older)
                # At once, or a replay would teach the older models what they have just been rid of.
                await self.worker.checkpoint([owned])
                if older:
                    restored = command.just_after, shard.scored_events, models.dump()
                    await asyncio.to_thread(self._keep, shard, *restored)
            pace = self._paces[shard]
            if pace.due(serial := models.serial):
                stored = time.time(), shard.scored_events, models.dump()
                await asyncio.to_thread(self._keep, shard, *stored)
                pace.kept(serial)

    def _keep(
        self, shard: Shard, at: float, events: int, models: Any, replaced: bool = False
    ) -> None:
        owner, owners = owner_of(shard.number), shard.shard_count
        self._history.keep(owner, owners, at, events, models, replaced)


def _obey(shard: Shard, command: Command, older: dict[str, Any]) -> None:
    command.apply(shard.models, older)
    shard.models_changed(replaced=bool(older))
    log_obeyed(owner_of(shard.number), command, older)
