"""Shared models through rolling deploys, and through losses of state or of the examples topic."""

import json
import shutil

import pytest
from kafka import TopicPartition

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.stored import shared_report
from tests.stream.support import (
    MODEL,
    OTHER,
    events,
    pipeline_file,
    reference,
    refusal,
    wait_stored,
)
from tests.stream.test_shards import holding
from tests.stream.test_shared import exported, lessons, spread

pytestmark = pytest.mark.kafka


def wait_shared(worker, path, count):
    def stored():
        return (shared_report(Pipeline.from_file(path)) or {"events": 0})["events"] >= count

    worker.wait_until(stored, "the shared snapshot", 240, 0.25)


@pytest.mark.slow
def test_a_rolling_deploy_wipes_no_model_and_retires_the_one_that_leaves(
    kafka, tmp_path, start_worker
):
    topic = kafka.topic(3)

    def start(name, **models):
        path = pipeline_file(tmp_path, kafka, topic, shards=3, models=models)
        return start_worker(path.rename(tmp_path / name)).wait_ready()

    old = start("old.toml", m=MODEL, gone=OTHER)
    spread(kafka, topic, events(300), 3)
    old.wait_for("shared_examples", 300)
    new, path = start("new.toml", n=OTHER, m=MODEL), tmp_path / "new.toml"
    spread(kafka, topic, events(900, 300), 3)
    for worker in old, new:
        worker.wait_for("shared_examples", 900)
    new.kill()  # which leaves the old file's worker alone to write the newest snapshot
    spread(kafka, topic, events(1200, 900), 3)
    wait_shared(old, tmp_path / "old.toml", 1200)
    workers = [start_worker(path), start_worker(path)]
    holding([old, *workers], [1, 1, 1])
    assert [worker.stop() for worker in (old, *workers)] == [0, 0, 0]
    learned = lessons(kafka, topic)
    assert len(learned) == 1200
    assert exported(path, "m") == reference(MODEL, learned)
    assert exported(path, "n") == reference(OTHER, learned[300:])
    assert list(tmp_path.glob("state/*/retired/gone.*"))


@pytest.mark.slow
def test_no_loss_is_a_dead_end(kafka, tmp_path, start_worker):
    topic = kafka.topic(2)
    examples, settings = f"p-{topic}-examples", {"shards": 2, "session_seconds": 3}
    spread(kafka, topic, events(100), 2)
    worker = start_worker(path := pipeline_file(tmp_path, kafka, topic, session_seconds=3))
    wait_stored(worker, path, 100)
    assert worker.stop() == 0  # so that the examples topic begins with a seed

    # Unsaved examples, and then retention.
    worker = start_worker(pipeline_file(tmp_path, kafka, topic, **settings, snapshot_seconds=999))
    spread(kafka, topic, events(110, 100), 2)
    worker.wait_for("shared_examples", 10)
    worker.kill()
    ends = {TopicPartition(examples, 0): kafka.cluster.offset_range(examples)[1]}
    kafka.cluster.administer("delete records", lambda admin: admin.delete_records(ends))
    worker = start_worker(pipeline_file(tmp_path, kafka, topic, **settings))
    wait_shared(worker, path, 10)
    assert "Retention deleted offsets" in worker.log
    assert exported(path) == reference(
        MODEL, events(100)[::2] + events(100)[1::2] + lessons(kafka, topic)
    )

    # The topic is deleted under a worker, and then made again behind its back.
    kafka.delete(examples)
    spread(kafka, topic, events(200, 110), 2)
    wait_shared(worker, path, 100)
    assert worker.stop() == 0
    kafka.delete(examples)
    kafka.topic(name=examples)
    spread(kafka, topic, events(300, 200), 2)
    wait_shared(worker := start_worker(path), path, 200)
    assert worker.stop() == 0

    shutil.rmtree(tmp_path / "state")
    assert "if_state_lost" in refusal(start_worker(path))
    path = pipeline_file(tmp_path, kafka, topic, **settings, if_state_lost="start_over")
    wait_shared(worker := start_worker(path), path, 300)
    assert worker.wait_ready().scrape().sum("shared_examples") == 300


@pytest.mark.slow
def test_examples_of_a_class_that_finds_no_place_are_dead_letters(kafka, tmp_path, start_worker):
    topic = kafka.topic(3)
    for number in range(3):
        labels = ["fine", f"own{number}"] * 50
        items = events(100 * number + 100, 100 * number)
        kafka.send(topic, [x | {"label": y} for x, y in zip(items, labels, strict=True)], number)
    path = pipeline_file(
        tmp_path, kafka, topic, shards=3, models={"m": "Perceptron(max_classes=3)"}
    )
    worker = start_worker(path)
    worker.wait_for("shared_examples", 250)
    scrape = worker.wait_for("events_rejected_total", 48)
    assert worker.stop() == 0
    letters = [json.loads(m.value()) for m in kafka.read(f"p-{topic}-dead-letters")]
    assert len({(x["reason"], x["partition"]) for x in letters}) == 1
    assert scrape.sum("events_learned_total") + len(letters) == 300
