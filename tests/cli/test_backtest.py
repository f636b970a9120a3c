"""`evaluate --pipeline`, late labels in files, and the same files on Apache Kafka."""

import csv
import json
import random
from datetime import UTC, datetime

import pytest

from tests.cli.test_evaluate import run, scores
from tests.servers.worker import write_pipeline
from tests.stream.support import MODEL, cli, events, pipeline_file, unlabelled, wait_stored

START, COUNT = 1_790_812_800, 3000
FRAUD = {
    "events": {"time": "time", "categories": ["trade"], "ignore": ["time"]},
    "features": {
        "n": {"by": "shop", "seconds": 600},
        "s": {"by": "shop", "seconds": 6000, "sum": "b"},
    },
    "labels": {"topic": "labels", "max_wait_seconds": 18_000, "default": "fine"},
    "decision": {"positive": "fraud", "flag_rate": 0.1},
}


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


ITEMS = [item | {"time": iso(60 * item["id"]), "trade": item["id"] % 5} for item in events(COUNT)]
KNOWN = {
    item["id"]: 60 * item["id"] + random.Random(item["id"]).randrange(18_000) for item in ITEMS
}
CHARGEBACKS = sorted(
    (
        {"id": x["id"], "time": iso(KNOWN[x["id"]]), "label": "fraud"}
        for x in ITEMS
        if x["label"] == "fraud"
    ),
    key=lambda label: label["time"],
)


def write(path, rows):
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(
                (row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows
            )
    return path


def pipeline(folder, **settings):
    return write_pipeline(
        folder / "p.toml", name="p", topic="events", models={"m": MODEL}, **settings
    )


def backtest(folder, *arguments):
    found = scores(*arguments, "--predictions", folder / "out.jsonl")
    return found, [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def fraud_files(folder, suffix=".jsonl"):
    payments = write(folder / f"payments{suffix}", [unlabelled(item) for item in ITEMS])
    return payments, "--labels", write(folder / f"chargebacks{suffix}", CHARGEBACKS)


def test_a_back_test_needs_no_broker_and_leaves_no_state(tmp_path):
    found, records = backtest(
        tmp_path, *fraud_files(tmp_path), "--pipeline", pipeline(tmp_path, **FRAUD)
    )
    assert [record["id"] for record in records] == list(range(COUNT))
    labels = found["partitions"][0]["labels"]
    assert (labels["matched"], labels["waiting"] + found["events"]) == (len(CHARGEBACKS), COUNT)
    assert found["models"]["m"]["classes"]["fraud"]["share"] == pytest.approx(
        len(CHARGEBACKS) / COUNT, abs=0.02
    )
    assert not (tmp_path / "state").exists()


def test_csv_files_and_a_column_of_times_known_give_the_same_predictions(tmp_path):
    options = "--pipeline", pipeline(tmp_path, **FRAUD)
    rows = [
        x | {"known": iso(KNOWN[x["id"]]), "label": x["label"].replace("fine", "")} for x in ITEMS
    ]
    ways = fraud_files(tmp_path), fraud_files(tmp_path, ".csv")
    ways += tuple(
        (write(tmp_path / f"one{suffix}", rows), "--known-at", "known")
        for suffix in (".csv", ".jsonl")
    )
    first, *others = (
        [r["probabilities"] for r in backtest(tmp_path, *way, *options)[1]] for way in ways
    )
    assert others == [first] * 3


def test_without_a_pipeline_a_label_is_learned_when_it_is_known_and_is_never_a_feature(tmp_path):
    rows = [x | {"time": 10 * x["id"], "known": 10 * x["id"] + 255} for x in events(400)]
    data, model = write(tmp_path / "data.csv", rows), ("--model", MODEL)
    by_time = backtest(tmp_path, data, *model, "--time", "time", "--known-at", "known")
    assert by_time == backtest(tmp_path, data, *model, "--ignore", "known", "--delay", 25)
    assert [record["label"] for record in by_time[1][25:27]] == [None, rows[0]["label"]]


def test_predictions_without_a_pipeline_cover_every_row(tmp_path):
    rows = [x if x["id"] % 4 else unlabelled(x) for x in events(100)]
    found, records = backtest(tmp_path, write(tmp_path / "data.jsonl", rows), "--model", MODEL)
    assert [(r["id"], r["offset"], r["model"]) for r in records] == [
        (i, i, MODEL) for i in range(100)
    ]
    right = sum(
        r["label"] == x["label"] for r, x in zip(records, rows, strict=True) if "label" in x
    )
    assert found["models"][MODEL]["accuracy"] == right / 75


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"events": {}}, (), "needs the events' times"),
        ({"events": {"time": "when"}}, (), "line 1: the time 'when' is not there"),
        ({"events": {"time": "shop"}}, (), "neither ISO 8601"),
        ({}, ("--delay", 3), "give one of them"),
        ({}, ("--model", MODEL), "leave out --model"),
        ({}, ("--predictions", "chargebacks.jsonl"), "cannot write chargebacks.jsonl"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, monkeypatch, changes, arguments, message):
    monkeypatch.chdir(tmp_path)
    path = pipeline(tmp_path, **FRAUD | changes)
    result = run("evaluate", *fraud_files(tmp_path), "--pipeline", path, *arguments)
    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert message in result.stderr.splitlines()[-1]


