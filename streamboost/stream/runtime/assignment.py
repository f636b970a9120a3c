"""The partitions that the group has given a worker, and the lock that guards them."""

import asyncio
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from streamboost.stream.kafka.witness import Witness
from streamboost.stream.runtime.partition import Partition


@dataclass(eq=False)
class OwnedPartition:
    """A partition in a worker's hands, and how it stands with the store."""

    partition: Partition
    saved_revision: int
    model_bytes: dict[str, int] = field(default_factory=dict)  # in its last snapshot
    witnesses: dict[str, Witness] = field(default_factory=dict)  # by topic
    topic_ids: dict[str, str] = field(default_factory=dict)
    unsaved_since: float | None = None  # on the monotonic clock
    unsaved_records: int = 0
    snapshot_cost: float = 0.0  # of its last one: the seconds that pay for it
    receiving: bool = False  # it has records on their way to it
    stalls: dict[str, str] = field(default_factory=dict)  # by topic: why it cannot decode for now
    retry_at: float = 0.0
    broken: bool = False  # a change failed half way, so it must never be saved

    @property
    def unsaved(self) -> bool:
        return not self.broken and self.partition.revision != self.saved_revision


class Assignment:
    """Only the event loop changes partitions, so it alone may read them without `visit`."""

    def __init__(self) -> None:
        self.numbers: frozenset[int] | None = None  # None while the group rebalances
        self.changed = asyncio.Event()
        self._owned: dict[int, OwnedPartition] = {}
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[OwnedPartition]:
        return iter(list(self._owned.values()))

    def __len__(self) -> int:
        return len(self._owned)

    def get(self, number: int) -> OwnedPartition | None:
        return self._owned.get(number)

    @property
    def missing(self) -> list[int]:
        """The partitions that are assigned and not restored yet."""
        return sorted(number for number in self.numbers or () if number not in self._owned)

    def assign(self, numbers: Iterable[int]) -> None:
        self.numbers = frozenset(numbers)
        self.changed.set()

    def add(self, owned: OwnedPartition) -> None:
        with self._lock:
            self._owned[owned.partition.number] = owned

    def revoke(self) -> list[OwnedPartition]:
        """Give up every partition. Nothing changes them afterwards."""
        self.numbers = None
        with self._lock:
            revoked, self._owned = list(self._owned.values()), {}
        return revoked

    @contextmanager
    def visit(self) -> Iterator[Mapping[int, OwnedPartition]]:
        """Lend the partitions by number, all between two batches. Any thread may read them so."""
        with self._lock:
            yield self._owned

    @contextmanager
    def change(self, owned: OwnedPartition) -> Iterator[Partition]:
        """Lend a partition to be changed. If that fails, it is dropped and never saved."""
        with self._lock:
            try:
                yield owned.partition
            except BaseException:
                owned.broken = True
                del self._owned[owned.partition.number]
                raise
            if owned.unsaved_since is None and owned.unsaved:
                owned.unsaved_since = time.monotonic()
