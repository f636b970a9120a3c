"""What an operator must confirm before a roll-back: that it loses more than they may think."""

import time
from collections.abc import Iterator, Mapping
from datetime import timedelta

from streamboost.boosters import catalog
from streamboost.core.batches import has_learned
from streamboost.pipeline.definitions import StoredModel
from streamboost.pipeline.models import stored_models
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.history import History, Version, serial_of, unpack_models
from streamboost.stream.state.store import Store
from streamboost.stream.state.stored import events_learned, model_snapshots

_MINUTE, _DAY = 60, 86_400


def surprises(pipeline: Pipeline, asked: float, versions: Mapping[str, Version]) -> Iterator[str]:
    """Of going to these versions, by owner, when the time `asked` was wanted."""
    history = History(store := Store(pipeline), pipeline.history)
    snapshots, now = model_snapshots(pipeline), time.time()
    asked = min(asked, now)
    # With room, versions are no further apart than they are old, and a day at most.
    usual_gap = min(now - asked, _DAY) + max(_MINUTE, 2 * pipeline.history.seconds)
    for owner, version in versions.items():
        current, events = snapshots[owner].models, events_learned(snapshots[owner])
        for name, model in stored_models(unpack_models(store.read(version.file))).items():
            emptied = name in current and _is_empty(model, version.events)
            if emptied and not _is_empty(current[name], events):
                yield f"{owner}: the model {name!r} had learned nothing in that version."
        later = [(v.events, v.serial) for v in history.versions(owner) if v.time > version.time]
        later.append((events, serial_of(snapshots[owner].parts["models"])))
        # If the next version has learned no more, the stream was silent in the gap.
        if asked - version.time > usual_gap and later[0] > (version.events, version.serial):
            gap = timedelta(seconds=round(asked - version.time))
            yield f"{owner}: that version is older than was asked, by {gap}."


def _is_empty(model: StoredModel, events: int) -> bool:
    """A model may start from a file, or join late, so `events` serves only for a pickle."""
    return not (events if model.pickled_as else has_learned(catalog.loads(model.data)))
