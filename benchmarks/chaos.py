"""Seeded faults, one after another, on three brokers and three workers while events keep coming.

The events have eight partitions and are keyed by card, their late labels three, keyed by id, and a
table of customers two. A deploy restarts the workers in turn, and adds or removes a champion.

At the end every event must have a prediction, and must have been learned once. Each has a random
weight, so the weights that a naive Bayes model has summed are a checksum of what it has learned.

Recovery runs from the moment the cluster is well (a broker is back in sync, a frozen worker is
thawed, the store is back, or a worker has just been killed) until each partition has predicted an
event that was sent after that moment. The next fault waits until every worker is ready too.
SIGTERM ends the run after the fault under way, with the checks.
"""

import argparse
import os
import random
import signal
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import common
from streamboost.core import container
from streamboost.core.saved import dumps
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.stored import stored_model
from tests.servers.kafka import ThreeBrokers
from tests.servers.process import wait_until
from tests.servers.worker import Worker, write_pipeline
from tests.stream.support import MODEL, OTHER, encode, event, label_of, unlabelled, wait_stored

_PARTITIONS, _LABEL_PARTITIONS, _TABLE_PARTITIONS = 8, 3, 2
_WORKERS = 3
_RATE = 20
_CARDS = 400
_LABEL_DELAY = 200  # events
_STUCK_SECONDS = 400
_MODELS = {"m": MODEL, "checksum": "GaussianNB()"}


@contextmanager
def streaming(kafka: ThreeBrokers, topic: str, labels: str, table: str) -> Iterator[list[dict]]:
    """Send until the block ends. Yields the list of the events sent."""
    timeouts = {"request.timeout.ms": 5000, "socket.timeout.ms": 5000}
    producer = kafka.producer(**timeouts, **{"topic.metadata.refresh.interval.ms": 1000})
    sent, stop, rng = [], threading.Event(), random.Random(0)

    def send_label(item: dict) -> None:
        producer.produce(labels, encode(label_of(item)), str(item["id"]))

    def run() -> None:
        while not stop.wait(1 / _RATE):
            i, card = len(sent), f"c{rng.randrange(_CARDS)}"
            if i % 10 == 0:
                producer.produce(table, encode(rng.choice([None, {"tier": i % 3}])), card)
            sent.append(event(i) | {"card": card, "weight": 1 + rng.randrange(2**20) / 2**20})
            producer.produce(topic, encode(unlabelled(sent[i])), card)
            if i >= _LABEL_DELAY:
                send_label(sent[i - _LABEL_DELAY])
        for item in sent[-_LABEL_DELAY:]:
            send_label(item)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
    if producer.flush(120):
        raise SystemExit("The producer could not send everything.")


class Answers(threading.Thread):
    """Follows the predictions topic."""

    def __init__(self, kafka: ThreeBrokers, topic: str) -> None:
        super().__init__(daemon=True)
        self.ids: set[int] = set()
        self.newest = [-1] * _PARTITIONS
        self.longest_gap = 0.0  # between two new predictions of one partition
        self.stopped = threading.Event()
        self._consumer = kafka.consumer(
            topic, log_level=0, **{"topic.metadata.refresh.interval.ms": 1000}
        )
        self.start()

    def run(self) -> None:
        heard: dict[int, float] = {}
        while not self.stopped.is_set():
            for message in self._consumer.consume(1000, 0.1):
                if not message.error():
                    number, now = message.partition(), time.monotonic()
                    self.ids.add(identity := msgspec.json.decode(message.value())["id"])
                    if identity > self.newest[number]:
                        self.longest_gap = max(self.longest_gap, now - heard.get(number, now))
                        self.newest[number], heard[number] = identity, now
        self._consumer.close()


class Faults:
    """Each public method does one harm, and returns once that has ended."""

    def __init__(self, kafka: ThreeBrokers, path: Path, settings: dict, rng: random.Random) -> None:
        self._kafka, self._path, self._settings, self._rng = kafka, path, settings, rng
        self._models = _MODELS
        write_pipeline(path, **settings, models=_MODELS)
        self.started: list[Worker] = []
        self._link_store("store")
        self.workers = [self._start() for _ in range(_WORKERS)]

    def worker_killed(self) -> None:
        self._take_worker().kill()

    def worker_restarted(self) -> None:
        self._take_worker().stop()

    def worker_frozen(self) -> None:
        self._freeze(self._rng.choice(self.workers))

    def rolling_deploy(self) -> None:
        self._models = _MODELS if "new" in self._models else {"new": OTHER} | _MODELS
        write_pipeline(self._path, **self._settings, models=self._models)
        for _ in range(_WORKERS):
            self.workers.pop(0).stop()
            self.workers.append(self._start().wait_ready(_STUCK_SECONDS))

    def broker_killed(self) -> None:
        node = self._node()
        node.process.kill()
        time.sleep(self._rng.uniform(0, 5))
        node.start()

    def broker_restarted(self) -> None:
        self._node().restart()

    def broker_frozen(self) -> None:
        self._freeze(self._node().process)

    def store_away(self) -> None:
        self._link_store("state")  # to itself, so that every use of it fails
        time.sleep(self._rng.uniform(2, 8))
        self._link_store("store")

    def store_away_and_worker_killed(self) -> None:
        self._link_store("state")
        self._take_worker().kill()
        time.sleep(self._rng.uniform(5, 15))
        self._link_store("store")

    def replace_workers(self) -> None:
        self.workers += [self._start() for _ in range(_WORKERS - len(self.workers))]

    def _start(self) -> Worker:
        self.started.append(Worker(self._path))
        return self.started[-1]

    def _take_worker(self) -> Worker:
        return self.workers.pop(self._rng.randrange(len(self.workers)))

    def _node(self):
        return self._rng.choice(list(self._kafka.nodes.values()))

    def _freeze(self, process) -> None:
        """For less or more than the 9 s of a broker's session and the 10 s of a worker's."""
        process.send_signal(signal.SIGSTOP)
        time.sleep(self._rng.uniform(2, 20))
        process.send_signal(signal.SIGCONT)

    def _link_store(self, target: str) -> None:
        self._path.with_name("store").mkdir(exist_ok=True)
        self._path.with_name("link").symlink_to(target)
        self._path.with_name("link").replace(self._path.with_name("state"))


