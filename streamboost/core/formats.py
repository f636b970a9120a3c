"""The format versions of one kind of model, and the migrations between them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamboost.core.errors import NewerFormatError
from streamboost.core.state import Arrays
from streamboost.core.values import Key


@dataclass(frozen=True)
class Learned:
    """All that tells a model from a new one with the same parameters.

    Released pickles hold these fields by name.
    """

    entropy: int
    room: int  # the engine's `size_factor`, under the name that files and pickles have
    keys: Sequence[Key]
    classes: Sequence[Hashable]
    arrays: Arrays


@dataclass(frozen=True)
class Revision:
    """What changed from one format version to the next.

    `added` has each new parameter, with the value under which the model behaves as before.
    `migrate` turns what the version before stored into what this one stores. Its arrays are
    read-only, and a learner's have the prefix that their booster gives them.
    """

    added: Mapping[str, Any] = field(default_factory=dict)
    migrate: Callable[[Learned], Learned] | None = None


class Format:
    """Version 1, and one more for each revision. Revisions are only ever appended."""

    def __init__(self, *revisions: Revision) -> None:
        self.revisions = revisions
        self.version = 1 + len(revisions)

    def upgrade(self, kind: str, version: int, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The stored parameters, and those added since `version`."""
        if version > self.version:
            raise NewerFormatError(
                f"the {kind} has format version {version}, and this release reads up to "
                f"{self.version}: upgrade streamboost"
            )
        added = (item for later in self.revisions[version - 1 :] for item in later.added.items())
        return {**dict(added), **parameters}

    def migrate(self, version: int, learned: Learned) -> Learned:
        """What `version` stored, as the present version would store it."""
        for revision in self.revisions[version - 1 :]:
            if revision.migrate:
                learned = revision.migrate(learned)
        return learned
