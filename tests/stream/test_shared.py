"""One model for all partitions, /predict and roll-back, on Apache Kafka."""

import datetime
import json
import socket
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamboost import load
from streamboost.core.saved import dumps
from tests.servers.process import HOST, free_port
from tests.stream.support import (
    MODEL,
    OTHER,
    cli,
    encode,
    events,
    pipeline_file,
    reference,
    streaming,
    unlabelled,
    wait_stored,
)
from tests.stream.test_faults import FAULTS, PARTITIONS, Group
from tests.stream.test_history import flipped
from tests.stream.test_replica import first_lessons

pytestmark = pytest.mark.kafka

PROBES = [unlabelled(item) for item in events(9020, 9000)]
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(worker, body, query="", token="s3cret", path="/predict"):
    """The status and the JSON of the answer."""
    headers = {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(f"http://{worker.serve}{path}{query}", encode(body), headers)
    try:
        with _OPENER.open(request, timeout=60) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def answers(worker):
    status, records = worker.wait_until(
        lambda: (found := ask(worker, PROBES))[0] != 503 and found, "an answer"
    )
    assert status == 200, records
    return [record["probabilities"] for record in records]


@pytest.fixture
def serving(start_worker):
    def start(path):
        address = f"{HOST}:{free_port()}"
        worker = start_worker(
            path, env={"STREAMBOOST_SERVE_TOKEN": "s3cret"}, options=("--serve", address)
        )
        worker.serve = address
        return worker

    return start


def sharing(workers, partitions):
    def shared():
        held = [worker.scrape().sum("partitions") for worker in workers]
        return (
            all(held)
            and sum(held) == partitions
            and all(w.get("/ready")[0] == 200 for w in workers)
        )

    workers[-1].wait_until(shared, "a shared assignment", 240, 0.3)
    return workers


def spread(kafka, topic, items, partitions):
    for number in range(partitions):
        kafka.send(topic, items[number::partitions], number)


def lessons(kafka, topic):
    values = (message.value() for message in kafka.read(f"p-{topic}-examples"))
    return first_lessons(value for value in values if json.loads(value)["kind"] == "rows")


def exported(path, name="m"):
    assert cli("export", path, path.with_name("out.model"), "--model", name).returncode == 0
    return dumps(load(path.with_name("out.model")))


@pytest.mark.slow
def test_a_pipeline_switches_to_sharing_rolls_back_pauses_and_switches_back(
    kafka, tmp_path, serving
):
    topic, alone = kafka.topic(2), events(300)
    kafka.send(topic, alone[:100], 0)
    kafka.send(topic, alone[100:], 1)
    path = pipeline_file(tmp_path, kafka, topic, learning="partition")
    wait_stored(worker := serving(path), path, 300)
    assert worker.stop() == 0

    path = pipeline_file(tmp_path, kafka, topic, learning="shared", history={"seconds": 0.5})
    workers = sharing([serving(path), serving(path)], 2)
    spread(kafka, topic, events(1000, 300), 2)
    for worker in workers:
        worker.wait_for("shared_examples", 700)
    good = answers(workers[0])
    assert answers(workers[1]) == good
    workers[0].wait_until(lambda: " 700 events" in cli("history", path).stdout, "a version")
    moment = datetime.datetime.now(datetime.UTC).isoformat()
    learned = alone[100:] + lessons(kafka, topic)

    spread(kafka, topic, flipped(events(3000, 1000)), 2)
    for worker in workers:
        worker.wait_for("shared_examples", 2700)
    assert answers(workers[0]) == answers(workers[1]) != good
    for command in ("pause",), ("rollback", "--to", moment):
        assert "Confirmed" in cli(command[0], path, *command[1:], "--wait", 120).stderr
    spread(kafka, topic, flipped(events(3200, 3000)), 2)
    for worker in workers:
        scrape = worker.wait_for("shared_examples", 2900)
        assert answers(worker) == good
        assert scrape.sum("paused") == 1
        assert scrape.sum("rollback_time_seconds") > 0
        assert "Traceback" not in worker.log
    assert max(worker.scrape().sum("shared_model_bytes") for worker in workers) > 0
    for worker in workers:
        worker.kill()
    assert exported(path) == reference(MODEL, learned)

    worker = serving(pipeline_file(tmp_path, kafka, topic, shards=1)).wait_ready()
    assert answers(worker) == good
    wait_stored(worker, path, 3200)
    assert {json.loads(m.value())["id"] for m in kafka.read(f"p-{topic}-predictions")} == set(
        range(3200)
    )


@pytest.mark.parametrize(
    "partitioner", ["murmur2_random", pytest.param("by hand", marks=pytest.mark.slow)]
)
def test_any_worker_answers_as_the_stream_then_does(kafka, tmp_path, serving, partitioner):
    topic = kafka.topic(4)
    window = {"spent": {"by": "card", "seconds": 3600, "sum": "b"}}
    path = pipeline_file(
        tmp_path, kafka, topic, features=window, events={"ignore": ["card"]}, learning="partition"
    )
    workers = sharing([serving(path), serving(path)], 4)
    by_hand = partitioner == "by hand"
    producer = kafka.producer(**{} if by_hand else {"partitioner": partitioner})

    def send(items):
        for item in items:
            place = {"partition": item["id"] % 12 // 3} if by_hand else {}
            producer.produce(topic, encode(item), item["card"], **place)
        producer.flush()

    items = [item | {"card": f"c{item['id'] % 12}"} for item in events(612)]
    send(items[:600])
    wait_stored(workers[0], path, 600)
    probes = [unlabelled(item) for item in items[600:]]
    found = [ask(worker, probes)[1] for worker in workers]
    assert found[0] == found[1] == [ask(workers[0], probe)[1] for probe in probes]
    assert all(worker.scrape().sum("http_forwarded_total") for worker in workers)
    assert {record["partition"] for record in found[0]} == {0, 1, 2, 3}
    assert ask(workers[0], probes[0] | {"card": "new"})[0] == 200
    send(probes)
    workers[0].wait_until(lambda: len(kafka.read(f"p-{topic}-predictions")) == 612, "predictions")
    streamed = (
        json.loads(m.value()) | {"offset": None} for m in kafka.read(f"p-{topic}-predictions")
    )
    assert {r["id"]: r for r in streamed if r["id"] >= 600} == {r["id"]: r for r in found[0]}


def test_a_bad_request_is_told_why(kafka, tmp_path, serving):
    worker = serving(pipeline_file(tmp_path, kafka, kafka.topic())).wait_ready()
    assert ask(worker, {"a": 1}) == (200, ask(worker, [{"a": 1}])[1][0])
    assert ask(worker, []) == (200, [])
    for body, options, status, cause in [
        ({"a": 1}, {"token": "guess"}, 401, "Bearer"),
        (b"{", {}, 400, "truncated"),
        (b"[{]", {}, 400, "broken JSON"),
        (b"\xff", {}, 400, "Error"),
        ([{"a": 1}, 7], {}, 400, "event 1: expected an object"),
        ({"id": "x" * 300}, {}, 400, "the id is longer"),
        ({"a": "x" * 300_000}, {}, 413, "max_bytes"),
        ([{}] * 1001, {}, 413, "1000 events"),
        ({"a": 1}, {"query": "?reasons=2"}, 400, "OSBoost does not"),
        ({"a": 1}, {"query": "?reasons=many"}, 400, "whole number"),
        ({"a": 1}, {"query": "?partition=1"}, 400, "only 1 partition"),
        ({"a": 1}, {"query": "?x=1"}, 400, "no parameter 'x'"),
        ({"a": 1}, {"path": "/"}, 404, "POST /predict"),
        (None, {}, 405, "POST"),
    ]:
        found, refusal = ask(worker, body, **options)
        assert (found, cause in refusal["error"]) == (status, True), refusal
    host, port = worker.serve.split(":")
    with socket.create_connection((host, port), 60) as connection:  # refused before it is sent
        head = "POST /predict HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer s3cret\r\n"
        connection.sendall(f"{head}Content-Length: {10**12}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)
    scrape = worker.scrape()
    assert scrape.sum("http_requests_total", status=200) == 3
    assert scrape.sum("http_request_seconds_count") == scrape.sum("http_requests_total") == 18
    assert (scrape.sum("events_predicted_total"), worker.stop()) == (0, 0)
    assert "Traceback" not in worker.log


def test_learning_goes_on_while_requests_never_pause(kafka, tmp_path, serving):
    worker = serving(pipeline_file(tmp_path, kafka, topic := kafka.topic())).wait_ready()
    done = threading.Event()

    def keep_asking():
        return {ask(worker, {"a": 1})[0] for _ in iter(done.is_set, True)}

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(keep_asking) for _ in range(4)]
        try:
            worker.wait_for("http_events_total", 20)
            kafka.send(topic, events(50))
            worker.wait_for("events_learned_total", 50, 60)
        finally:
            done.set()
    assert [asker.result() for asker in askers] == [{200}] * 4


@pytest.mark.slow
def test_through_every_fault_each_event_is_learned_once_and_all_workers_agree(
    kafka, tmp_path, serving
):
    topic, labels = kafka.topic(PARTITIONS), kafka.topic(PARTITIONS)
    models = {"m": MODEL, "n": OTHER}
    path = pipeline_file(
        tmp_path,
        kafka,
        topic,
        learning="shared",
        models=models,
        labels={"topic": labels},
        snapshot_seconds=1,
    )
    with streaming(kafka, topic, labels, PARTITIONS, rate=250) as sent:
        group = Group(kafka, path, serving)
        for fault in FAULTS:
            getattr(group, fault)()
            group.settle()
    assert wait_stored(group.workers[0], path, len(sent))["events"] == len(sent)
    for worker in group.workers:
        assert worker.wait_for("shared_examples", len(sent)).sum("shared_examples") == len(sent)
    assert len({json.dumps(answers(worker), sort_keys=True) for worker in group.workers}) == 1
    learned = lessons(kafka, topic)
    assert sorted(item["a"] for item in learned) == sorted(item["a"] for item in sent)
    for worker in group.workers:
        assert worker.stop() == 0
    for name, spec in models.items():
        assert exported(path, name) == reference(spec, learned)
    assert not [worker.log for worker in group.everyone if "Traceback" in worker.log]
