"""Writes a pipeline's state with every part: `python -m tests.formats.state_samples FOLDER`.

Run it once for each new version of a part, into a new folder `state-N`.
"""

import json
import sys
from pathlib import Path

from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.stream.runtime.learning import examples
from streamboost.stream.runtime.learning.replica import Replica
from streamboost.stream.state.commands import Commands
from streamboost.stream.state.history import SHARED, History
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.store import Store
from tests.stream import support

SETTINGS = {
    "name": "fraud",
    "window": 20,
    "events": {"ignore": ["b"]},
    "features": {"spent": {"by": "shop", "seconds": 60, "sum": "b"}},
    "labels": {"topic": "labels", "default": "fine", "max_wait_seconds": 4200, "in_order": True},
    "decision": {"positive": "fraud", "flag_rate": 0.3},
}
STORED, LATER = 4500, 200  # events, one a second; more than a segment of them wait


def restored(folder):
    worker = support.offline_worker(support.pipeline(**SETTINGS, state=str(folder)))
    snapshot = worker.store.latest(0)
    positions = dict.fromkeys(("events", "labels"), Position(0, "id"))
    origin = snapshot.origin if snapshot else Origin("events", 0, 1, positions)
    return worker, worker.build_shard(origin, snapshot)


def play(part, start, stop):
    """Send these events, and each fraud's label 100 seconds after it."""
    frauds = [x for x in support.events(stop - 100, max(0, start - 100)) if x["label"] == "fraud"]
    times = [1000 * (x["id"] + 100) for x in frauds]
    support.fetch(part, list(map(support.label_of, frauds)), "labels", times)
    items = list(map(support.unlabelled, support.events(stop, start)))
    return support.feed(part, items, times=[1000 * i for i in range(start, stop)])


def write(folder):
    worker, part = restored(folder)
    play(part, 0, STORED)
    worker.store.save(part.snapshot())
    history = History(worker.store, worker.pipeline.history)
    (version,) = history.versions("partition-0")
    Commands(worker.store).give("rollback", {SHARED: version})

    records = [examples.encode(examples.Start(["m"]))]
    shared = support.partition()
    shared.predictor.divert = lambda steps: records.extend(examples.encode_steps(steps, {}, 1, 0))
    for start in (0, 20):
        support.feed(shared, support.events(start + 20, start))
    (folder / "examples.jsonl").write_bytes(b"\n".join(records))
    replica = Replica(ModelDefinitions(support.pipeline()))
    replica.learn([examples.decode(records[1], replica.reader)])
    origin = Origin("fraud-examples", 0, 1, {"fraud-examples": Position(2, "id")})
    Store(worker.pipeline, SHARED).save(Snapshot(origin, 0, replica.dump_parts()))

    later = support.decoded(play(restored(folder)[1], STORED, STORED + LATER).predictions)
    expected = [[r["probabilities"]["fraud"], r["threshold"]] for r in later]
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
