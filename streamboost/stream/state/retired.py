"""Models that have left a pipeline are set aside, in case that is a slip."""

import logging
import re
from collections.abc import Container

from streamboost.pipeline.definitions import StoredModel
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store

log = logging.getLogger(__name__)


def retire(store: Store, snapshot: Snapshot, keep: Container[str] = (), owner: str = "") -> None:
    """Write out a snapshot's models, but for those in `keep`."""
    for name, model in snapshot.models.items():
        if name not in keep:
            kind = "pickle" if model.pickled_as else "model"
            file = f"retired/{name}.{owner or snapshot.partition}.{snapshot.progress}.{kind}"
            store.write(file, bytes(model.data))
            log.warning(
                "The model %r is no longer used, and is kept as %s/%s", name, store.location, file
            )


def last_retired(store: Store, name: str, shard: int) -> StoredModel | None:
    """As this shard last set it aside. A pickle is left where it is."""
    pattern = re.compile(rf"{re.escape(name)}\.{shard}\.(\d+)\.model")
    found = [(int(m[1]), m[0]) for m in map(pattern.fullmatch, store.names("retired")) if m]
    return StoredModel(store.read(f"retired/{max(found)[1]}")) if found else None