# Of every 20. Starting a broker takes the longest.
_SHARES = {
    "worker_killed": 2,
    "worker_restarted": 1,
    "worker_frozen": 4,
    "rolling_deploy": 2,
    "broker_killed": 1,
    "broker_restarted": 1,
    "broker_frozen": 4,
    "store_away": 4,
    "store_away_and_worker_killed": 1,
}


def settle(faults: Faults, answers: Answers, sent: list) -> tuple[float, float]:
    """Seconds until every partition answers, and until every worker is ready."""
    start, goal = time.monotonic(), len(sent)
    faults.replace_workers()
    wait_until(lambda: min(answers.newest) >= goal, "predictions", _STUCK_SECONDS)
    recovered = time.monotonic() - start
    for worker in faults.workers:
        worker.wait_ready(_STUCK_SECONDS)
    return recovered, time.monotonic() - start


def run(kafka: ThreeBrokers, folder: Path, count: int, shards: int, rng: random.Random) -> None:
    topic, predictions = kafka.topic(_PARTITIONS), kafka.topic(_PARTITIONS)
    labels = kafka.topic(_LABEL_PARTITIONS)
    table = kafka.topic(_TABLE_PARTITIONS, configs={"cleanup.policy": "compact"})
    path, settings = (
        folder / "chaos.toml",
        {
            "name": "chaos",
            "broker": kafka.address,
            "topic": topic,
            "predictions": predictions,
            "shards": shards,
            "events": {"weight": "weight", "ignore": ["card"]},
            "features": {"payments": {"by": "card", "seconds": 600}},
            "tables": {"customer": {"topic": table, "by": "card"}},
            "labels": {"topic": labels},
        },
    )
    deck = [kind for kind, share in _SHARES.items() for _ in range(share)]
    kinds = [kind for _ in range(0, count, len(deck)) for kind in rng.sample(deck, len(deck))]
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    times, loads = defaultdict(list), []
    answers, faults = Answers(kafka, predictions), Faults(kafka, path, settings, rng)
    try:
        with streaming(kafka, topic, labels, table) as sent:
            settle(faults, answers, sent)
            for number, kind in enumerate(kinds[:count], 1):
                answers.longest_gap = 0.0
                getattr(faults, kind)()
                if kind.startswith("broker"):
                    wait_until(kafka.in_sync, "the brokers", _STUCK_SECONDS, interval=0.5)
                times[kind].append((*settle(faults, answers, sent), answers.longest_gap))
                loads.append(os.getloadavg()[0])
                figures = ", ".join(f"{seconds:.1f}" for seconds in times[kind][-1])
                print(f"{number} {kind}: {figures} s, at a load of {loads[-1]:.1f}", flush=True)
                if ending.is_set():
                    break
        scored = wait_stored(faults.workers[0], path, len(sent))["events"]
        wait_until(lambda: len(answers.ids) == len(sent), "every event's prediction")
        for worker in faults.workers:
            worker.stop()
    finally:
        answers.stopped.set()
        answers.join()
        for worker in faults.started:
            worker.kill()
    common.print_table(
        ["Fault", "Times", "Median recovery s", "Longest", "Until all are ready", "Longest gap"],
        (
            [
                kind.replace("_", " "),
                len(times[kind]),
                f"{np.median(times[kind], axis=0)[0]:.1f}",
                *(f"{seconds:.1f}" for seconds in np.max(times[kind], axis=0)),
            ]
            for kind in _SHARES
            if kind in times
        ),
    )
    summed = weights_learned(path)
    expected = sum(item["weight"] for item in sent)  # exact in any order, as they have 21 bits
    tracebacks = sum("Traceback" in worker.log for worker in faults.started)
    print(
        f"{len(sent):,} events sent, {scored:,} scored and {len(answers.ids):,} predicted. "
        f"Their weights sum to {expected}, and those learned to {summed}. {tracebacks} logs have a "
        f"traceback. The load was {np.mean(loads):.1f} on average, and {max(loads):.1f} at most."
    )
    if (scored, summed) != (len(sent), expected):
        raise SystemExit("Events were lost or learned twice.")


def weights_learned(path: Path) -> float:
    model, _ = stored_model(Pipeline.from_file(path), "checksum")
    arrays = container.unpack(dumps(model), "model", 99).arrays
    return float(next(a for name, a in arrays.items() if name.endswith("models.counts")).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        with ThreeBrokers(folder) as kafka:
            run(kafka, folder, options.faults, options.shards, random.Random(options.seed))


if __name__ == "__main__":
    main()
