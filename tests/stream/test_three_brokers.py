"""A cluster of three Apache Kafka brokers, with Kafka's defaults."""

import itertools
import json
import signal
import socket

import pytest
from kafka.errors import RequestTimedOutError

from streamboost.stream.kafka.cluster import BrokerError, Cluster
from tests.servers.process import HOST, wait_until
from tests.stream.support import (
    MODEL,
    cli,
    events,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    wait_stored,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def test_silent_addresses_in_the_list_hold_nothing_up(three_brokers, tmp_path, start_worker):
    with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as two:
        silent = [f"{HOST}:{server.getsockname()[1]}" for server in (one, two)]
        broker = ",".join([*silent, three_brokers.nodes[1].address])
        topic, data = three_brokers.topic(), tmp_path / "data.jsonl"
        assert all(Cluster(broker).describe(topic).replicas == 3 for _ in range(3))
        data.write_text("".join(json.dumps(item) + "\n" for item in events(100)))
        produced = cli("produce", data, "--broker", broker, "--topic", topic)
        assert produced.returncode == 0, produced.stderr
        path = pipeline_file(tmp_path, three_brokers, topic, broker=broker, replication_factor=2)
        worker = start_worker(path)
        wait_stored(worker, path, 100)
    assert "Unable" not in worker.log
    assert three_brokers.cluster.describe(f"p-{topic}-predictions").replicas == 2


def test_administration_goes_on_when_every_first_attempt_times_out(three_brokers):
    def timing_out(times):
        calls = itertools.count()

        def action(admin):
            if next(calls) < times:
                raise RequestTimedOutError
            return len(admin.describe_cluster()["brokers"])

        return action

    assert three_brokers.cluster.administer("count brokers", timing_out(5)) == 3
    with pytest.raises(BrokerError, match=r"cannot count brokers: .*RequestTimedOutError"):
        three_brokers.cluster.administer("count brokers", timing_out(100))


def test_work_goes_on_without_a_frozen_coordinator(three_brokers, tmp_path, start_worker):
    topic, items = three_brokers.topic(3), events(600)
    path = pipeline_file(tmp_path, three_brokers, topic, learning="partition")

    def send(part):
        for number in range(3):
            three_brokers.send(topic, part[number::3], number)

    send(items[:300])
    first = start_worker(path)
    wait_stored(first, path, 300)
    for name in ("predictions", "dead-letters"):
        assert three_brokers.cluster.describe(f"p-{topic}-{name}").replicas == 3
    (offsets,) = three_brokers.partitions("__consumer_offsets")
    frozen = three_brokers.nodes[offsets["leader_id"]]
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        second = start_worker(path)
        wait_until(
            lambda: frozen.number not in {p["leader_id"] for p in three_brokers.partitions()},
            "new leaders",
        )
        # Well short of the 90 s after which a request to the frozen broker would fail by itself.
        second.wait_for("partitions", 1, timeout=60)
        send(items[300:])
        wait_stored(first, path, 600)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    assert stored_models(path) == {p: reference(MODEL, items[p::3]) for p in range(3)}
    assert "Traceback" not in first.log + second.log
    wait_until(three_brokers.in_sync, "the thawed broker")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"session_seconds": 2}, "session_seconds = 2"),
        ({"replication_factor": 4}, "too few brokers"),
    ],
)
def test_a_setting_that_the_cluster_refuses_is_named(
    settings, message, three_brokers, tmp_path, start_worker
):
    path = pipeline_file(tmp_path, three_brokers, three_brokers.topic(), **settings)
    assert message in refusal(start_worker(path))
