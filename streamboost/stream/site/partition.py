"""A site's partition: it predicts with the best model, and keeps events in place of learning."""

from dataclasses import replace

import msgspec
import numpy as np

from streamboost.core import container
from streamboost.gossip.messages import Progress
from streamboost.gossip.node import Walker
from streamboost.gossip.reservoir import Reservoir
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.models import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring.predictions import Floats
from streamboost.stream.runtime.partition import Partition, Steps
from streamboost.stream.state.snapshot import Origin, Snapshot

_KIND = "gossip site"
_VERSION = 1


class SitePartition(Partition):
    """Its snapshots also hold the reservoir, and the running score of its model."""

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        decoder: Decoder,
        origin: Origin,
        snapshot: Snapshot | None = None,
    ) -> None:
        super().__init__(pipeline, definitions, decoder, origin, snapshot)
        assert pipeline.gossip
        self.progress = Progress(0.0, 0)
        self.restored: tuple[Walker[bytes], float] | None = None  # its model, and when it was saved
        events: list[bytes] = []
        if snapshot and snapshot.extra:
            _, header, arrays = container.unpack(snapshot.extra, _KIND, _VERSION)
            events = arrays["reservoir"].tobytes().splitlines()
            if definitions.names[0] in snapshot.models:
                self.progress = msgspec.convert(header, Progress)
        if snapshot and (stored := snapshot.models.get(definitions.names[0])):
            walker = Walker(stored.data, self.progress.score, self.progress.examples)
            self.restored = walker, snapshot.time
        self.reservoir = Reservoir(pipeline.gossip.reservoir, events)

    def run(self, steps: Steps) -> Floats:
        for features, label, weight in zip(
            steps.features, steps.labels, steps.weights, strict=True
        ):
            if label is not None and weight:
                self.reservoir.add((features, label, weight))
        unweighted = np.zeros(len(steps.labels))  # the baselines learn, and the model does not
        return self.board.run(
            self.models, steps.features, steps.labels, unweighted, np.array(steps.ask)
        )

    def snapshot(self) -> Snapshot:
        arrays = {"reservoir": np.frombuffer(b"\n".join(self.reservoir.events), np.uint8)}
        extra = container.pack(_KIND, _VERSION, msgspec.to_builtins(self.progress), arrays)
        return replace(super().snapshot(), extra=extra)
