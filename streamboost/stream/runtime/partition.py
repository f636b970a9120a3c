"""A processor that stands for one partition of Kafka topics."""

import time

import msgspec

from streamboost.pipeline.definitions import ModelDefinitions, compile_all
from streamboost.pipeline.models import Models
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.snapshot import Origin, Position, Snapshot


class Partition(Processor):
    """It starts at `origin`, with the state of `snapshot` if there is one."""

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        origin: Origin,
        snapshot: Snapshot | None = None,
        shared: Models | None = None,
    ) -> None:
        offsets = {topic: origin.positions[topic].offset for topic in pipeline.inputs}
        parts = snapshot.parts if snapshot else None
        super().__init__(pipeline, definitions, offsets, parts, origin.partition, shared)
        self.topic_partitions = origin.topic_partitions
        compile_all(self.models)  # a snapshot may hold another kind than a new pipeline gets
        self._origin = origin

    def snapshot(self) -> Snapshot:
        positions = dict(self._origin.positions)
        for topic, offset in self.offsets.items():
            positions[topic] = Position(offset, positions[topic].topic_id)
        origin = msgspec.structs.replace(self._origin, positions=positions)
        return Snapshot(origin, time.time(), self.dump())
