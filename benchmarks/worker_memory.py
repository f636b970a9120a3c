"""A worker's resident memory over five million awkward events, on Apache Kafka.

Every event of elec gets a new id, a new feature name and a new category. Half come with their
label, a quarter get it 500 events later and a quarter never do; one in 1,000 is broken JSON.
"""

import tempfile
from pathlib import Path

import msgspec

from benchmarks import common
from streamboost import readers
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline

_STEP = 500_000
_STEPS = 10
_DELAY = 500


def main() -> None:
    rows = list(readers.read(common.parser(__doc__).parse_args().data / "elec.csv"))
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as kafka:
        events, labels = kafka.topic(), kafka.topic()
        pipeline = write_pipeline(
            Path(name) / "memory.toml",
            name="memory",
            broker=kafka.address,
            topic=events,
            labels={"topic": labels, "max_waiting": 20_000},
            models={"m": "OSBoost(Perceptron(), n_models=5, max_features=32)"},
        )
        producer = kafka.producer(**{"queue.buffering.max.messages": 2 * _STEP})
        table, sent = [], 0
        with Worker(pipeline) as worker:
            for step in range(_STEPS):
                for i in range(step * _STEP, (step + 1) * _STEP):
                    x, y = rows[i % len(rows)]
                    event = {
                        "id": i,
                        **x,
                        f"new{i}": 1,
                        "tag": str(i),
                        "label": y if i % 2 else None,
                    }
                    producer.produce(
                        events, b"{" if i % 1000 == 999 else msgspec.json.encode(event)
                    )
                    if i % 4 == 0 and i >= _DELAY:
                        label = {"id": i - _DELAY, "label": rows[(i - _DELAY) % len(rows)][1]}
                        producer.produce(labels, msgspec.json.encode(label))
                        sent += 1
                producer.flush()
                scrape = worker.wait_for("offset", sent + (step + 1) * _STEP, timeout=600)
                counts = (step + 1) * _STEP, scrape.sum("lifetime_events")
                megabytes = scrape.process("resident_memory_bytes") / 1e6
                table.append([f"{n:,.0f}" for n in (*counts, megabytes)])
        common.print_table(["Events", "Learned", "Resident MB"], table)


if __name__ == "__main__":
    main()
