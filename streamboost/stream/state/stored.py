"""Reads a pipeline's latest snapshots without a broker, for `inspect` and `export`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from streamboost.boosters import catalog
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.pipeline import join
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Totals
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store


def latest_snapshots(pipeline: Pipeline) -> dict[int, Snapshot]:
    store = Store(pipeline)
    found = {number: store.latest(number, segments=False) for number in store.partitions()}
    snapshots = {number: snapshot for number, snapshot in found.items() if snapshot}
    if not snapshots:
        raise InputError(f"there are no snapshots in {store.location} yet")
    return snapshots


def report(snapshots: Mapping[int, Snapshot]) -> dict[str, Any]:
    """The scores of all partitions added up, and under "partitions" where each one stands."""
    total, partitions = Totals(), []
    for number, snapshot in snapshots.items():
        totals, parts = snapshot.scoreboard().totals(), snapshot.parts
        total += totals
        partitions.append(
            {
                "partition": number,
                "events": totals.events,
                "rejected": totals.rejected,
                "offsets": {topic: at.offset for topic, at in snapshot.origin.positions.items()},
                "time": datetime.fromtimestamp(snapshot.time, UTC).isoformat(timespec="seconds"),
                "labels": join.summary(parts["join"]) if "join" in parts else None,
                "odd_timestamps": parts["inputs"].header["odd_times"] if "inputs" in parts else 0,
            }
        )
    return {**total.scores(), "partitions": partitions}


def stored_model(
    pipeline: Pipeline, name: str | None = None, partition: int | None = None
) -> tuple[Classifier, str]:
    """A model and a description of where it is from.

    By default it is the first model, from the partition that has learned the most events.
    """
    snapshots = latest_snapshots(pipeline)
    events = {number: snapshot.scoreboard().events for number, snapshot in snapshots.items()}
    if partition is None:
        partition = max(events, key=events.__getitem__)
    elif partition not in snapshots:
        raise InputError(f"partition {partition} has no snapshot; these have: {list(snapshots)}")
    models = snapshots[partition].models
    name = name or next(iter(models))
    if name not in models:
        raise InputError(f"the snapshot has no model {name!r}, only {', '.join(models)}")
    if models[name].pickled_as:
        raise InputError(f"the model {name!r} is a pickle, which the command line never opens")
    source = f"{name} of partition {partition}, which has learned {events[partition]:,} events"
    return catalog.loads(models[name].data), source
