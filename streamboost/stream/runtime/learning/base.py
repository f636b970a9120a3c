"""What a worker asks of its way of learning."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from streamboost.pipeline.outcome import Outcome
from streamboost.stream.kafka.topics import replace_output
from streamboost.stream.runtime.assignment import OwnedShard
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.snapshot import Origin, Snapshot

if TYPE_CHECKING:
    from streamboost.stream.runtime.worker import Worker


class Learning:
    """By default each shard teaches its own models. The methods follow a worker's life."""

    def __init__(self, worker: "Worker") -> None:
        self.worker = worker

    def prepare(self) -> None:
        """All that is slow or can be refused, done before the worker joins its group."""

    def jobs(self) -> list[Awaitable[None]]:
        """They run until the worker stops. If one fails, the worker does."""
        return []

    def take_over(self) -> None:
        """The stored shards are about to be replaced by others. It runs in a thread of its own."""

    def build(self, origin: Origin, snapshot: Snapshot | None) -> Shard:
        """It runs in a thread of its own."""
        self.worker.definitions.note_ignored_files(snapshot.models if snapshot else {})
        return Shard(self.worker.pipeline, self.worker.definitions, origin, snapshot)

    @property
    def answering(self) -> bool:
        """Whether the shards' models are fit to be asked."""
        return True

    def advance(self, shards: list[OwnedShard]) -> None:
        """These have records whose turn may have come."""
        for owned in shards:
            self.worker.advance(owned)

    def review(self, outcome: Outcome) -> None:
        """See what a shard has done, before that is counted."""

    async def control(self) -> None:
        """Once a second: obey new commands, and keep the versions that are due."""

    def mend_output(self, topic: str) -> None:
        """Writing to this topic has failed. It runs in a thread of its own."""
        replace_output(self.worker.pipeline, self.worker.cluster, topic)

    async def finish(self) -> None:
        """The shards have been given up, and the jobs still run."""

    async def close(self) -> None:
        """The jobs have ended."""
