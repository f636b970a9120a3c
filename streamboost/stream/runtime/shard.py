"""A processor that stands for some partitions of Kafka topics."""

import time

import msgspec
from faust.types import TP

from streamboost.pipeline.definitions import ModelDefinitions, compile_all
from streamboost.pipeline.inputs import input_name
from streamboost.pipeline.models import Models
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.resharding.scores import INHERITED_SCORES, InheritedScores
from streamboost.pipeline.resharding.shards import COPIED_WINDOWS, CopiedWindows
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Totals
from streamboost.stream.kafka.witness import witness_of
from streamboost.stream.state.snapshot import Origin, Position, Snapshot


class Shard(Processor):
    """It starts at `origin`, with the state of `snapshot` if there is one."""

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        origin: Origin,
        snapshot: Snapshot | None = None,
        shared: Models | None = None,
    ) -> None:
        offsets = {name: position.offset for name, position in origin.positions.items()}
        parts = snapshot.parts if snapshot else {}
        super().__init__(pipeline, definitions, offsets, parts, origin.partition, shared)
        self.topic_partitions = origin.topic_partitions
        self._inherited = InheritedScores()
        if INHERITED_SCORES in parts:
            self.add_part(INHERITED_SCORES, self._inherited)
        if COPIED_WINDOWS in parts:
            self.add_part(COPIED_WINDOWS, CopiedWindows())
        compile_all(self.models)  # a snapshot may hold another kind than a new pipeline gets
        self._origin, self._positions = origin, dict(origin.positions)

    def totals(self) -> Totals:
        return self._inherited.added_to(self.board.totals())

    @property
    def scored_events(self) -> int:
        return int(self.board.events) + self._inherited.events

    def topic_id(self, topic: str) -> str:
        source = next(source for source in self.inputs.values() if source.topic == topic)
        return self._positions[input_name(topic, source.partition, self.number)].topic_id

    def add_partition(self, topic: str, partition: int) -> None:
        """One that is new to its topic, and so is read from its start."""
        name = input_name(topic, partition, self.number)
        self._positions[name] = Position(0, self.topic_id(topic))
        self.inputs.add({name: 0})

    def offsets_to_commit(self) -> dict[TP, int]:
        return {
            TP(source.topic, source.partition): source.offset
            for source in self.inputs.values()
            if self.looks_after(source.partition)
        }

    def snapshot(self) -> Snapshot:
        positions = dict(self._positions)
        for name, source in self.inputs.items():
            last, start = source.last_record, positions[name]
            witness = witness_of(last) if last else start.witness
            positions[name] = Position(source.offset, start.topic_id, witness)
        origin = msgspec.structs.replace(self._origin, positions=positions)
        return Snapshot(origin, time.time(), self.dump())
