"""What it costs a worker that very many events wait for their label, on Apache Kafka.

A pipeline with pipelines/fraud.toml's tables is filled with waiting payments. It then gets 100
events a second, each of which pushes the oldest out of its wait, and a chargeback now and then.
"""

import argparse
import random
import tempfile
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import common
from benchmarks.worker import latencies
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.store import Store
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline

_FRAUD = tomllib.loads((Path(__file__).parents[1] / "pipelines" / "fraud.toml").read_text())
_RATE, _SECONDS, _START = 100, 60, 1_790_812_800
_WORDS = ("coffee", "grocery", "fuel", "online", "order", "ticket", "hotel", "taxi", "gift")


def payment(rng: random.Random, identity: object, second: float) -> bytes:
    return msgspec.json.encode(
        {
            "id": identity,
            "time": datetime.fromtimestamp(_START + second, UTC),
            "card": f"c{rng.randrange(50_000):05d}",
            "merchant": f"m{rng.randrange(3000):04d}",
            "trade": rng.choice((4111, 5411, 5732, 5812, 7995)),
            "amount": round(rng.lognormvariate(3.3, 1.1), 2),
            "description": f"{' '.join(rng.sample(_WORDS, 2))} #{rng.randrange(99_999)}",
            "device": {"os": rng.choice(("ios", "android", "web")), "new": rng.random() < 0.1},
        }
    )


def files(folder: Path) -> dict[Path, int]:
    return {
        path: path.stat().st_size
        for path in folder.glob("state/*/partition-0/**/*")
        if path.is_file()
    }


def measure(kafka: Kafka, folder: Path, waiting: int, model: str) -> list[str]:
    """The model has learned 20,000 events first, however many wait."""
    rng, filled = random.Random(1), waiting + 20_000
    topic, labels, answers = kafka.topic(), kafka.topic(), kafka.topic()
    wait = {"topic": labels, "max_wait_seconds": waiting / _RATE, "max_waiting": 2 * waiting}
    settings = _FRAUD | {
        "broker": kafka.address,
        "topic": topic,
        "name": topic,
        "models": {"m": model},
    }
    settings |= {"labels": _FRAUD["labels"] | wait, "learning": "partition", "serve": None}
    kafka.send(topic, (payment(rng, f"old{i}", i / _RATE) for i in range(filled)))
    frauds = range(0, filled, 200)
    kafka.send(
        labels, ({"id": f"old{i}", "time": _START + i / _RATE, "label": "fraud"} for i in frauds)
    )
    path = write_pipeline(folder / "p.toml", **settings, predictions=False)
    with Worker(path) as worker:
        worker.wait_for("offset", filled, timeout=3600, topic=topic)
        filling = worker.scrape().process("resident_memory_bytes")
        worker.stop()

    path = write_pipeline(folder / "p.toml", **settings, predictions=answers)
    live = [payment(rng, i, (filled + i) / _RATE) for i in range(_RATE * _SECONDS)]
    with Worker(path) as worker:
        worker.wait_ready()
        time.sleep(2)
        before, snapshots = files(folder), worker.scrape().sum("snapshots_total")
        found = latencies(kafka, topic, answers, live, _RATE)
        scrape = worker.scrape()
    new = {path: size for path, size in files(folder).items() if path not in before}
    segments = sum(size for path, size in new.items() if path.parent.name == "segments")
    last = Store(Pipeline.from_file(path)).latest(0, segments=False)
    beyond = new[max(p for p in new if p.suffix == ".snapshot")] - sum(last.model_bytes.values())
    written = beyond + segments / (scrape.sum("snapshots_total") - snapshots)
    memory = max(filling, scrape.process("resident_memory_bytes"))
    return [
        f"{scrape.sum('waiting_events'):,.0f}",
        f"{memory / 1e6:.0f}",
        f"{written / 1e6:.1f}",
        *(f"{ms:.1f}" for ms in np.percentile(found, [50, 99])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("waiting", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--model", default="StreamBoost()")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        common.print_table(
            [
                "Waiting",
                "Resident MB",
                "MB a snapshot, beyond its models",
                "Median ms",
                "99th percentile ms",
            ],
            (
                measure(kafka, Path(tempfile.mkdtemp(dir=name)), count, options.model)
                for count in options.waiting
            ),
        )


if __name__ == "__main__":
    main()
