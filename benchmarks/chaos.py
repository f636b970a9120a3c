"""Seeded faults, one after another, on three brokers and three workers while events keep coming.

Labels come late, on their own topic. At the end every model must equal, bit for bit, one that has
learned its partition's events outside any worker, and every event must have a prediction.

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
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import common
from tests.servers.kafka import ThreeBrokers
from tests.servers.process import wait_until
from tests.servers.worker import Worker, write_pipeline
from tests.stream.support import MODEL, events, reference, stored_models, streaming, wait_stored

_PARTITIONS = 6
_WORKERS = 3
_RATE = 20
_STUCK_SECONDS = 400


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

    def __init__(self, kafka: ThreeBrokers, path: Path, rng: random.Random) -> None:
        self._kafka, self._path, self._rng = kafka, path, rng
        self.started: list[Worker] = []
        self._link_store("store")
        self.workers = [self._start() for _ in range(_WORKERS)]

    def worker_killed(self) -> None:
        self._take_worker().kill()

    def worker_restarted(self) -> None:
        self._take_worker().stop()

    def worker_frozen(self) -> None:
        self._freeze(self._rng.choice(self.workers))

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
    "worker_frozen": 5,
    "broker_killed": 1,
    "broker_restarted": 1,
    "broker_frozen": 5,
    "store_away": 4,
    "store_away_and_worker_killed": 1,
}


def settle(faults: Faults, answers: Answers, sent: list) -> tuple[float, float]:
    """Seconds until every partition answers, and until every worker is ready with its share."""
    start, goal = time.monotonic(), len(sent)
    faults.replace_workers()
    wait_until(lambda: min(answers.newest) >= goal, "predictions", _STUCK_SECONDS)
    recovered = time.monotonic() - start
    for worker in faults.workers:
        worker.wait_ready(_STUCK_SECONDS).wait_for("partitions", 1, _STUCK_SECONDS)
    return recovered, time.monotonic() - start


def run(kafka: ThreeBrokers, folder: Path, count: int, rng: random.Random) -> None:
    topic, labels, predictions = (kafka.topic(_PARTITIONS) for _ in range(3))
    settings = {"broker": kafka.address, "labels": {"topic": labels}, "models": {"m": MODEL}}
    path = write_pipeline(
        folder / "chaos.toml", name="chaos", topic=topic, predictions=predictions, **settings
    )
    deck = [kind for kind, share in _SHARES.items() for _ in range(share)]
    kinds = [kind for _ in range(0, count, len(deck)) for kind in rng.sample(deck, len(deck))]
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    times, loads = defaultdict(list), []
    answers, faults = Answers(kafka, predictions), Faults(kafka, path, rng)
    try:
        with streaming(kafka, topic, labels, _PARTITIONS, _RATE) as sent:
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
        learned = wait_stored(faults.workers[0], path, len(sent))["events"]
        wait_until(lambda: len(answers.ids) == len(sent), "every event's prediction")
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
    expected = {p: reference(MODEL, sent[p::_PARTITIONS]) for p in range(_PARTITIONS)}
    equal = sum(model == expected[p] for p, model in stored_models(path).items())
    tracebacks = sum("Traceback" in worker.log for worker in faults.started)
    print(
        f"{len(sent):,} events sent, {learned:,} learned and {len(answers.ids):,} predicted. "
        f"{equal} of {_PARTITIONS} models equal an undisturbed run's. {tracebacks} logs have a "
        f"traceback. The load was {np.mean(loads):.1f} on average, and {max(loads):.1f} at most."
    )
    if (learned, equal) != (len(sent), _PARTITIONS):
        raise SystemExit("Events were lost or learned twice.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the logs")
    options = parser.parse_args()
    reference(MODEL, events(2))  # compiles once, for all the workers
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        with ThreeBrokers(folder) as kafka:
            run(kafka, folder, options.faults, random.Random(options.seed))


if __name__ == "__main__":
    main()
