"""The snapshot format: the parts of one shard's state, stamped with its offsets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from streamboost.core import container
from streamboost.core.errors import FormatError
from streamboost.pipeline.definitions import StoredModel
from streamboost.pipeline.models import stored_models
from streamboost.pipeline.parts import Segment, StoredPart
from streamboost.pipeline.resharding.scores import INHERITED_SCORES, inherited_scores
from streamboost.scoring import Scoreboard, Totals, restore_scoreboard

_KIND = "snapshot"
_VERSION = 2


class Position(msgspec.Struct, frozen=True):
    """The next offset in a topic, and the id that tells it from a later topic of that name."""

    offset: int
    topic_id: str
    # The offset and checksum of the last record read. A log that has lost it has lost its tail.
    witness: tuple[int, int] | None = None


class Origin(msgspec.Struct, frozen=True):
    """Which shard a state belongs to, and where in its topics it stands."""

    topic: str
    partition: int  # the shard's number, which is that of its first partition
    topic_partitions: int  # how many the topic had when this shard's state began
    # By `input_name`. A labels topic that is no longer read stays here, so progress never falls.
    positions: dict[str, Position]
    shards: int | None = None  # None if each partition has its own
    generation: int = 0  # how often that has been changed


class _PartHeader(msgspec.Struct):
    version: int
    header: dict[str, Any]
    segments: list[str]


class _SnapshotHeader(msgspec.Struct):
    origin: Origin
    time: float
    parts: dict[str, _PartHeader]


@dataclass(frozen=True)
class Snapshot:
    """Shares nothing with the running partition, so it can be written from another thread."""

    origin: Origin
    time: float
    parts: dict[str, StoredPart]

    @property
    def partition(self) -> int:
        return self.origin.partition

    @property
    def progress(self) -> int:
        """Grows with every record taken, which orders the snapshots of a shard."""
        return sum(position.offset for position in self.origin.positions.values())

    @property
    def models(self) -> dict[str, StoredModel]:
        """Empty for a shard whose models are shared."""
        return stored_models(self.parts["models"]) if "models" in self.parts else {}

    @property
    def is_bootstrapped(self) -> bool:
        """Whether it was made from files, and no worker has started from it yet."""
        return not self.origin.positions

    @property
    def model_bytes(self) -> dict[str, int]:
        return {name: len(model.data) for name, model in self.models.items()}

    @property
    def segments(self) -> dict[str, Segment]:
        """They are stored beside the snapshot's own bytes, which only name them."""
        return {s.name: s for part in self.parts.values() for s in part.segments}

    def scoreboard(self) -> Scoreboard[Any]:
        return restore_scoreboard(self.parts["scores"].header, self.parts["scores"].arrays)

    def totals(self) -> Totals:
        inherited = inherited_scores(self.parts.get(INHERITED_SCORES))
        return inherited.added_to(self.scoreboard().totals())

    def to_bytes(self) -> bytes:
        headers = {
            name: _PartHeader(part.version, part.header, [s.name for s in part.segments])
            for name, part in self.parts.items()
        }
        arrays = {
            f"{name}/{key}": array
            for name, part in self.parts.items()
            for key, array in part.arrays.items()
        }
        header = msgspec.to_builtins(_SnapshotHeader(self.origin, self.time, headers))
        return container.pack(_KIND, _VERSION, header, arrays)

    @classmethod
    def from_bytes(cls, data: bytes, read: Callable[[list[str]], Sequence[Segment]]) -> Self:
        """`read` gives the segments with the names that it is given."""
        version, fields, arrays = container.unpack(data, _KIND, _VERSION)
        try:
            if version == 1:
                origin = msgspec.convert(fields["origin"], Origin)
                return cls(origin, fields["time"], _parts_of_version_1(fields, arrays))
            header = msgspec.convert(fields, _SnapshotHeader)
        except (KeyError, msgspec.ValidationError) as error:
            raise FormatError(f"the snapshot is incomplete: {error}") from None
        parts = {
            name: StoredPart(
                part.version, part.header, _under(f"{name}/", arrays), read(part.segments)
            )
            for name, part in header.parts.items()
        }
        return cls(header.origin, header.time, parts)


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {name[len(prefix) :]: array for name, array in arrays.items() if name.startswith(prefix)}


def _parts_of_version_1(fields: dict[str, Any], arrays: dict[str, Any]) -> dict[str, StoredPart]:
    """It had fixed fields, each of which is version 1 of a part."""
    parts = {
        "models": StoredPart(1, {"models": fields["models"]}, _under("model.", arrays)),
        "scores": StoredPart(1, fields["scores"], _under("scores.", arrays)),
    }
    if arrays["waiting"].size:
        names = [tally["name"] for tally in fields["scores"]["tallies"]]
        waiting = {"json": arrays["waiting"], "predictions": arrays["waiting.predictions"]}
        header = {"names": names}
        parts["join"] = StoredPart(1, header, waiting)
    if arrays["extra"].size:
        site = container.unpack(arrays["extra"].tobytes(), "gossip site", 1)
        header = {**site.header, "model": fields["models"][0][0], "time": fields["time"]}
        parts["gossip"] = StoredPart(1, header, site.arrays)
    return parts
