"""What becomes a dead letter and what does not, and how one comes back."""

import gzip
import json
import socket
from types import SimpleNamespace
from urllib.error import HTTPError, URLError

import pytest
from click.testing import CliRunner
from kafka import TopicPartition

from streamboost.cli.main import main
from streamboost.pipeline.failures import is_passing
from streamboost.stream import TryAgain
from tests.stream.support import (
    MODEL,
    encode,
    events,
    pipeline_file,
    reference,
    stored_models,
    wait_stored,
)

DECODER = """
import json, os, urllib.error

def decode(value):
    event = json.loads(value)
    if event["id"] >= 50 and os.path.exists("outage"):
        raise urllib.error.HTTPError("", 503, "Service Unavailable", None, None)
    return event
"""


def error_with(cause=None, **attributes):
    error = RuntimeError()
    error.__cause__ = cause
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        (TryAgain(), True),
        (ConnectionRefusedError(), True),
        (TimeoutError(), True),
        (URLError("no route"), True),
        (HTTPError("", 503, "", None, None), True),
        (error_with(socket.gaierror()), True),
        (error_with(http_status_code=429), True),
        (error_with(response=SimpleNamespace(status_code=502)), True),
        (HTTPError("", 404, "", None, None), False),
        (gzip.BadGzipFile(), False),
        (error_with(KeyError()), False),
    ],
)
def test_a_networks_failure_passes_and_a_records_does_not(error, passing):
    assert is_passing(error) is passing


@pytest.mark.kafka
@pytest.mark.slow
def test_a_decoders_outage_pauses_the_partition(kafka, tmp_path, start_worker):
    topic, items = kafka.topic(), events(100)
    kafka.send(topic, items)
    (tmp_path / "flaky.py").write_text(DECODER)
    (tmp_path / "outage").touch()
    path = pipeline_file(tmp_path, kafka, topic, events={"decoder": "flaky:decode"})
    worker = start_worker(path)
    worker.wait_until(lambda: worker.get("/ready") == (503, "cannot decode records\n"), "503")
    assert wait_stored(worker, path, 50)["events"] == 50
    (tmp_path / "outage").unlink()
    assert wait_stored(worker.wait_ready(), path, 100)["rejected"] == 0
    assert stored_models(path) == {0: reference(MODEL, items)}


def redrive(path, *options):
    result = CliRunner().invoke(main, ["redrive", str(path), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.kafka
@pytest.mark.slow
def test_dead_letters_go_back_once_when_their_cause_is_mended(kafka, tmp_path, start_worker):
    topic = kafka.topic(2)
    sizes = [100_000, 2000, 100_000, 2000, 150_000]
    values = [encode(item) + b" " * size for item, size in zip(events(5), sizes, strict=True)]
    producer = kafka.producer()
    for i, value in enumerate([*values, b"{"]):
        producer.produce(topic, value, b"k%d" % i, partition=1, headers={"h": b"v"})
    producer.flush()
    path = pipeline_file(tmp_path, kafka, topic, learning="partition", events={"max_bytes": 1000})
    worker = start_worker(path)
    worker.wait_for("events_rejected_total", 6)
    assert worker.stop() == 0
    letters = f"p-{topic}-dead-letters"
    again = [message.value() for message in kafka.read(letters)]  # as after a crash
    kafka.send(letters, [*again, b"junk"], partition=1)
    gone = {TopicPartition(topic, 1): 2}
    kafka.cluster.administer("delete records", lambda admin: admin.delete_records(gone))

    path = pipeline_file(tmp_path, kafka, topic, events={"max_bytes": 120_000})
    assert "Would send 3 " in redrive(path, "--dry-run")
    assert "Sent 0 " in redrive(path, "--reason", "undecodable")
    said = redrive(path)
    assert "Sent 3 dead letters back; 0 were sent before, and 4 cannot be." in said
    for place, why in (("0", "truncated"), ("4", "still oversized"), ("5", "still undecodable")):
        assert f"Left {topic}:1:{place}: it is {why}" in said
    path = pipeline_file(tmp_path, kafka, topic)
    assert "Sent 1 dead letters back; 3 were sent before, and 3 cannot be." in redrive(path)

    sent = [(m.partition(), m.key(), m.value(), m.headers()) for m in kafka.read(topic)[4:]]
    assert sent == [
        (1, b"k%d" % i, values[i], [("h", b"v")] if i > 1 else None) for i in range(1, 5)
    ]
    wait_stored(start_worker(path), path, 4)
    assert stored_models(path)[1] == reference(MODEL, map(json.loads, values[1:]))
