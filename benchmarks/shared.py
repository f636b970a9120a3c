"""Accuracy of 16 partitions that share a model, beside one partition's, on Apache Kafka.

Two workers get the events at 1,000 a second, and then as a backlog. One partition's figure is
`evaluate --pipeline`'s, which equals a worker's.
"""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks import common
from streamboost import readers
from tests.servers.kafka import Kafka
from tests.servers.worker import STREAMBOOST, Worker, write_pipeline

_PARTITIONS, _RATE = 16, 1000


def read(data: Path, streams: Path, name: str) -> list[bytes]:
    if name == "adult":
        rows = list(readers.read(streams / "adult.csv.gz"))
    else:
        X, y = common.read_stream(data, name)
        rows = [
            ({f"x{j}": v for j, v in enumerate(x)}, label)
            for x, label in zip(X.tolist(), y.tolist(), strict=True)
        ]
    return [msgspec.json.encode({"id": i, **x, "label": y}) for i, (x, y) in enumerate(rows)]


def alone(folder: Path, events: list[bytes], model: str) -> dict:
    (folder / "events.jsonl").write_bytes(b"\n".join(events))
    path = write_pipeline(folder / "alone.toml", name="alone", topic="t", models={"m": model})
    command = [*STREAMBOOST, "evaluate", folder / "events.jsonl", "--pipeline", path, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["models"][
        "m"
    ]


def shared(kafka: Kafka, folder: Path, events: list[bytes], model: str, live: bool) -> dict:
    topic, producer = kafka.topic(_PARTITIONS), kafka.producer(**{"linger.ms": 0})
    settings = {"name": topic, "topic": topic, "broker": kafka.address, "models": {"m": model}}
    path = write_pipeline(folder / f"{topic}.toml", **settings, learning="shared")

    owners = random.Random(1).choices(range(_PARTITIONS), k=len(events))

    def send() -> None:
        start = time.perf_counter()
        for i, (event, number) in enumerate(zip(events, owners, strict=True)):
            time.sleep(max(0, start + i / _RATE - time.perf_counter()) if live else 0)
            producer.produce(topic, event, partition=number)
        producer.flush()

    if not live:
        send()
    with Worker(path) as first, Worker(path) as second:
        workers = first, second
        if live:
            first.wait_until(
                lambda: all(
                    w.scrape().sum("partitions") == 8 and w.get("/ready")[0] == 200 for w in workers
                ),
                "both workers",
                600,
                0.5,
            )
            send()
        for worker in workers:
            worker.wait_for("shared_examples", len(events), 600)
        for worker in workers:
            worker.stop()
    command = [*STREAMBOOST, "inspect", path, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["models"][
        "m"
    ]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("streams", type=Path, help="the folder with the raw streams")
    parser.add_argument("names", nargs="*", default=["pendigits", "weather", "adult"])
    parser.add_argument("--model", default="StreamBoost(seed=1)")
    options = parser.parse_args()

    def row(kafka: Kafka, folder: Path, name: str) -> list[str]:
        events, model = read(options.data, options.streams, name), options.model
        found = [
            alone(folder, events, model),
            *(shared(kafka, folder, events, model, live) for live in (True, False)),
        ]
        return [name, *(f"{100 * f['accuracy']:.1f} / {f['log_loss']:.3f}" for f in found)]

    header = [
        "Accuracy in percent / log loss",
        "1 partition",
        "16 shared, live",
        "16 shared, backlog",
    ]
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        common.print_table(header, (row(kafka, Path(name), n) for n in options.names))


if __name__ == "__main__":
    main()
