"""What the stream tests share: events, partitions without a broker, and a reference model."""

import itertools
import json
import random
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from streamboost.boosters.catalog import parse_model
from streamboost.core.errors import InputError
from streamboost.core.saved import dumps
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.parts import Segment
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.runtime.app import new_worker
from streamboost.stream.runtime.learning.local import LocalLearning
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.snapshot import Origin, Position, Snapshot
from streamboost.stream.state.stored import latest_snapshots, report
from tests.servers.worker import STREAMBOOST, write_pipeline

MODEL = "OSBoost(Perceptron(), n_models=10, seed=1)"
_LABEL_DELAY = 200  # events
OTHER = "OzaBoost(GaussianNB(), n_models=5, seed=2)"


@dataclass
class Record:
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()


def event(i):
    """Event number i of an endless stream that can be learned, though not perfectly."""
    rng = random.Random(i)
    a, b, shop = rng.gauss(0, 1), rng.gauss(5, 2), rng.choice("xyz")
    fraud = a - b / 2 + (shop == "x") + rng.gauss(0, 0.5) > -2
    return {"id": i, "a": a, "b": b, "shop": shop, "label": "fraud" if fraud else "fine"}


def events(stop, start=0):
    return [event(i) for i in range(start, stop)]


def features(item):
    return {name: value for name, value in item.items() if name not in ("id", "label")}


def unlabelled(item):
    return {"id": item["id"], **features(item)}


def label_of(item):
    return {"id": item["id"], "label": item["label"]}


def reference(spec, items):
    """The saved form of a model that has learned these events one by one, outside any worker."""
    model = parse_model(spec)
    for item in items:
        model.learn_one(features(item), item["label"])
    return dumps(model)


def pipeline(**settings):
    return Pipeline.from_dict({"name": "p", "topic": "events", "models": {"m": MODEL}, **settings})


def partition(snapshot=None, objects=None, ends=True, **settings):
    """A shard of one partition. Its topics are known to be empty, unless `ends` is false."""
    chosen = pipeline(**settings)
    origin = Origin("events", 0, 1, dict.fromkeys(chosen.inputs, Position(0, "id")), 1)
    definitions = ModelDefinitions(chosen, objects, allow_pickle=bool(objects))
    origin = snapshot.origin if snapshot else origin
    part = Shard(chosen, definitions, origin, snapshot)
    for source in part.inputs.values() if ends else ():
        source.saw_end(source.offset)
    return part


def offline_worker(chosen):
    """A worker that has not been prepared, and so needs no broker."""
    worker = new_worker(chosen)
    worker.learning = LocalLearning(worker)
    return worker


def restarted(part, **settings):
    snapshot = part.snapshot()
    segments = snapshot.segments
    read = Snapshot.from_bytes(
        snapshot.to_bytes(), lambda names: [Segment.of(segments[n].data) for n in names]
    )
    return partition(read, **settings)


def encode(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def fetch(part, values, topic="events", times=None, end=None):
    """Give a partition records, as a fetch does."""
    source = part.inputs[topic]
    start, stop = source.position, source.position + len(values)
    records = [
        Record(start + i, times[i] if times else 0, b"key", encode(value))
        for i, value in enumerate(values)
    ]
    source.extend(Decoder(part.pipeline).decode(topic, records), stop, stop if end is None else end)


def feed(part, values, topic="events", times=None):
    fetch(part, values, topic, times)
    return part.advance()


def wait(part, seconds, now=0):
    """Let wall time pass in silence. Returns what came of it."""
    ticks = [part.tick(0.25, now) for _ in range(round(4 * seconds))]
    return [outcome for outcome in ticks if outcome]


def decoded(messages):
    return [json.loads(value) for _, value in messages]


@contextmanager
def streaming(kafka, topic, labels, partitions, rate):
    """Send about `rate` events a second until the block ends. Yields the list of those sent."""
    producer, sent, stop = (
        kafka.producer(
            **{
                "request.timeout.ms": 5000,
                "socket.timeout.ms": 5000,
                "topic.metadata.refresh.interval.ms": 1000,
            }
        ),
        [],
        threading.Event(),
    )

    def send(destination, value):
        producer.produce(destination, encode(value), partition=value["id"] % partitions)

    def run():
        for i in itertools.count():
            if i % 10 == 0 and stop.wait(10 / rate):
                break
            sent.append(event(i))
            send(topic, unlabelled(sent[i]) if labels else sent[i])
            if labels and i >= _LABEL_DELAY:
                send(labels, label_of(sent[i - _LABEL_DELAY]))
        for item in sent[-_LABEL_DELAY:] if labels else []:
            send(labels, label_of(item))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
    assert producer.flush(120) == 0


def cli(*arguments, env=None):
    command = [*STREAMBOOST, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)


def pipeline_file(folder, kafka, topic, **settings):
    defaults = {"name": f"p-{topic}", "broker": kafka.address, "models": {"m": MODEL}}
    defaults |= {"topic": topic, "snapshot_seconds": 0.5, "session_seconds": 6}
    return write_pipeline(folder / "pipeline.toml", **defaults | settings)


def stored_scores(path):
    try:
        return report(latest_snapshots(Pipeline.from_file(path)))
    except InputError:
        return {"events": 0, "rejected": 0}


def stored_models(path, name="m"):
    snapshots = latest_snapshots(Pipeline.from_file(path))
    return {number: snapshot.models[name].data for number, snapshot in snapshots.items()}


def wait_stored(worker, path, count):
    """Wait until the snapshots hold that many events, and return their scores."""
    worker.wait_until(lambda: stored_scores(path)["events"] >= count, "snapshots", 240, 0.25)
    return stored_scores(path)


def refusal(worker):
    """The message with which a worker has refused to run."""
    assert worker.popen.wait(240) == 1, worker.log
    assert "Traceback" not in worker.log
    return worker.log[worker.log.index("Error: ") :]
