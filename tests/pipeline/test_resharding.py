"""Changing the number of shards, with a real store and no broker."""

from collections import Counter

import pytest

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.events import PlainRecord
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.layout import any_snapshot, with_stored_layout
from streamboost.stream.state.recovery import PartitionLog, recover
from streamboost.stream.state.resharding import reshard
from streamboost.stream.state.store import Store, StoreError
from streamboost.stream.state.stored import latest_snapshots, report
from tests.stream.support import decoded, encode, events, label_of, pipeline, unlabelled

PARTITIONS, DELAY = {"events": 6, "labels": 2}, 150
ITEMS = [item | {"card": f"c{item['id'] % 12}"} for item in events(1200)]
SETTINGS = {
    "features": {"n": {"by": "card", "seconds": 1e6}},
    "labels": {"topic": "labels", "default": "fine", "max_wait_seconds": 200},
}
LAYOUTS = [{"shards": 1}, {"shards": 4}, {"learning": "partition"}, {"shards": 3}, {"shards": 1}]


def topics():
    """An event a second, and the frauds' labels some time later."""
    logs = {(topic, p): [] for topic, count in PARTITIONS.items() for p in range(count)}
    for i, item in enumerate(ITEMS):
        records = [("events", i, unlabelled(item))]
        records += [("labels", i + DELAY, label_of(item))] * (item["label"] == "fraud")
        for topic, second, value in records:
            log = logs[topic, i % PARTITIONS[topic]]
            log.append(PlainRecord(len(log), 1000 * (1 + second), encode(value)))
    return logs


LOGS = topics()
FACTS = {
    (topic, p): PartitionLog("id", PARTITIONS[topic], 0, len(log), None)
    for (topic, p), log in LOGS.items()
}


def started(folder, layout, in_order=True):
    labels = SETTINGS["labels"] | {"in_order": in_order}
    chosen = pipeline(state=str(folder), **SETTINGS | {"labels": labels}, **layout)
    store, definitions = Store(chosen), ModelDefinitions(chosen)
    stored = any_snapshot(store)
    if stored and stored.origin.shards != chosen.fixed_shards:
        reshard(chosen, definitions, store, stored.origin, FACTS)
    count = chosen.shard_count(PARTITIONS["events"])
    return [Shard(chosen, definitions, *recover(chosen, store, n, FACTS)) for n in range(count)]


def run(shard, until):
    """Take all records up to that second, and save. Returns the predictions and what was taught."""
    for source in shard.inputs.values():
        log = LOGS[source.topic, source.partition][source.position :]
        records = [record for record in log if record.timestamp <= 1000 * until]
        stop = source.position + len(records)
        source.extend(Decoder(shard.pipeline).decode(source.topic, records), stop, stop)
    taught, run_steps = [], shard.predictor.run

    def note(steps, *rest):
        places = shard.numbering.places(steps.offsets).tolist()
        taught.extend((p, y) for p, y in zip(places, steps.labels, strict=True) if y)
        return run_steps(steps, *rest)

    shard.predictor.run = note
    predictions = decoded(shard.advance().predictions)
    for _ in range(40 * (until > len(ITEMS))):
        shard.tick(10, 0)
    Store(shard.pipeline).save(shard.snapshot())
    return predictions, taught


@pytest.mark.parametrize("in_order", [True, False])
def test_every_event_is_predicted_and_learned_once_with_its_label_and_its_window(
    tmp_path, in_order
):
    predictions, taught = [], []
    for turn, layout in enumerate(LAYOUTS, 1):
        shards = started(tmp_path, layout, in_order)
        for shard in shards:  # each stops at another moment
            made, lessons = run(shard, 240 * turn - 17 * shard.number if turn < 5 else 2000)
            predictions += made
            taught += lessons
    assert sorted(record["id"] for record in predictions) == list(range(len(ITEMS)))
    places = {(r["partition"] << 46) + r["offset"]: ITEMS[r["id"]]["label"] for r in predictions}
    assert len(set(taught)) == len(taught)
    assert set(taught) >= {lesson for lesson in places.items() if lesson[1] == "fraud"}
    assert sorted(taught) == sorted(places.items()) or not in_order
    (shard,) = shards
    assert len(shard.windows["n"]) == len(ITEMS)
    scores = report(latest_snapshots(shard.pipeline))
    frauds = Counter(item["label"] for item in ITEMS)["fraud"]
    assert (scores["events"], scores["partitions"][0]["labels"]["matched"]) == (len(ITEMS), frauds)
    # The predictions that waited are scored as they were made, though shards number classes apart.
    right = sum(record["label"] == ITEMS[record["id"]]["label"] for record in predictions)
    assert shard.totals().counts["m"].correct == right
    assert (
        shard.totals().counts["m"].window_events == shard.board.totals().counts["m"].window_events
    )


def test_a_stored_pipeline_keeps_its_layout_unless_its_file_names_another(tmp_path):
    unset = pipeline(state=str(tmp_path))
    assert with_stored_layout(unset).fixed_shards == 1
    for layout, shards in ({"learning": "partition"}, None), ({"shards": 3}, 3):
        for shard in started(tmp_path, layout):
            run(shard, 100)
        assert with_stored_layout(unset).fixed_shards == shards
        assert with_stored_layout(pipeline(state=str(tmp_path), shards=2)).fixed_shards == 2


def test_a_change_that_is_cut_short_leaves_the_old_shards_in_force(tmp_path, monkeypatch):
    (shard,) = started(tmp_path, {"shards": 1})
    run(shard, 400)
    save = Store.save

    def fail_at_the_last(store, snapshot):
        if snapshot.partition == 0:
            raise StoreError("full")
        return save(store, snapshot)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Store, "save", fail_at_the_last)
        started(tmp_path, {"shards": 4})
    assert Store(shard.pipeline).shards() == [0]
    shards = started(tmp_path, {"shards": 2})
    assert Store(shard.pipeline).shards() == [0, 1]
    assert sum(new.join.waiting_events for new in shards) == shard.join.waiting_events > 100
