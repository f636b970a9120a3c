"""A worker's CPU time on payments with text, windows and late labels, on Apache Kafka.

`DATA` holds payments.jsonl and chargebacks.jsonl. The pipeline has windows by card, device and
merchant, waits 14 days, flags 2% and writes its predictions. The clock runs from the first tenth of
the backlog to its end. With `--beside`, another checkout takes turns with this one.
"""

import statistics
import tempfile
import time
from pathlib import Path

from confluent_kafka import TopicPartition

from benchmarks import common
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline

HERE = Path(__file__).parent.parent
DAY = 86_400
SETTINGS = {
    "events": {"time": "time"},
    "features": {
        "card_payments_1h": {"by": "card", "seconds": 3600},
        "device_cards_1d": {"by": "device", "seconds": DAY, "distinct": "card"},
        "merchant_payments_1d": {"by": "merchant", "seconds": DAY},
    },
    "decision": {"positive": "fraud", "flag_rate": 0.02},
}


def start_worker(kafka: Kafka, folder: Path, checkout: Path, topics: list[str]) -> Worker:
    events, labels, predictions = topics
    pipeline = write_pipeline(
        folder / f"{predictions}.toml",
        name=predictions,
        broker=kafka.address,
        topic=events,
        predictions=predictions,
        labels={"topic": labels, "max_wait_seconds": 14 * DAY, "default": "fine"},
        **SETTINGS,
    )
    return Worker(pipeline, env={"PYTHONPATH": str(checkout.resolve())})


def seconds_an_event(kafka: Kafka, worker: Worker, predictions: str, count: int) -> list[float]:
    """Wall and CPU time. Progress is read from Kafka, since a scrape costs the worker time."""
    consumer, marks = kafka.consumer(predictions), []
    consumer.unassign()
    for goal in (count // 10, count):
        worker.wait_until(
            lambda: consumer.get_watermark_offsets(TopicPartition(predictions, 0))[1] >= goal,  # noqa: B023
            "predictions",
            timeout=900,
        )
        scrape = worker.scrape()
        predicted, cpu = scrape.sum("events_predicted_total"), scrape.process("cpu_seconds_total")
        marks.append((predicted, time.perf_counter(), cpu))
    consumer.close()
    events, *seconds = (end - start for start, end in zip(*marks, strict=True))
    return [total / events for total in seconds]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--beside", type=Path, help="the root of another checkout")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"this": HERE} | ({"other": options.beside} if options.beside else {})
    payments, chargebacks = (
        (options.data / f"{name}.jsonl").read_bytes().splitlines()
        for name in ("payments", "chargebacks")
    )
    runs: dict[str, list[list[float]]] = {name: [] for name in checkouts}
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder) / "kafka") as kafka:
        kafka.send(events := kafka.topic(), payments)
        kafka.send(labels := kafka.topic(), chargebacks)
        for _ in range(options.repeats):
            for name, checkout in checkouts.items():
                topics = [events, labels, kafka.topic()]
                with start_worker(kafka, Path(folder), checkout, topics) as worker:
                    runs[name].append(seconds_an_event(kafka, worker, topics[2], len(payments)))
    medians = {name: list(map(statistics.median, zip(*runs[name], strict=True))) for name in runs}
    common.print_table(
        ["Checkout", "Events/s", "CPU µs an event", "Over this one's"],
        (
            [name, f"{1 / wall:,.0f}", f"{cpu * 1e6:.0f}", f"{cpu / medians['this'][1]:.2f}"]
            for name, (wall, cpu) in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
