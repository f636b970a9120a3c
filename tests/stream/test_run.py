"""`streamboost run` on Apache Kafka."""

import csv
import json
import shutil
import signal
import socket

import pytest
from kafka import KafkaAdminClient, TopicPartition
from river import datasets, evaluate, metrics

from streamboost import load
from streamboost.boosters.catalog import parse_model
from streamboost.core.saved import dumps
from tests.servers.worker import write_pipeline
from tests.stream.support import (
    MODEL,
    OTHER,
    cli,
    encode,
    events,
    label_of,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    stored_scores,
    unlabelled,
    wait_stored,
)

pytestmark = pytest.mark.kafka


@pytest.mark.slow
def test_scraped_accuracy_equals_evaluate_inspect_and_river(kafka, tmp_path, start_worker):
    rows, data, topic = list(datasets.Phishing()), tmp_path / "data.csv", kafka.topic()
    with data.open("w", newline="") as file:
        table = [[*x.values(), int(y)] for x, y in rows]
        csv.writer(file).writerows([[*rows[0][0], "label"], *table])
    assert cli("produce", data, "--broker", kafka.address, "--topic", topic).returncode == 0
    path = pipeline_file(tmp_path, kafka, topic, snapshot_seconds=3600)
    worker = start_worker(path)
    scrape = worker.wait_for("events_learned_total", len(rows))

    offline = json.loads(cli("evaluate", data, "--model", MODEL, "--json").stdout)
    river = evaluate.progressive_val_score(rows, parse_model(MODEL), metrics.Accuracy())
    correct = scrape.sum("lifetime_correct", model="m")
    assert correct == scrape.sum("correct_total", model="m") == round(river.get() * (len(rows) - 1))
    assert scrape.sum("accuracy", model="m") == offline["models"][MODEL]["accuracy"]
    for name, scores in offline["baselines"].items():
        assert scrape.sum("accuracy", model=name, kind="baseline") == scores["accuracy"]
    assert scrape.sum("lag") == 0
    assert scrape.sum("snapshot_age_seconds") > 0
    assert scrape.sum("prediction_latency_seconds_count") == len(rows)
    assert [worker.get(route)[0] for route in ("/health", "/ready", "/")] == [200, 200, 404]
    clash = cli("run", path, "--metrics", worker.address)
    assert (clash.returncode, "--metrics" in clash.stderr) == (1, True)

    assert worker.stop(signal.SIGINT) == 0
    assert "Traceback" not in worker.log
    stored = json.loads(cli("inspect", path, "--json").stdout)
    assert (stored["events"], stored["models"]["m"]) == (len(rows), offline["models"][MODEL])
    sent = kafka.read(topic)
    answers = kafka.read(f"p-{topic}-predictions")
    assert [(m.key(), json.loads(m.value())["id"]) for m in answers] == [
        (m.key(), json.loads(m.value())["id"]) for m in sent
    ]


@pytest.mark.slow
def test_sigkill_half_way_then_a_challenger_then_export(kafka, tmp_path, start_worker):
    topic, items = kafka.topic(), events(3000)
    kafka.send(topic, items[:1000])
    path = pipeline_file(tmp_path, kafka, topic, models={"m": MODEL, "old": OTHER})
    worker = start_worker(path)
    wait_stored(worker, path, 1000)
    assert worker.stop() == 0

    path = pipeline_file(tmp_path, kafka, topic, snapshot_seconds=3600, session_seconds=3)
    kafka.send(topic, items[1000:2000])
    worker = start_worker(path)
    assert worker.wait_for("lifetime_events", 2000).sum("events_learned_total") == 1000
    worker.kill()
    assert stored_scores(path)["events"] == 1000
    (retired,) = tmp_path.glob("state/*/retired/old.*")
    assert retired.read_bytes() == reference(OTHER, items[:1000])

    kafka.send(topic, items[2000:])
    path = pipeline_file(tmp_path, kafka, topic, models={"m": MODEL, "n": OTHER})
    assert wait_stored(start_worker(path), path, 3000)["events"] == 3000
    assert cli("export", path, tmp_path / "m.model").returncode == 0
    assert dumps(load(tmp_path / "m.model")) == reference(MODEL, items)
    assert stored_models(path, "n") == {0: reference(OTHER, items[1000:])}
    answered = {json.loads(m.value())["id"] for m in kafka.read(f"p-{topic}-predictions")}
    assert answered == set(range(3000))


