"""Shards and standby workers on Apache Kafka."""

import json

import pytest

from streamboost.boosters.catalog import loads
from streamboost.core.saved import dumps
from tests.stream.support import (
    MODEL,
    encode,
    events,
    features,
    label_of,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    stored_scores,
    unlabelled,
    wait_stored,
)
from tests.stream.test_shared import answers, exported, lessons, serving  # noqa: F401

pytestmark = pytest.mark.kafka

DELAY = 100  # events


def send(kafka, topic, labels, start, stop):
    """Events keyed by shop, and earlier ones' labels keyed by id, a millisecond apart."""
    producer = kafka.producer()
    for item in events(stop, start):
        i = item["id"]
        producer.produce(topic, encode(unlabelled(item)), f"{i % 50}", timestamp=1 + i)
    for item in events(stop - DELAY, max(0, start - DELAY)):
        i = item["id"]
        producer.produce(labels, encode(label_of(item)), f"id{i}", timestamp=1 + i + DELAY)
    assert producer.flush(120) == 0


def add_partitions(kafka, counts):
    kafka.cluster.administer("add partitions", lambda admin: admin.create_partitions(counts))


def holding(workers, shards):
    """The workers once they hold so many shards, those that stand by first."""

    def settled():
        held = [worker.scrape().sum("shards") for worker in workers]
        return sorted(held) == shards and all(w.get("/ready")[0] == 200 for w in workers)

    workers[-1].wait_until(settled, "the assignment", 240, 0.3)
    return sorted(workers, key=lambda worker: worker.scrape().sum("shards"))


def predicted(kafka, topic):
    return {json.loads(m.value())["id"] for m in kafka.read(f"p-{topic}-predictions")}


@pytest.mark.slow
def test_one_shard_reads_every_partition_and_a_standby_answers_and_takes_over(
    kafka,
    tmp_path,
    serving,  # noqa: F811
):
    topic, labels = kafka.topic(8), kafka.topic(3)
    send(kafka, topic, labels, 0, 2100)
    path = pipeline_file(tmp_path, kafka, topic, labels={"topic": labels}, session_seconds=3)
    standby, active = holding([serving(path), serving(path)], [0, 1])
    wait_stored(active, path, 2000)
    assert stored_models(path) == {0: reference(MODEL, events(2000))}
    assert kafka.cluster.describe(f"p-{topic}-examples") is None
    before = answers(active)
    assert answers(standby) == before
    assert standby.scrape().sum("http_forwarded_total") > 0

    active.kill()
    standby.wait_for("shards", 1)
    assert answers(standby) == before
    add_partitions(kafka, {topic: 11, labels: 5})
    send(kafka, topic, labels, 2100, 4100)
    scores = wait_stored(standby, path, 4000)
    assert (scores["events"], scores["partitions"][0]["labels"]["matched"]) == (4000, 4000)
    assert standby.scrape().sum("partitions") == 11
    assert predicted(kafka, topic) == set(range(4100))
    assert "Traceback" not in standby.log + active.log


@pytest.mark.slow
def test_changing_the_number_of_shards_loses_no_event_and_no_model(
    kafka,
    tmp_path,
    serving,  # noqa: F811
):
    topic, labels = kafka.topic(4), kafka.topic(3)

    def start(**layout):
        return serving(pipeline_file(tmp_path, kafka, topic, labels={"topic": labels}, **layout))

    send(kafka, topic, labels, 0, 600)
    old, path = start(), tmp_path / "pipeline.toml"
    wait_stored(old, path, 500)
    workers = [start(shards=3), start(shards=3)]
    workers[0].wait_until(lambda: "number of shards" in workers[0].log, "being kept out")
    send(kafka, topic, labels, 600, 1100)
    wait_stored(old, path, 1000)
    # Live partitions are taken as they come, so its order of learning is not known.
    before, model = answers(old), loads(stored_models(path)[0])
    assert old.stop() == 0

    workers = holding(workers, [1, 2])
    for worker in workers:
        worker.wait_until(lambda w=worker: answers(w) == before, "the lone shard's model", 30)
    send(kafka, topic, labels, 1100, 2100)
    assert wait_stored(workers[0], path, 2000)["events"] == 2000
    assert [worker.stop() for worker in workers] == [0, 0]
    learned = lessons(kafka, topic)
    assert sorted(x["a"] for x in learned) == sorted(x["a"] for x in events(2000, 1000))
    for item in learned:
        model.learn_one(features(item), item["label"])

    last = start(shards=1).wait_ready()
    assert exported(path) == dumps(model)
    send(kafka, topic, labels, 2100, 2600)
    assert wait_stored(last, path, 2500)["events"] == 2500
    assert [shard["labels"]["waiting"] for shard in stored_scores(path)["partitions"]] == [DELAY]
    assert predicted(kafka, topic) == set(range(2600))
    assert not [w.log for w in (old, *workers, last) if "Traceback" in w.log]


@pytest.mark.slow
def test_a_lone_shard_learns_nothing_again_that_killed_shards_had_shared(
    kafka, tmp_path, start_worker
):
    topic, labels = kafka.topic(4), kafka.topic(3)
    settings = {"labels": {"topic": labels}, "snapshot_seconds": 600}
    worker = start_worker(path := pipeline_file(tmp_path, kafka, topic, shards=2, **settings))
    send(kafka, topic, labels, 0, 600)
    worker.wait_for("shared_examples", 600 - DELAY)
    worker.kill()
    assert stored_scores(path)["events"] == 0
    send(kafka, topic, labels, 600, 900)
    worker = start_worker(pipeline_file(tmp_path, kafka, topic, shards=1, **settings))
    assert worker.wait_for("lifetime_events", 900 - DELAY).sum("events_learned_total") == 300


@pytest.mark.slow
def test_a_second_pipeline_cannot_take_the_name(kafka, tmp_path, start_worker):
    topic, other = kafka.topic(), kafka.topic()
    kafka.send(topic, events(10))
    first = start_worker(path := pipeline_file(tmp_path, kafka, topic))
    wait_stored(first, path, 10)
    (tmp_path / "other").mkdir()
    second = start_worker(pipeline_file(tmp_path / "other", kafka, other, name=f"p-{topic}"))
    second.wait_until(lambda: "have another topic" in second.log, "being kept out")
    assert first.stop() == 0
    assert f"has read the topic {topic!r}" in refusal(second)
