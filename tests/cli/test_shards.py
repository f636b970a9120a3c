"""`evaluate --key`, which runs a pipeline's shards."""

from kafka.partitioner.default import murmur2

from tests.cli.test_backtest import COUNT, FRAUD, ITEMS, backtest, fraud_files, pipeline
from tests.cli.test_evaluate import run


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
