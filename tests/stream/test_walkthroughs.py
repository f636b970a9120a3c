"""The two examples as the manual walks through them, on Apache Kafka."""

import json
import signal
import subprocess
import sys
import tomllib

import pytest

from tests.servers.process import HOST, free_port
from tests.servers.worker import write_pipeline
from tests.stream.support import cli, stored_scores, wait_stored
from tests.stream.test_examples import ROOT
from tests.stream.test_shared import ask

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def example(name, maker, kafka, folder, *arguments, **changes):
    """Makes its data, and returns its pipeline with topics of its own."""
    subprocess.run([sys.executable, ROOT / "pipelines" / maker, folder, *arguments], check=True)
    settings = tomllib.loads((ROOT / "pipelines" / name).read_text())
    topic, serve = kafka.topic(4), f"{HOST}:{free_port()}"
    settings |= {"name": f"p-{topic}", "broker": kafka.address, "topic": topic, "serve": serve}
    for table in settings["labels"], *settings.get("tables", {}).values():
        table["topic"] = kafka.topic(3)
    return write_pipeline(folder / name, **settings | changes), settings


def run(*arguments):
    done = cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_id(values):
    """Prediction records, without the places of their events."""
    records = [record | {"partition": 0, "offset": 0} for record in map(json.loads, values)]
    return {record["id"]: record for record in records}


def written(kafka, settings):
    return [record.value() for record in kafka.read(f"{settings['name']}-predictions")]


def fraud(kafka, folder, **changes):
    """Bootstrapped from 12 days, with all 15 in its topics. Also the back-test's last 3."""
    arguments = "15", "--history", "12"
    path, settings = example("fraud.toml", "make_payments.py", kafka, folder, *arguments, **changes)

    def files(kind):
        labels, table = folder / f"chargebacks.{kind}", f"customer={folder / f'customers.{kind}'}"
        return folder / f"payments.{kind}", "--labels", labels, "--table", table

    run("evaluate", *files("jsonl"), "--pipeline", path, "--predictions", out := folder / "out")
    run("bootstrap", path, *files("parquet"))
    run("produce", *files("jsonl"), "--pipeline", path, "--key", "card")
    return path, settings, by_id(out.read_text().splitlines()[12_000:])


def test_fraud_goes_live_from_history_and_its_challenger_is_promoted(kafka, tmp_path, start_worker):
    path, settings, expected = fraud(kafka, tmp_path)
    worker = start_worker(path)
    worker.wait_for("events_predicted_total", len(expected))
    assert "The models do not get these fields: 'id'" in worker.log
    assert worker.stop() == 0
    records = written(kafka, settings)
    assert (len(records), by_id(records)) == (len(expected), expected)
    flagged = [record for record in expected.values() if record["flagged"]][-1]
    assert (len(flagged["reasons"]), "customer.tier" in flagged["features"]) == (5, True)
    run("export", path, tmp_path / "then.model", "--version", flagged["version"])

    write_pipeline(path, **settings | {"models": dict(reversed(settings["models"].items()))})
    worker = start_worker(path).wait_ready()
    worker.serve = settings["serve"]
    payment = {"card": "c00001", "amount": 480, "device": {"id": "d00001"}}
    assert ask(worker, payment)[1]["model"] == "challenger"
    assert ask(worker, {"card": "c00001"})[0] == 400


def test_a_bootstrapped_pipeline_is_split_into_its_shards(kafka, tmp_path, start_worker):
    path, settings, expected = fraud(kafka, tmp_path, shards=2)
    worker = start_worker(path)
    worker.wait_for("events_predicted_total", len(expected))
    assert worker.stop() == 0
    records, parts = written(kafka, settings), stored_scores(path)["partitions"]
    assert (len(records), by_id(records).keys()) == (len(expected), expected.keys())
    assert min(record["version"] for record in by_id(records).values()) > 1000
    assert (len(parts), sum(part["labels"]["waiting"] for part in parts)) == (2, 15_000)


@pytest.mark.parametrize("shards", [1, 2])
def test_delivery_times_get_the_backtests_scores_through_a_kill(
    kafka, tmp_path, start_worker, shards
):
    changes = {"snapshot_seconds": 0.2, "session_seconds": 6, "shards": shards}
    path, settings = example(
        "delivery-time.toml", "make_deliveries.py", kafka, tmp_path, "6", **changes
    )
    files = tmp_path / "orders.jsonl", "--labels", tmp_path / "deliveries.jsonl", "--pipeline", path
    expected = json.loads(run("evaluate", *files, "--key", "restaurant", "--json"))
    run("produce", *files, "--key", "restaurant")
    worker = start_worker(path)
    assert wait_stored(worker, path, 1)["events"] < 24_000
    worker.stop(signal.SIGKILL)
    scores = wait_stored(worker := start_worker(path), path, 24_000)
    assert scores["events"] == 24_000
    if shards == 1:
        assert (scores["models"], scores["segments"]) == (expected["models"], expected["segments"])
    found, then = scores["models"]["champion"], expected["models"]["champion"]
    assert found["window_pinball"] == pytest.approx(then["window_pinball"], rel=0.15)
    assert found["window_coverage"] == pytest.approx(0.9, abs=0.04)

    worker.serve = settings["serve"]
    order = {"restaurant": "r07", "vehicle": "bicycle", "km": 3}
    status, answer = worker.wait_until(
        lambda: (a := ask(worker, order))[0] != 503 and a, "an answer"
    )
    assert status == 200, answer
    assert answer["quantiles"]["0.05"] < answer["value"] < answer["quantiles"]["0.95"]
