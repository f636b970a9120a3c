"""The shards that the group has given a worker, and the lock that guards them."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from faust.types import TP

from streamboost.stream.kafka.witness import Witness
from streamboost.stream.runtime.shard import Shard


class Stall(NamedTuple):
    """Why a partition's next record cannot be decoded for now, and when to try again."""

    cause: str
    retry_at: float  # on the monotonic clock


@dataclass(eq=False)
class OwnedShard:
    """A shard in a worker's hands, and how it stands with the store."""

    shard: Shard
    saved_revision: int
    model_bytes: dict[str, int] = field(default_factory=dict)  # in its last snapshot
    witnesses: dict[TP, Witness] = field(default_factory=dict)  # of the last records fetched
    unsaved_since: float | None = None  # on the monotonic clock
    unsaved_records: int = 0
    snapshot_cost: float = 0.0  # of its last one: the seconds that pay for it
    stalls: dict[TP, Stall] = field(default_factory=dict)
    broken: bool = False  # a change failed half way, so it must never be saved

    @property
    def unsaved(self) -> bool:
        return not self.broken and self.shard.revision != self.saved_revision


class Assignment:
    """A shard belongs to the worker that the group gives the events' partition of its number.

    Only the event loop changes shards, so it alone may read them without `visit`.
    """

    def __init__(self) -> None:
        self.numbers: frozenset[int] | None = None  # None while the group rebalances
        self.changed = asyncio.Event()
        self._owned: dict[int, OwnedShard] = {}
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[OwnedShard]:
        return iter(list(self._owned.values()))

    def __len__(self) -> int:
        return len(self._owned)

    def get(self, number: int) -> OwnedShard | None:
        return self._owned.get(number)

    @property
    def missing(self) -> list[int]:
        """The shards that are assigned and not restored yet."""
        return sorted(number for number in self.numbers or () if number not in self._owned)

    def assign(self, numbers: Iterable[int]) -> None:
        self.numbers = frozenset(numbers)
        self.changed.set()

    def add(self, owned: OwnedShard) -> None:
        with self._lock:
            self._owned[owned.shard.number] = owned

    def revoke(self) -> list[OwnedShard]:
        """Give up every shard. Nothing changes them afterwards."""
        self.numbers = None
        with self._lock:
            revoked, self._owned = list(self._owned.values()), {}
        return revoked

    @contextmanager
    def visit(self) -> Iterator[Mapping[int, OwnedShard]]:
        """Lend the shards by number, all between two batches. Any thread may read them so."""
        with self._lock:
            yield self._owned

    @contextmanager
    def change(self, owned: OwnedShard) -> Iterator[Shard]:
        """Lend a shard to be changed. If that fails, it is dropped and never saved."""
        with self._lock:
            try:
                yield owned.shard
            except BaseException:
                owned.broken = True
                del self._owned[owned.shard.number]
                raise
            if owned.unsaved_since is None and owned.unsaved:
                owned.unsaved_since = time.monotonic()
