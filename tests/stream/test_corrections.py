"""Late labels and their corrections on Apache Kafka, through SIGKILLs."""

import pytest

from tests.servers.worker import Worker
from tests.stream.support import events, pipeline_file, unlabelled, wait_stored

pytestmark = pytest.mark.kafka

START, COUNT, WAIT = 1_790_000_000, 3000, 6.0  # an event every 10 ms


def at(i, delay=0.0):
    return {"id": i, "at": START + i / 100 + delay}


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.slow
def test_each_event_ends_with_its_right_label_counted_once(kafka, tmp_path, shards):
    items, topic, labels = events(COUNT), kafka.topic(2), kafka.topic()
    frauds = [x["id"] for x in items if x["label"] == "fraud"]
    wrong = [x["id"] for x in items if x["label"] == "fine" and x["id"] % 5 == 0]
    verdicts = [at(i, i % 7 / 2) | {"label": "fraud"} for i in frauds + wrong]
    verdicts += [at(i, i % 7 / 2 + 1) | {"label": "fine"} for i in wrong]
    late = {"topic": labels, "default": "fine", "max_wait_seconds": WAIT}
    times = {"time": "at", "ignore": ["at"]}
    path = pipeline_file(tmp_path, kafka, topic, labels=late, events=times, shards=shards)
    kafka.send(labels, sorted(verdicts, key=lambda verdict: verdict["at"]))
    for partition in (0, 1):
        kafka.send(topic, [unlabelled(x) | at(x["id"]) for x in items[partition::2]], partition)
    for _ in range(2):
        with Worker(path) as worker:
            worker.wait_until(lambda: worker.scrape().sum("snapshots_total"), "a snapshot", 240)
            worker.kill()
    with Worker(path) as worker:
        scores = wait_stored(worker, path, COUNT)
    assert scores["events"] == COUNT
    assert scores["models"]["m"]["classes"]["fraud"]["share"] == len(frauds) / COUNT
    assert sum(part["labels"]["corrected"] for part in scores["partitions"]) >= len(wrong)
