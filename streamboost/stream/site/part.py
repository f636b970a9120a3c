"""What gossip adds to a partition's state: events to teach, and its model's running score."""

import time

import msgspec

from streamboost.gossip.messages import Progress
from streamboost.gossip.reservoir import Reservoir
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.steps import Steps


class GossipPart:
    """`model` names the model that predicts, and that `progress` belongs to."""

    version = 1

    def __init__(self, model: str, capacity: int) -> None:
        self.reservoir = Reservoir(capacity)
        self.progress = Progress(0.0, 0)
        self.saved_at: float | None = None  # of a restored model that the peer has not taken up
        self._model, self._capacity = model, capacity

    def keep(self, steps: Steps) -> None:
        """In place of learning."""
        columns = steps.rows.events, steps.labels, steps.weights.tolist()
        for event, label, weight in zip(*columns, strict=True):
            if event is not None and label is not None and weight:
                self.reservoir.add((dict(event), label, weight))

    def dump(self) -> StoredPart:
        header = {**msgspec.to_builtins(self.progress), "model": self._model, "time": time.time()}
        events = as_array(b"\n".join(self.reservoir.events))
        return StoredPart(self.version, header, {"reservoir": events})

    def restore(self, stored: StoredPart) -> None:
        events = stored.arrays["reservoir"].tobytes().splitlines()
        self.reservoir = Reservoir(self._capacity, events)
        if stored.header["model"] == self._model:
            self.progress = msgspec.convert(stored.header, Progress)
            self.saved_at = stored.header["time"]
