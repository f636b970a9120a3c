"""A partition in a worker's hands, and how it stands with the store."""

from dataclasses import dataclass, field

from streamboost.stream.runtime.partition import Partition
from streamboost.stream.state.snapshot import Snapshot


@dataclass
class Held:
    partition: Partition
    saved: dict[str, int] = field(default_factory=dict)  # the offsets of its last snapshot
    model_bytes: dict[str, int] = field(default_factory=dict)
    unsaved_since: float | None = None  # on the monotonic clock
    broken: bool = False  # a batch failed half way, so it must never be saved

    @property
    def unsaved(self) -> bool:
        return not self.broken and self.partition.offsets != self.saved

    def note(self, snapshot: Snapshot, taken_at: float) -> None:
        """Record that a snapshot is in the store."""
        positions = snapshot.origin.positions
        self.saved = {topic: positions[topic].offset for topic in self.partition.inputs}
        self.model_bytes = {name: len(model.data) for name, model in snapshot.models.items()}
        self.unsaved_since = taken_at if self.unsaved else None
