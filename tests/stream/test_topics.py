"""Topics that are deleted, made again or lose their tail under a worker, on Apache Kafka."""

import shutil
import signal

import pytest

from tests.servers.fixtures import skip_if_missing
from tests.servers.kafka import Kafka
from tests.stream.support import (
    MODEL,
    events,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    wait_stored,
)

pytestmark = pytest.mark.kafka


def test_a_topic_made_again_while_the_worker_is_frozen_is_refused(kafka, tmp_path, start_worker):
    topic = kafka.topic()
    kafka.send(topic, events(100))
    path = pipeline_file(tmp_path, kafka, topic, session_seconds=120)
    worker = start_worker(path)
    wait_stored(worker, path, 100)
    worker.send_signal(signal.SIGSTOP)
    kafka.delete(topic)
    kafka.send(kafka.topic(name=topic), events(1300, 1000))
    worker.send_signal(signal.SIGCONT)
    assert "another record at offset 99" in refusal(worker)
    assert stored_models(path) == {0: reference(MODEL, events(100))}


@pytest.mark.slow
@pytest.mark.parametrize("create", [False, True])
def test_deleted_topics_come_back_only_as_the_pipeline_says(create, kafka, tmp_path, start_worker):
    topic, answers = kafka.topic(2), kafka.topic(2)
    settings = {"predictions": answers, "dead_letters": False, "create_topics": create}
    path = pipeline_file(tmp_path, kafka, topic, **settings)
    kafka.send(topic, events(10))
    worker = start_worker(path)
    wait_stored(worker, path, 10)
    kafka.delete(answers)
    kafka.send(topic, events(20, 10))
    if not create:
        worker.wait_for("output_failures_total", 1)
        assert worker.get("/ready")[0] == 503
        assert kafka.cluster.describe(answers) is None
        kafka.topic(2, answers)
    wait_stored(worker, path, 20)
    assert (kafka.cluster.describe(answers).partitions, len(kafka.read(answers))) == (2, 10)

    kafka.delete(topic)
    worker.wait_until(lambda: "find an input topic" in worker.get("/ready")[1], "the alarm")
    assert kafka.cluster.describe(topic) is None


@pytest.mark.slow
def test_a_log_that_lost_its_tail_and_grew_again_is_refused(tmp_path, start_worker):
    with skip_if_missing():
        broker = Kafka(tmp_path / "kafka")
    with broker:
        topic = broker.topic()
        broker.send(topic, events(50))
        log = broker.folder / "data" / f"{topic}-0"
        shutil.copytree(log, tmp_path / "backup")
        broker.send(topic, events(100, 50))
        paths = []
        for name in ("frozen", "stopped"):
            (tmp_path / name).mkdir()
            settings = {"name": name, "session_seconds": 300}
            paths.append(pipeline_file(tmp_path / name, broker, topic, **settings))
        frozen, stopped = workers = [start_worker(path) for path in paths]
        for worker, path in zip(workers, paths, strict=True):
            wait_stored(worker, path, 100)
        frozen.send_signal(signal.SIGSTOP)
        assert stopped.stop() == 0

        broker.process.kill()
        shutil.copytree(tmp_path / "backup", log, dirs_exist_ok=True)
        broker.start()
        broker.send(topic, events(1100, 1000))
        assert len(broker.read(topic)) == 150
        frozen.send_signal(signal.SIGCONT)
        for worker in (frozen, start_worker(paths[1])):
            assert "has lost records: partition 0 has another record at offset 99" in refusal(
                worker
            )
        for path in paths:
            assert stored_models(path) == {0: reference(MODEL, events(100))}
