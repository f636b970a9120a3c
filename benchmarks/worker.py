"""A worker's throughput beside a Faust agent that does nothing, and its latency, on Apache Kafka.

Throughput is wall time on a backlog of elec or flights, repeated, in one partition, with
predictions, snapshots and metrics on. Latency is from `produce` in a client to the prediction's
arrival in the same client.
"""

import itertools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import common
from streamboost import readers
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline

_TREES = "BoostedTrees()"
_RAW = "StreamBoost()"
BACKLOG = 500_000
_IDLE_EVENTS = 45_000
_SECONDS, _ROUNDS = 6, 3
_RATE = 1000


def elec_events(folder: Path, count: int) -> list[bytes]:
    return repeated(readers.read(folder / "elec.csv"), count)


def repeated(data: readers.DataFile, count: int) -> list[bytes]:
    rows = itertools.islice(itertools.cycle(data), count)
    return [msgspec.json.encode({"id": i, **x, "label": y}) for i, (x, y) in enumerate(rows)]


def start_worker(kafka: Kafka, folder: Path, topic: str, model: str, **settings) -> Worker:
    name = f"bench-{time.time_ns()}"
    settings |= {"name": name, "broker": kafka.address, "topic": topic, "models": {"m": model}}
    return Worker(write_pipeline(folder / f"{name}.toml", **settings))


def idle_seconds(kafka: Kafka, topic: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "benchmarks.worker_idle", kafka.address, topic]
    done = subprocess.run(
        [*command, str(_IDLE_EVENTS)], capture_output=True, check=True, timeout=170
    )
    wall, cpu = map(float, done.stdout.split())
    return wall, cpu


def worker_seconds(worker: Worker) -> tuple[float, float]:
    """Wall and CPU seconds for an event, between two scrapes at which there was still a backlog."""
    worker.wait_for("events_learned_total", 1)
    marks = []
    while not marks or marks[-1][1] - marks[0][1] < _SECONDS:
        scrape = worker.scrape()
        learned = scrape.sum("lifetime_events")
        if learned == BACKLOG:
            break
        marks.append((learned, time.perf_counter(), scrape.process("cpu_seconds_total")))
        time.sleep(0.5)
    events, wall, cpu = np.subtract(marks[-1], marks[0])
    return wall / events, cpu / events


def latencies(
    kafka: Kafka, topic: str, answers: str, events: list[bytes], rate: int = _RATE
) -> np.ndarray:
    """Milliseconds from event to prediction, after a second of warming up."""
    producer, consumer = kafka.producer(**{"linger.ms": 0}), kafka.consumer(answers)
    sent, arrived = np.zeros(len(events)), np.full(len(events), np.nan)

    def send() -> None:
        start = time.perf_counter()
        for i, event in enumerate(events):
            time.sleep(max(0, start + i / rate - time.perf_counter()))
            sent[i] = time.perf_counter()
            producer.produce(topic, event)
        producer.flush()

    threading.Thread(target=send, daemon=True).start()
    while np.isnan(arrived[-1]):
        message = consumer.poll(30)
        if message is None:
            raise TimeoutError("no prediction for 30 s")
        if not message.error():
            arrived[msgspec.json.decode(message.value())["id"]] = time.perf_counter()
    consumer.close()
    return (arrived - sent)[rate:] * 1000


def throughput(kafka: Kafka, folder: Path, topic: str, models: list[str]) -> Iterator[list[str]]:
    """The agents take turns, since a machine's pace may change. Each figure is a median."""

    def seconds(model: str, learning: str) -> tuple[float, float]:
        with start_worker(kafka, folder, topic, model, learning=learning) as worker:
            return worker_seconds(worker)

    agents = {"Faust agent that does nothing": partial(idle_seconds, kafka, topic)}
    for model in models:
        agents[f"`{model}`"] = partial(seconds, model, "partition")
        agents[f"`{model}`, shared"] = partial(seconds, model, "shared")
    rounds = [[agent() for agent in agents.values()] for _ in range(_ROUNDS)]
    medians = np.median(rounds, axis=0)
    for agent, (wall, cpu) in zip(agents, medians, strict=True):
        yield [agent, f"{1 / wall:,.0f}", f"{medians[0, 0] / wall:.1f}", f"{cpu * 1e6:.1f}"]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("streams", type=Path, help="the folder with the raw streams")
    options = parser.parse_args()
    events = elec_events(options.data, BACKLOG)
    flights = readers.read(options.streams / "flights.csv.gz", ignore=["label_known_at"])
    streams = {"elec": (events, [_TREES, _RAW]), "flights": (repeated(flights, BACKLOG), [_RAW])}
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        folder, rows = Path(name), []
        for stream, (values, models) in streams.items():
            kafka.send(topic := kafka.topic(), values)
            rows += ([stream, *row] for row in throughput(kafka, folder, topic, models))
        common.print_table(
            ["Stream", "Agent", "Events/s", "Times the idle agent", "CPU µs an event"], rows
        )
        rows = []
        for model in (_TREES, _RAW):
            topic, answers = kafka.topic(), kafka.topic()
            with start_worker(kafka, folder, topic, model, predictions=answers) as worker:
                worker.wait_ready()
                found = latencies(kafka, topic, answers, events[: 12 * _RATE])
            rows.append([f"`{model}`", *(f"{ms:.1f}" for ms in np.percentile(found, [50, 99]))])
        common.print_table([f"At {_RATE:,} events/s", "Median ms", "99th percentile ms"], rows)


if __name__ == "__main__":
    main()