def test_compression_transactions_and_bad_records(kafka, tmp_path, start_worker):
    topic, items = kafka.topic(), events(1000)
    for i, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        chunk = items[200 * i : 200 * (i + 1)]
        kafka.send(topic, chunk, **{"compression.type": codec, "linger.ms": 200})
    kafka.send(topic, [b"{", None, b"\xff", [1], {"a": "x" * 900_000}])
    path = pipeline_file(tmp_path, kafka, topic, predictions=False, dead_letters=f"{topic}-bad")
    worker = start_worker(path)
    worker.wait_for("events_rejected_total", 5)

    producer = kafka.producer(**{"transactional.id": topic})
    producer.init_transactions()
    for chunk, finish in (
        (events(5100, 5000), producer.abort_transaction),
        (items[800:], producer.commit_transaction),
        (events(5200, 5100), producer.abort_transaction),
    ):
        producer.begin_transaction()
        for item in chunk:
            producer.produce(topic, encode(item))
        producer.flush()
        finish()
    scrape = worker.wait_for("offset", 1000 + 5 + 200 + 3)
    assert (scrape.sum("lag"), scrape.sum("offsets_skipped_total")) == (0, 0)
    assert worker.stop() == 0
    assert stored_models(path) == {0: reference(MODEL, items)}
    reasons = [json.loads(m.value())["reason"] for m in kafka.read(f"{topic}-bad")]
    assert reasons == ["undecodable", "tombstone", "undecodable", "not_an_object", "oversized"]
    assert kafka.cluster.describe(f"p-{topic}-predictions") is None


@pytest.mark.slow
def test_late_labels_on_a_backlog_ten_times_the_bound(kafka, tmp_path, start_worker):
    topic, labels, items = kafka.topic(2), kafka.topic(3), events(20_000)
    producer = kafka.producer()
    for i, item in enumerate(items):
        producer.produce(topic, encode(unlabelled(item)), partition=i % 2, timestamp=1 + i)
        producer.produce(labels, encode(label_of(item)), partition=i % 3, timestamp=1500 + i)
    producer.flush()
    path = pipeline_file(tmp_path, kafka, topic, labels={"topic": labels, "max_waiting": 2000})
    worker = start_worker(path)
    wait_stored(worker, path, len(items))
    assert stored_models(path) == {0: reference(MODEL, items)}

    kafka.send(labels, [label_of(items[-2]), {"id": "nobody", "label": "fine"}])
    kafka.send(topic, [{"id": "new", "a": 1}])
    worker.wait_for("waiting_events", 1)
    scrape = worker.wait_for("waiting_labels", 1)
    assert scrape.sum("labels_total", outcome="matched") == len(items)
    assert scrape.sum("labels_total", outcome="duplicate") == 1
    assert scrape.sum("events_expired_total") == 0


@pytest.mark.slow
def test_a_failing_store_raises_an_alarm_and_loses_nothing(kafka, tmp_path, start_worker):
    topic, items = kafka.topic(), events(600)
    kafka.send(topic, items[:100])
    path = pipeline_file(tmp_path, kafka, topic, start="latest")
    worker = start_worker(path).wait_ready()
    folder = tmp_path / "state" / f"p-{topic}"
    folder.rename(tmp_path / "away")
    folder.touch()
    kafka.send(topic, items[100:])
    scrape = worker.wait_for("snapshot_failures_total", 2)
    assert scrape.sum("snapshot_age_seconds") > 0
    assert worker.get("/ready") == (503, "cannot write snapshots\n")
    assert worker.get("/health")[0] == 200
    folder.unlink()
    wait_stored(worker.wait_ready(), path, 500)
    assert stored_models(path) == {0: reference(MODEL, items[100:])}
    assert worker.log.count("Unable to write snapshots") >= 1

    assert worker.stop() == 0
    shutil.rmtree(folder)
    assert "if_state_lost" in refusal(start_worker(path))


@pytest.mark.slow
def test_retention_is_counted_and_a_replaced_topic_is_refused(kafka, tmp_path, start_worker):
    topic, items = kafka.topic(), events(300)
    kafka.send(topic, items[:100])
    path = pipeline_file(tmp_path, kafka, topic)
    worker = start_worker(path)
    wait_stored(worker, path, 100)
    assert worker.stop() == 0
    kafka.send(topic, items[100:])
    with KafkaAdminClient(**kafka.cluster.client_arguments()) as admin:
        admin.delete_records({TopicPartition(topic, 0): 150})
        worker = start_worker(path)
        wait_stored(worker, path, 250)
        assert worker.scrape().sum("offsets_skipped_total") == 50
        admin.delete_topics([topic])
    worker.wait_until(lambda: kafka.cluster.describe(topic) is None, "the deletion")
    kafka.topic(name=topic)
    assert "deleted and made again" in refusal(worker)
    kafka.send(topic, events(400))
    assert "its id has changed" in refusal(start_worker(path))
    assert stored_models(path) == {0: reference(MODEL, items[:100] + items[150:])}


def test_a_broker_that_is_down_is_named(tmp_path, start_worker):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        broker = f"127.0.0.1:{reserved.getsockname()[1]}"
        path = write_pipeline(tmp_path / "p.toml", name="p", topic="t", broker=broker)
        assert f"cannot connect to the broker at {broker}" in refusal(start_worker(path))
