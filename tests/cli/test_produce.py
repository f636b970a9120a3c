import json
import socket
import subprocess
import time

import pytest
from river import datasets

from streamboost.readers.records import FileRecord
from streamboost.stream.kafka.produce import paced
from tests.servers.process import HOST
from tests.servers.worker import STREAMBOOST, write_pipeline

MODEL = "OzaBoost(Perceptron(), n_models=10, seed=3)"


def run(*arguments):
    command = [*STREAMBOOST, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def messy_csv():
    """Ids, gaps, words, decimal commas, rows without a class, and a feature called label."""
    lines = ["Report", "ID;label;https;kind;Phishing"]
    for i, (x, y) in enumerate(datasets.Phishing().take(600)):
        https = "NA" if i % 7 == 0 else str(x["https"]).replace(".", ",")
        label = "" if i % 50 == 9 else [int(y), float(y)][i % 2]
        form = str(x["empty_server_form_handler"]).replace(".", ",")
        lines.append(f"{i};{form};{https};é{x['popup_window']};{label}")
    return "\r\n".join(lines).encode("cp1252")


def nested_json_lines():
    rows = (
        {"page": x, "tags": [x["https"], None if i % 3 else "new"], "is": {"phishing": y}}
        for i, (x, y) in enumerate(datasets.Phishing().take(600))
    )
    return "\n".join(map(json.dumps, rows)).encode()


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("content", "label"),
    [
        (messy_csv, "phishing"),
        pytest.param(nested_json_lines, "is.phishing", marks=pytest.mark.slow),
    ],
)
def test_a_file_scores_the_same_through_a_topic(kafka, start_worker, tmp_path, content, label):
    path, topic = tmp_path / "data", kafka.topic()
    path.write_bytes(content())
    pipeline = write_pipeline(
        tmp_path / "p.toml", name=topic, broker=kafka.address, topic=topic, models={"m": MODEL}
    )
    worker = start_worker(pipeline)
    sent = run("produce", path, "--broker", kafka.address, "--topic", topic, "--label", label)
    assert sent.stdout == f"Sent 600 events to {topic}.\n"
    expected = json.loads(
        run("evaluate", path, "--label", label, "--model", MODEL, "--json").stdout
    )
    expected["models"] = {"m": expected["models"][MODEL]}

    worker.wait_for("lifetime_events", expected["events"])
    assert worker.stop() == 0
    found = json.loads(run("inspect", pipeline, "--json").stdout)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.kafka
def test_late_labels_go_to_their_events_partitions_in_new_topics(kafka, tmp_path):
    (tmp_path / "data.csv").write_text("a,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(60)))
    topic, labels = f"{tmp_path.name}-events", f"{tmp_path.name}-labels"
    options = [
        "--topic",
        topic,
        "--partitions",
        3,
        "--labels-topic",
        labels,
        "--delay",
        5,
        "--json",
    ]
    for _ in range(2):
        done = run("produce", tmp_path / "data.csv", "--broker", kafka.address, *options)
        assert json.loads(done.stdout) == {"events": 60, "labels": 60}

    events = {record.key(): record for record in kafka.read(topic)}
    assert len(events) == 120
    assert {record.partition() for record in events.values()} == {0, 1, 2}
    for record in kafka.read(labels):
        event = events.pop(record.key())
        fields = json.loads(event.value())
        assert fields == {"id": record.key().decode(), "a": fields["a"]}
        assert json.loads(record.value()) == {"id": fields["id"], "label": int(fields["a"]) % 2}
        assert (record.partition(), record.timestamp() >= event.timestamp()) == (
            event.partition(),
            True,
        )
    assert events == {}


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"a": "oops", "y": 1}', "line 1501: 'oops' is not a number"),
        ('{"b": "%s", "y": 1}' % ("x" * 2_000_000), "did not take an event"),
    ],
    ids=["stray word", "oversized"],
)
def test_a_fault_half_way_is_reported_and_what_came_before_arrives(kafka, tmp_path, row, message):
    (tmp_path / "data").write_text('{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n' * 750 + row)
    topic = kafka.topic()
    done = run("produce", tmp_path / "data", "--broker", kafka.address, "--topic", topic)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert len(kafka.read(topic)) == 1500


def test_a_broker_that_is_down():
    with socket.socket() as reserved:  # bound but not listening, so connections are refused
        reserved.bind((HOST, 0))
        broker = f"{HOST}:{reserved.getsockname()[1]}"
        done = run("produce", datasets.Phishing().path, "--broker", broker, "--topic", "t")
    assert done.returncode == 1
    _label, error = done.stderr.splitlines()
    assert f"cannot connect to the broker at {broker}" in error


def test_the_rate_is_an_upper_limit():
    started = time.monotonic()
    assert len(list(paced([FileRecord(1, None, {}, 1)] * 21, rate=100))) == 21
    assert time.monotonic() - started >= 0.199
