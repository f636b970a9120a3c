"""Reads a pipeline's latest snapshots without a broker, for `inspect` and `export`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from streamboost.boosters import catalog
from streamboost.core.errors import FormatError, InputError
from streamboost.core.times import read_time
from streamboost.pipeline import join
from streamboost.pipeline.definitions import StoredModel
from streamboost.pipeline.models import stored_models
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import add_up
from streamboost.stream.state.history import (
    SHARED,
    History,
    Version,
    iso_time,
    nearest,
    owner_of,
    serial_of,
    unpack_models,
)
from streamboost.stream.state.layout import any_snapshot, with_stored_layout
from streamboost.stream.state.shared import SharedStore
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store


def latest_snapshots(pipeline: Pipeline) -> dict[int, Snapshot]:
    store = Store(pipeline)
    found = {number: store.latest(number, segments=False) for number in store.shards()}
    snapshots = {number: snapshot for number, snapshot in found.items() if snapshot}
    if not snapshots:
        raise InputError(f"there are no snapshots in {store.location} yet")
    return snapshots


def report(snapshots: Mapping[int, Snapshot]) -> dict[str, Any]:
    """The scores of all shards added up, and under "partitions" where each one stands."""
    added, partitions = [], []
    for number, snapshot in snapshots.items():
        totals, parts = snapshot.totals(), snapshot.parts
        added.append(totals)
        partitions.append(
            {
                "partition": number,
                "events": totals.events,
                "rejected": totals.rejected,
                "offsets": {topic: at.offset for topic, at in snapshot.origin.positions.items()},
                **_controls(snapshot),
                "labels": join.summary(parts["join"]) if "join" in parts else None,
                "odd_timestamps": parts["inputs"].header["odd_times"] if "inputs" in parts else 0,
            }
        )
    return {**add_up(added).scores(), "partitions": partitions}


def shared_report(pipeline: Pipeline) -> dict[str, Any] | None:
    """Where a shared pipeline's stored models stand."""
    snapshot = shared_snapshot(pipeline) if with_stored_layout(pipeline).shares_models else None
    if snapshot is None:
        return None
    return {"events": events_learned(snapshot), "offset": snapshot.progress, **_controls(snapshot)}


def _controls(snapshot: Snapshot) -> dict[str, Any]:
    header = snapshot.parts["models"].header if "models" in snapshot.parts else {}
    return {
        "time": datetime.fromtimestamp(snapshot.time, UTC).isoformat(timespec="seconds"),
        "paused": header.get("paused", False),
    }


def shared_snapshot(pipeline: Pipeline) -> Snapshot | None:
    return SharedStore(pipeline, pipeline.models).best()


def any_stored_models(pipeline: Pipeline) -> dict[str, StoredModel]:
    with suppress(FormatError):  # restoring will complain of it
        snapshot = any_snapshot(Store(pipeline))
        if snapshot and not snapshot.models:
            snapshot = shared_snapshot(pipeline)
        return snapshot.models if snapshot else {}
    return {}


def model_snapshots(pipeline: Pipeline) -> dict[str, Snapshot]:
    """The latest snapshots that hold the pipeline's models, by their owner."""
    if pipeline.gossip:
        raise InputError("a gossip site's model belongs to its network, so it takes no commands")
    return _model_snapshots(pipeline)


def _model_snapshots(pipeline: Pipeline) -> dict[str, Snapshot]:
    found = {owner_of(n): s for n, s in latest_snapshots(pipeline).items() if s.models}
    if (pipeline.shares_models or not found) and (shared := shared_snapshot(pipeline)):
        return {SHARED: shared}
    if not found:
        raise InputError(f"there are no models in {Store(pipeline).location} yet")
    return found


def versions_at(pipeline: Pipeline, moment: str) -> dict[str, Version]:
    """Each owner's newest version at or before an ISO 8601 time, if it has one that old."""
    if math.isnan(time := read_time(moment)):
        raise InputError(f"{moment!r:.80} is no ISO 8601 time, such as 2026-10-01T09:30:00Z")
    history, owners = History(Store(pipeline), pipeline.history), model_snapshots(pipeline)
    found = {owner: history.at(owner, time) for owner in owners}
    if lacking := [owner for owner, version in found.items() if version is None]:
        oldest = [versions[0].time for owner in lacking if (versions := history.versions(owner))]
        since = (
            f"the earliest time that serves is {iso_time(max(oldest))}"
            if oldest
            else "none is kept"
        )
        raise InputError(f"{', '.join(lacking)}: no version is as old as {iso_time(time)}; {since}")
    return {owner: version for owner, version in found.items() if version}


def stored_model(
    pipeline: Pipeline,
    name: str | None = None,
    partition: int | None = None,
    at: str | None = None,
    serial: int | None = None,
) -> tuple[Any, str]:
    """A model and a description of where it is from.

    By default it is the first model as it is now, from the shard that has scored the most events.
    It may be asked for as of a time, or by the `version` of a prediction record.
    """
    snapshots = _model_snapshots(pipeline)
    events = {owner: events_learned(snapshot) for owner, snapshot in snapshots.items()}
    owner = max(events, key=events.__getitem__)
    if partition is not None and owner != SHARED:
        shards = with_stored_layout(pipeline).fixed_shards
        owner = owner_of(partition % shards if shards else partition)
    if owner not in snapshots:
        numbers = [snapshot.partition for snapshot in snapshots.values()]
        raise InputError(f"partition {partition} has no snapshot; these have: {numbers}")
    part, store = snapshots[owner].parts["models"], Store(pipeline)
    version = Version(snapshots[owner].time, events[owner], False, 0, "", serial_of(part))
    if at is not None:
        version = versions_at(pipeline, at)[owner]
    elif serial is not None:
        if partition is None and len(snapshots) > 1:
            raise InputError("each partition has its own models, so give the record's --partition")
        kept = History(store, pipeline.history).versions(owner)
        version = nearest([*kept, version], serial)
    models = stored_models(unpack_models(store.read(version.file)) if version.file else part)
    name = name or next(iter(models))
    if name not in models:
        raise InputError(f"the snapshot has no model {name!r}, only {', '.join(models)}")
    if models[name].pickled_as:
        raise InputError(f"the model {name!r} is a pickle, which the command line never opens")
    whose = "all partitions" if owner == SHARED else owner.replace("-", " ")
    when = f"version {version.serial} of {iso_time(version.time)}"
    source = f"{name} of {whose}, after {version.events:,} labelled events ({when})"
    return catalog.loads(models[name].data), source


def events_learned(snapshot: Snapshot) -> int:
    ledger = snapshot.parts.get("ledger")
    return int(ledger.header["examples"]) if ledger else snapshot.totals().events