def on_kafka(kafka, path, worker, count):
    worker.wait_ready()
    worker.wait_until(
        lambda: len({m.value() for m in kafka.read(name(path))}) >= count, "predictions", 240, 0.5
    )
    assert worker.stop() == 0
    records = {m.value(): json.loads(m.value()) for m in kafka.read(name(path))}
    return json.loads(cli("inspect", path, "--json").stdout), list(records.values())


def name(path):
    return path.read_text().split('"')[1] + "-predictions"


def same_but_for_the_time(found, expected):
    for report in (found, expected):
        del report["partitions"][0]["time"]
    assert found == expected


@pytest.mark.kafka
@pytest.mark.slow
def test_a_worker_reads_awkward_lines_as_the_back_test_does(kafka, tmp_path, start_worker):
    rows = [
        x | {"label": x["label"].replace("fine", "NA"), "deep": {"x": [x["a"]]}}
        for x in events(500)
    ]
    rows[7]["a"], rows[9]["a"], rows[11] = "2.5", "oops", '{"a": 1'
    data, topic = write(tmp_path / "data.jsonl", rows), kafka.topic()
    path = pipeline_file(tmp_path, kafka, topic)
    expected, records = backtest(tmp_path, data, "--pipeline", path)
    assert (expected["rejected"], set(expected["models"]["m"]["classes"])) == (1, {"NA", "fraud"})
    kafka.send(topic, data.read_bytes().splitlines())
    found, written = on_kafka(kafka, path, start_worker(path), 499)
    assert written == records
    same_but_for_the_time(found, expected)


@pytest.mark.kafka
@pytest.mark.slow
def test_two_files_give_the_back_tests_result_through_a_sigkill(kafka, tmp_path, start_worker):
    topic, labels = kafka.topic(), kafka.topic()
    settings = FRAUD | {"labels": FRAUD["labels"] | {"topic": labels, "idle_seconds": 3600}}
    path = pipeline_file(tmp_path, kafka, topic, session_seconds=6, **settings)
    files = fraud_files(tmp_path)
    expected, records = backtest(tmp_path, *files, "--pipeline", path)

    cut = ITEMS[COUNT // 2]["time"]  # the first worker has all that was known by then
    for part, keep in enumerate((lambda x: x["time"] < cut, lambda x: x["time"] >= cut)):
        payments = write(tmp_path / "some.jsonl", [unlabelled(x) for x in ITEMS if keep(x)])
        chargebacks = write(tmp_path / "labels.jsonl", list(filter(keep, CHARGEBACKS)))
        done = cli(
            "produce", payments, "--labels", chargebacks, "--pipeline", path, "--key", "shop"
        )
        assert done.returncode == 0, done.stderr
        worker = start_worker(path)
        if not part:
            wait_stored(worker, path, 1000)
            worker.kill()
    found, written = on_kafka(kafka, path, worker, COUNT)
    assert written == records
    same_but_for_the_time(found, expected)
