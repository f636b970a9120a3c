"""`evaluate --key`, and a back-test beside a worker on many partitions."""

import json

import pytest
from kafka.partitioner.default import murmur2

from tests.cli.test_backtest import COUNT, FRAUD, ITEMS, backtest, fraud_files, pipeline, write
from tests.cli.test_evaluate import run
from tests.stream.support import cli, pipeline_file, wait_stored


def test_the_shards_split_the_events_by_key_and_share_what_they_learn(tmp_path):
    files = fraud_files(tmp_path)
    path = pipeline(tmp_path, **FRAUD, shards=3)
    lone, _ = backtest(tmp_path, *files, "--pipeline", path)
    found, records = backtest(tmp_path, *files, "--pipeline", path, "--key", "id")
    assert (len(lone["partitions"]), len(found["partitions"])) == (1, 3)
    assert {record["id"]: record["partition"] for record in records} == {
        i: (murmur2(str(i).encode()) & 0x7FFFFFFF) % 3 for i in range(COUNT)
    }
    frauds = sum(item["label"] == "fraud" for item in ITEMS)
    assert sum(shard["labels"]["matched"] for shard in found["partitions"]) == frauds
    assert abs(found["events"] - lone["events"]) < 50  # each shard's own events move its clock
    assert found["models"]["m"]["roc_auc"] > lone["models"]["m"]["roc_auc"] - 0.03


def test_a_key_changes_nothing_for_one_shard(tmp_path):
    arguments = *fraud_files(tmp_path), "--pipeline", pipeline(tmp_path, **FRAUD)
    assert backtest(tmp_path, *arguments, "--key", "shop")[1] == backtest(tmp_path, *arguments)[1]


def test_a_key_that_cannot_be_used_is_refused(tmp_path):
    files = fraud_files(tmp_path)
    for settings, key, message in [
        ({"shards": 2}, "card", "'card', which is not there"),
        ({"learning": "shared"}, "shop", "number of `shards` is known"),
    ]:
        result = run(
            "evaluate", *files, "--pipeline", pipeline(tmp_path, **FRAUD, **settings), "--key", key
        )
        assert result.exit_code and message in result.output


@pytest.mark.kafka
def test_a_worker_on_many_partitions_and_a_table_gives_the_back_tests_records(
    kafka, tmp_path, start_worker
):
    topics = kafka.topic(8), kafka.topic(3), kafka.topic(2)
    labels = FRAUD["labels"] | {"topic": topics[1], "idle_seconds": 3600}
    tables = {"seller": {"topic": topics[2], "by": "shop"}}
    path = pipeline_file(tmp_path, kafka, topics[0], **FRAUD | {"labels": labels, "tables": tables})
    rows = [
        {"shop": "xyz"[i % 3], "time": ITEMS[i]["time"], "risk": i % 7} for i in range(0, COUNT, 50)
    ]
    files = *fraud_files(tmp_path), "--pipeline", path
    assert "give --table seller=FILE" in run("evaluate", *files).output
    table = "--table", f"seller={write(tmp_path / 'sellers.csv', rows)}"
    expected, records = backtest(tmp_path, *files, *table)
    write(tmp_path / "sellers.csv", [row | {"risk": 1} for row in rows[:1]])
    assert backtest(tmp_path, *files, *table)[1] != records
    write(tmp_path / "sellers.csv", rows)
    assert cli("produce", *files, *table).returncode == 0
    worker = start_worker(path)
    wait_stored(worker, path, expected["events"])
    written = [json.loads(m.value()) for m in kafka.read(f"p-{topics[0]}-predictions")]
    assert {r["partition"] for r in written} == set(range(8))
    assert {r["id"]: (r["probabilities"], r["threshold"]) for r in written} == {
        r["id"]: (r["probabilities"], r["threshold"]) for r in records
    }
