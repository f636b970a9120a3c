"""What it costs a worker that very many events wait for their label, on Apache Kafka.

A pipeline with the settings of payments.toml learns 20,000 payments. Its join is then filled, in a
process of its own, with copies of 4,000 more under new ids and times, which skip the model. A
worker starts from that state, and gets 100 events a second. Each pushes the oldest out of its wait.
"""

import argparse
import multiprocessing
import os
import random
import re
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import common
from benchmarks.worker import latencies
from streamboost.core.jit import Ints
from streamboost.core.labels import NO_LABEL
from streamboost.features.nested import flatten
from streamboost.pipeline.join import ARRIVAL
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps
from streamboost.scoring.predictions import Predictions
from streamboost.scoring.segments import no_keys
from streamboost.stream.state.store import Store
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline
from tests.stream.support import offline_worker

_FRAUD = tomllib.loads(Path(__file__).with_name("payments.toml").read_text())
_RATE, _SECONDS, _START = 100, 60, 1_790_812_800
_LEARNED, _COPIED, _SAVED_EVERY, _EVENTS_A_LABEL = 20_000, 4000, 400_000, 200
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


@dataclass
class _Replay:
    """Stands in for the models while the join is filled."""

    predictions: Predictions
    stops_events = False

    def predict(self, steps: Steps, learned: int) -> tuple[Predictions, Ints, Ints]:
        asked = int(np.count_nonzero(steps.ask))
        return self.predictions[:asked], np.ones(asked, np.int64), no_keys(asked)

    def score(self, labels: Ints, predictions: Predictions, segments: Ints) -> None:
        pass


def fill(path: Path, stop: int) -> int:
    """Add events up to the number `stop` to the stored state. Returns the peak resident bytes."""
    worker = offline_worker(Pipeline.from_file(path))
    snapshot, rng = worker.store.latest(0), np.random.default_rng(1)
    shard = worker.build_shard(snapshot.origin, snapshot)
    join, samples = shard.join, random.Random(2)
    fields = [flatten(msgspec.json.decode(payment(samples, 0, i / _RATE))) for i in range(_COPIED)]
    rows = shard._reader.read([{k: v for k, v in x.items() if k != "id"} for x in fields])
    made = shard.models.peek(rows, shard.task)
    replay = _Replay(made.concatenate([made] * len(shard.board.names), axis=1))
    for start in range(_LEARNED, stop, _COPIED):
        events = np.zeros(_COPIED, ARRIVAL)
        events["number"] = shard.numbering.assign_places(np.full(_COPIED, _LEARNED - 1))
        events["key"], events["label"] = rng.integers(1, 2**63, _COPIED), NO_LABEL
        events["time"] = _START + (start + np.arange(_COPIED)) / _RATE
        labels = events[::_EVENTS_A_LABEL].copy()
        labels["is_label"], labels["label"] = True, join.coding.encode(["fraud"])[0]
        labels["time"] = events["time"][-1]
        join.match(np.concatenate([events, labels], dtype=ARRIVAL), time.time())
        join.add_rows(rows, np.ones(_COPIED))
        join.run(replay)
        if start % _SAVED_EVERY == 0 or start + _COPIED >= stop:
            worker.store.save(shard.snapshot())
    return peak_bytes(os.getpid())


def peak_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def measure(kafka: Kafka, folder: Path, waiting: int, model: str) -> list[str]:
    rng, filled = random.Random(1), waiting + _LEARNED
    topic, labels, answers = kafka.topic(), kafka.topic(), kafka.topic()
    wait = {"topic": labels, "max_wait_seconds": waiting / _RATE}
    settings = _FRAUD | {"broker": kafka.address, "topic": topic, "name": topic, "serve": None}
    settings |= {"labels": _FRAUD["labels"] | wait, "models": {"m": model}}
    settings["state"] = str(folder / "state")
    kafka.send(topic, (payment(rng, f"old{i}", i / _RATE) for i in range(_LEARNED)))
    frauds = range(0, _LEARNED, _EVENTS_A_LABEL)
    kafka.send(
        labels, ({"id": f"old{i}", "time": _START + i / _RATE, "label": "fraud"} for i in frauds)
    )
    path = write_pipeline(folder / "p.toml", **settings, predictions=False)
    with Worker(path) as worker:
        worker.wait_for("offset", _LEARNED, topic=topic)
        worker.stop()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        filling = pool.submit(fill, path, filled).result()

    path = write_pipeline(folder / "p.toml", **settings, predictions=answers)
    live = [payment(rng, i, (filled + i) / _RATE) for i in range(_RATE * _SECONDS)]
    started = time.perf_counter()
    with Worker(path) as worker:
        worker.wait_ready()
        restart = time.perf_counter() - started
        time.sleep(2)
        before, snapshots = files(folder), worker.scrape().sum("snapshots_total")
        found = latencies(kafka, topic, answers, live, _RATE)
        scrape, peak = worker.scrape(), peak_bytes(worker.popen.pid)
    new = {path: size for path, size in files(folder).items() if path not in before}
    segments = sum(size for path, size in new.items() if path.parent.name == "segments")
    last = Store(Pipeline.from_file(path)).latest(0, segments=False)
    beyond = new[max(p for p in new if p.suffix == ".snapshot")] - sum(last.model_bytes.values())
    written = beyond + segments / (scrape.sum("snapshots_total") - snapshots)
    return [
        f"{scrape.sum('waiting_events'):,.0f}",
        f"{max(filling, peak) / 1e6:.0f}",
        f"{sum(files(folder).values()) / 1e6:.0f}",
        f"{restart:.0f}",
        f"{written / 1e6:.1f}",
        *(f"{ms:.1f}" for ms in np.percentile(found, [50, 99])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("waiting", type=int, nargs="*", default=[20_000, 20_000_000])
    parser.add_argument("--model", default="StreamBoost()")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        common.print_table(
            [
                "Waiting",
                "Peak resident MB",
                "Stored MB",
                "Seconds to restart",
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
