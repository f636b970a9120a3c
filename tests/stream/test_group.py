"""Workers with nothing to fetch, and workers that cannot join their group, on Apache Kafka."""

import signal
import sys
import time

import pytest

from tests.servers.process import HOST, free_port
from tests.stream.support import events, pipeline_file, wait_stored

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

# `streamboost run` with Faust's 1,000 s without a fetch cut to 3, and the 60 s of a rebalance to 4.
SHORTENED = """
from functools import partial
from streamboost.cli.main import main
from streamboost.stream.runtime import app
app.build_app = partial(app.build_app, broker_max_poll_interval=3, broker_rebalance_timeout=4)
main()
"""


@pytest.fixture
def start(start_worker):
    def start(path):
        address = f"{HOST}:{free_port()}"
        command = [sys.executable, "-c", SHORTENED, "run", path, "--metrics", address]
        return start_worker(path, address=address, command=command)

    return start


def test_a_spare_worker_and_one_that_waited_for_the_store_go_on(kafka, tmp_path, start):
    topic = kafka.topic()
    kafka.send(topic, events(100))
    path = pipeline_file(tmp_path, kafka, topic)
    workers = [start(path), start(path)]
    for worker in workers:
        worker.wait_ready()
    wait_stored(workers[0], path, 100)
    time.sleep(6)
    spare, busy = sorted(workers, key=lambda worker: worker.scrape().sum("partitions"))
    spare.wait_ready(30)

    folder = tmp_path / "state" / f"p-{topic}" / "partition-0"
    folder.rename(tmp_path / "away")
    folder.symlink_to(folder)
    busy.kill()
    spare.wait_for("snapshot_failures_total", 4)
    folder.unlink()
    (tmp_path / "away").rename(folder)
    kafka.send(topic, events(200, 100))
    assert wait_stored(spare, path, 200)["events"] == 200


def test_health_fails_while_a_worker_cannot_get_into_its_group(kafka, tmp_path, start):
    worker = start(pipeline_file(tmp_path, kafka, kafka.topic(), session_seconds=2)).wait_ready()
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        answer = (503, "cannot get into the consumer group\n")
        worker.wait_until(lambda: worker.get("/health") == answer, "the alarm")
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    assert worker.wait_ready().get("/health")[0] == 200
