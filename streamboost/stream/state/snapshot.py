"""The snapshot format: all of one partition's state, stamped with its offsets."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.core import container
from streamboost.core.errors import FormatError
from streamboost.pipeline.models import StoredModel
from streamboost.scoring import Scoreboard
from streamboost.scoring.predictions import Floats

_KIND = "snapshot"
_VERSION = 1
_SCORES = "scores."


class Position(msgspec.Struct, frozen=True):
    """The next offset in a topic, and the id that tells it from a later topic of that name."""

    offset: int
    topic_id: str
    # The offset and checksum of the last record read. A log that has lost it has lost its tail.
    witness: tuple[int, int] | None = None


class Origin(msgspec.Struct, frozen=True):
    """Which partition a state belongs to, and where in its topics it stands."""

    topic: str
    partition: int
    topic_partitions: int  # how many the topic had when this partition's state began
    # By topic. A labels topic that is no longer read stays here, so that progress never falls.
    positions: dict[str, Position]


class _Header(msgspec.Struct):
    origin: Origin
    time: float
    models: list[tuple[str, str | None]]
    scores: dict[str, Any]


@dataclass(frozen=True)
class Snapshot:
    """Shares nothing with the running partition, so it can be written from another thread."""

    origin: Origin
    time: float
    models: dict[str, StoredModel]
    scores: tuple[dict[str, Any], dict[str, NDArray[Any]]]
    waiting: bytes = b""
    waiting_predictions: Floats = field(default_factory=lambda: np.empty((0, 0, 0)))
    extra: bytes = b""  # for a subclass of `Partition`

    @property
    def partition(self) -> int:
        return self.origin.partition

    @property
    def progress(self) -> int:
        """Grows with every record taken, which orders the snapshots of a partition."""
        return sum(position.offset for position in self.origin.positions.values())

    def scoreboard(self) -> Scoreboard:
        return Scoreboard.restore(*self.scores)

    def to_bytes(self) -> bytes:
        models = [(name, model.pickled_as) for name, model in self.models.items()]
        header = _Header(self.origin, self.time, models, self.scores[0])
        blobs = {f"model.{name}": model.data for name, model in self.models.items()}
        blobs |= {"waiting": self.waiting, "extra": self.extra}
        arrays: dict[str, NDArray[Any]] = {
            **{name: np.frombuffer(data, np.uint8) for name, data in blobs.items()},
            **{_SCORES + name: array for name, array in self.scores[1].items()},
            "waiting.predictions": self.waiting_predictions,
        }
        return container.pack(_KIND, _VERSION, msgspec.to_builtins(header), arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        _, fields, arrays = container.unpack(data, _KIND, _VERSION)
        try:
            header = msgspec.convert(fields, _Header)
            models = {
                name: StoredModel(arrays[f"model.{name}"].tobytes(), pickled_as)
                for name, pickled_as in header.models
            }
            scores = {
                n.removeprefix(_SCORES): a for n, a in arrays.items() if n.startswith(_SCORES)
            }
            return cls(
                header.origin,
                header.time,
                models,
                (header.scores, scores),
                arrays["waiting"].tobytes(),
                arrays["waiting.predictions"],
                arrays["extra"].tobytes(),
            )
        except (KeyError, msgspec.ValidationError) as error:
            raise FormatError(f"the snapshot is incomplete: {error}") from None
