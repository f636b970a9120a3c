"""A broker that is shared with other teams: a quota on fetches, and a policy for new topics."""

from contextlib import contextmanager

import pytest

from streamboost.stream.kafka.cluster import BrokerError
from tests.servers.fixtures import skip_if_missing
from tests.servers.kafka import Kafka
from tests.stream.support import (
    MODEL,
    cli,
    encode,
    events,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    wait_stored,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with skip_if_missing():
        server = Kafka(tmp_path_factory.mktemp("limits"), policy="AllowedConfigs")
    with server:
        yield server


@contextmanager
def quota(broker, bytes_a_second):
    broker.set_fetch_quota(bytes_a_second)
    try:
        yield
    finally:
        broker.set_fetch_quota(None)


def padded(items, size):
    return [encode(item).ljust(size) for item in items]


def test_a_backlog_is_finished_under_a_quota_and_across_a_restart(broker, tmp_path, start_worker):
    """A quota lets the first 10 s' worth through at once, so the events are three times that."""
    topic, items = broker.topic(), events(100_000)
    broker.send(topic, padded(items, 300))
    path = pipeline_file(tmp_path, broker, topic)
    with quota(broker, 1_000_000):
        first = start_worker(path)
        wait_stored(first, path, 50_000)
        assert first.stop() == 0
        second = start_worker(path)
        assert wait_stored(second, path, len(items))["events"] == len(items)
    assert "over a quota" in first.log + second.log
    assert stored_models(path) == {0: reference(MODEL, items)}
    assert len(broker.read(f"p-{topic}-predictions")) == len(items)


def test_dead_letters_go_back_whole_under_a_quota(broker, tmp_path, start_worker):
    """They are too long to be quoted whole, so each is sent only if its original is found."""
    topic, values = broker.topic(), padded(events(30), 200_000)
    broker.send(topic, values, **{"batch.num.messages": 1})
    worker = start_worker(pipeline_file(tmp_path, broker, topic, events={"max_bytes": 1000}))
    worker.wait_for("events_rejected_total", len(values))
    assert worker.stop() == 0
    with quota(broker, 500_000):
        done = cli("redrive", pipeline_file(tmp_path, broker, topic))
    assert "over a quota" in done.stderr
    assert "Sent 30 dead letters back" in done.stderr
    assert [message.value() for message in broker.read(topic)] == values * 2


def test_a_shared_pipeline_does_without_a_setting_that_is_refused(broker, tmp_path, start_worker):
    topic = broker.topic()
    broker.send(topic, events(100))
    path = pipeline_file(tmp_path, broker, topic, learning="shared")
    worker = start_worker(path)
    worker.wait_for("shared_examples", 100)
    assert "Clients may not set unclean.leader.election.enable" in worker.log


def test_a_refused_topic_comes_with_the_brokers_reason(broker, tmp_path, start_worker):
    path = pipeline_file(tmp_path, broker, broker.topic(), predictions="secret-answers")
    assert "Ask the platform team for this name" in refusal(start_worker(path))
    with pytest.raises(BrokerError, match=r"Invalid value sometimes .* cleanup\.policy"):
        broker.topic(configs={"cleanup.policy": "sometimes"})
