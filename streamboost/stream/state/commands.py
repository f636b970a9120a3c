"""An operator's commands. They rest in the store, so they outlast crashes and need no worker."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from streamboost.core.errors import FormatError
from streamboost.pipeline.definitions import ModelDefinitions, compile_all
from streamboost.pipeline.models import Models, stored_models
from streamboost.stream.state.history import Version, unpack_models
from streamboost.stream.state.store import Store

Kind = Literal["pause", "resume", "rollback"]
_FILE = re.compile(r"(\d{13})\.json")
_COPIES_KEPT = 3


class Command(msgspec.Struct, frozen=True):
    id: int  # when it was given, in milliseconds; later ones are larger
    kind: Kind
    back_to: float | None = None  # the time of a roll-back's versions

    @property
    def time(self) -> float:
        return self.id / 1000

    @property
    def just_after(self) -> float:
        """A roll-back keeps what it replaces as of `time`, and what it leads to as of this."""
        return (self.id + 1) / 1000

    def apply(self, models: Models, older: Mapping[str, Any]) -> None:
        """`older` is what `Commands.older_models` has found."""
        models.replace(older)
        if older:
            models.rolled_back_at = self.time
            models.serial += 1
        if older and self.back_to is not None:
            models.suspect_from = self.back_to
            models.suspect_to = math.inf if models.paused else self.time
        if self.kind == "resume":
            models.suspect_to = min(models.suspect_to, self.time)
        if self.kind != "rollback":
            models.paused = self.kind == "pause"
        models.command = self.id


class Commands:
    """At `commands/<id>.json`. A roll-back has its own copies of the versions that it goes to."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[str, Command] = {}

    def all(self) -> list[Command]:
        """Oldest first."""
        names = sorted(filter(_FILE.fullmatch, self._store.names("commands")))
        for name in names:
            if name not in self._read:
                try:
                    data = self._store.read(f"commands/{name}")
                    self._read[name] = msgspec.json.decode(data, type=Command)
                except msgspec.DecodeError as error:
                    raise FormatError(f"{self._store.location}/commands/{name}: {error}") from None
        return [self._read[name] for name in names]

    def give(self, kind: Kind, versions: Mapping[str, Version] | None = None) -> Command:
        """A roll-back takes the version of each owner."""
        earlier = self.all()
        number = max([round(time.time() * 1000), *(c.id + 2 for c in earlier)])
        back_to = max((version.time for version in (versions or {}).values()), default=None)
        command = Command(number, kind, back_to)
        # All are read first: on a full disk, writing one deletes versions to make room.
        copies = {
            owner: self._store.read(version.file) for owner, version in (versions or {}).items()
        }
        for data in copies.values():
            unpack_models(data)  # no worker may meet a bad one
        for owner, data in copies.items():
            self._store.write(f"commands/{command.id}/{owner}.version", data)
        self._store.write(f"commands/{command.id}.json", msgspec.json.encode(command))
        rollbacks = [c for c in (*earlier, command) if c.kind == "rollback"]
        for old in rollbacks[:-_COPIES_KEPT] if kind == "rollback" else ():
            for name in self._store.names(f"commands/{old.id}"):
                self._store.remove(f"commands/{old.id}/{name}")
        return command

    def older_models(
        self, command: Command, owner: str, definitions: ModelDefinitions
    ) -> dict[str, Any]:
        """The models that a roll-back gives this owner. One that has joined since stays."""
        if command.kind == "rollback":
            with suppress(
                FileNotFoundError
            ):  # it had no version, or later roll-backs overrule this
                stored = unpack_models(self._store.read(f"commands/{command.id}/{owner}.version"))
                compile_all(older := definitions.matching(stored_models(stored)))
                return older
        return {}
