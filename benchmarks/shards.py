"""What shards give and cost, on Apache Kafka.

`DATA` holds payments.jsonl, chargebacks.jsonl, customers.jsonl and truth.csv, which has each id's
`label`. Payments go to 8 partitions by card, chargebacks to 3 by id, and customers to 2 by card.
PR AUC is that of all prediction records against the truth.
"""

import heapq
import json
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from confluent_kafka import TopicPartition
from sklearn.metrics import average_precision_score

from benchmarks import common
from benchmarks.worker_payments import DAY, SETTINGS
from tests.servers.kafka import Kafka
from tests.servers.worker import STREAMBOOST, Worker, write_pipeline

LIVE_RATE = 1000  # records a second
FILES = {"payments": "card", "chargebacks": "id", "customers": "card"}  # with their keys


class Bench(NamedTuple):
    data: Path
    folder: Path
    kafka: Kafka

    def lines(self, name: str) -> list[bytes]:
        return (self.data / f"{name}.jsonl").read_bytes().splitlines()

    def topics(self, partitions: int = 8) -> dict[str, str]:
        return dict(zip(FILES, map(self.kafka.topic, (partitions, 3, 2)), strict=True))

    def send(self, topics: dict[str, str], rate: float | None = None) -> None:
        """All three files, in the order of their times."""
        producer = self.kafka.producer(partitioner="murmur2_random")
        files = ([(json.loads(line), name, line) for line in self.lines(name)] for name in FILES)
        start = time.monotonic()
        for i, (row, name, line) in enumerate(heapq.merge(*files, key=lambda r: r[0]["time"])):
            if i % (10 if rate else 10_000) == 0:
                producer.poll(0) if rate else producer.flush()
                time.sleep(max(0, start + i / rate - time.monotonic()) if rate else 0)
            producer.produce(topics[name], line, row[FILES[name]])
        producer.flush()

    def pipeline(self, topics: dict[str, str], table: bool = True, **more: object) -> Path:
        """A new one, whose models start from the same seed as every other's."""
        name = f"p{uuid.uuid4().hex[:8]}"
        return write_pipeline(
            self.folder / f"{name}.toml",
            name=name,
            broker=self.kafka.address,
            topic=topics["payments"],
            models={"champion": "StreamBoost(seed=1)"},
            labels={
                "topic": topics["chargebacks"],
                "max_wait_seconds": 14 * DAY,
                "default": "fine",
            },
            tables={"customer": {"topic": topics["customers"], "by": "card"}} if table else None,
            **SETTINGS | more,
        )

    @contextmanager
    def workers(self, path: Path, count: int) -> Iterator[list[Worker]]:
        with ExitStack() as stack:
            yield [stack.enter_context(Worker(path)) for _ in range(count)]

    def wait(self, path: Path, worker: Worker) -> None:
        """Until all is predicted. Progress is read from Kafka, as a scrape costs a worker time."""
        topic, count = f"{path.stem}-predictions", len(self.lines("payments"))
        consumer = self.kafka.consumer(topic)
        tps = [TopicPartition(topic, tp.partition) for tp in consumer.assignment()]
        consumer.unassign()

        def done() -> bool:
            return sum(consumer.get_watermark_offsets(tp)[1] for tp in tps) >= count

        worker.wait_until(done, "predictions", 1800, 0.5)
        consumer.close()

    def pr_auc(self, records: Iterable[bytes]) -> float:
        chances = {r["id"]: r["probabilities"].get("fraud", 0) for r in map(json.loads, records)}
        truth = pd.read_csv(self.data / "truth.csv")
        return average_precision_score(truth.label == "fraud", [chances[i] for i in truth.id])

    def streamed(self, path: Path) -> float:
        return self.pr_auc(m.value() for m in self.kafka.read(f"{path.stem}-predictions"))

    def back_test(self, table: bool = True, **more: object) -> float:
        path, out = (
            self.pipeline({name: name for name in FILES}, table, **more),
            self.folder / "out",
        )
        options = ["--labels", self.data / "chargebacks.jsonl", "--key", "card"]
        options += ["--table", f"customer={self.data / 'customers.jsonl'}"] * table
        command = [*STREAMBOOST, "evaluate", self.data / "payments.jsonl", "--pipeline", path]
        subprocess.run([*command, *options, "--predictions", out], check=True, capture_output=True)
        return self.pr_auc(out.read_bytes().splitlines())


def fidelity(bench: Bench) -> None:
    """One shard and two workers, beside the back-test."""
    rows = {"back-test without the table": bench.back_test(False), "back-test": bench.back_test()}
    for name, rate in ("backlog", None), ("live", LIVE_RATE):
        path = bench.pipeline(topics := bench.topics())
        if not rate:
            bench.send(topics)
        with bench.workers(path, 2) as workers:
            for worker in workers:
                worker.wait_ready(900)
            if rate:
                bench.send(topics, rate)
            bench.wait(path, workers[0])
        rows[name] = bench.streamed(path)
    common.print_table(["Run", "PR AUC"], ([name, f"{auc:.4f}"] for name, auc in rows.items()))


def scaling(bench: Bench) -> None:
    """CPU time for one backlog. It is sent while the workers are frozen, so none starts early."""
    rows = []
    for shards, share in (1, 1.0), (1, 0.1), (4, 0.1):
        settings = {"shards": shards, "learn_share": share}
        path = bench.pipeline(topics := bench.topics(), **settings, session_seconds=120)
        with bench.workers(path, shards) as workers:

            def settled() -> bool:
                return all(
                    w.get("/ready")[0] == 200 and w.scrape().sum("shards") == 1 for w in workers
                )

            workers[0].wait_until(settled, "a shard each", 600, 0.5)
            before = [worker.scrape().process("cpu_seconds_total") for worker in workers]
            for worker in workers:
                worker.send_signal(signal.SIGSTOP)
            bench.send(topics)
            for worker in workers:
                worker.send_signal(signal.SIGCONT)
            bench.wait(path, workers[0])
            after = [worker.scrape().process("cpu_seconds_total") for worker in workers]
        seconds = max(map(float.__sub__, after, before))
        rows.append([shards, share, seconds, bench.streamed(path)])
    common.print_table(
        ["Shards", "`learn_share`", "Most CPU s of a worker", "Of the first", "PR AUC"],
        (
            [shards, share, f"{cpu:.1f}", f"{cpu / rows[0][2]:.2f}", f"{auc:.3f}"]
            for shards, share, cpu, auc in rows
        ),
    )
    print(f"The back-test of the last has a PR AUC of {bench.back_test(**settings):.3f}.")


def memory(bench: Bench) -> None:
    """The peak of one worker's resident memory on the backlog, from Linux's /proc."""
    rows = []
    for partitions in 1, 16, 256:
        bench.send(topics := bench.topics(partitions))
        with bench.workers(path := bench.pipeline(topics), 1) as (worker,):
            bench.wait(path, worker.wait_ready())
            status = Path(f"/proc/{worker.popen.pid}/status").read_text()
            cpu = worker.scrape().process("cpu_seconds_total")
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
        rows.append([partitions, f"{peak:.0f}", f"{cpu:.1f}", f"{bench.streamed(path):.4f}"])
    common.print_table(["Partitions", "Peak resident MB", "CPU s with the start", "PR AUC"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder) / "kafka") as kafka:
        common.run_parts(
            common.parser(__doc__),
            [fidelity, scaling, memory],
            lambda options: Bench(options.data.absolute(), Path(folder), kafka),
        )


if __name__ == "__main__":
    main()
