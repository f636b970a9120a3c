"""The `[gossip]` table, which makes a pipeline one site of a gossip network."""

from typing import Annotated

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=1)]


class GossipSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a site exchanges models. docs/gossip.md describes each setting."""

    topic: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
    cycle_seconds: Annotated[float, msgspec.Meta(ge=0.01, le=3600)] = 0.25
    walkers: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 4
    examples_per_visit: _Count = 8
    reservoir: _Count = 10_000
    min_examples: Annotated[int, msgspec.Meta(ge=2)] = 100
    max_message_bytes: Annotated[int, msgspec.Meta(ge=1024, le=2**27)] = 900_000

    def __post_init__(self) -> None:
        if self.min_examples > self.reservoir:
            raise ValueError("min_examples is larger than the reservoir, so no model could leave")
        if self.examples_per_visit > self.min_examples:
            raise ValueError("examples_per_visit is larger than min_examples")
