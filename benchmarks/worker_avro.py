"""A worker's throughput on Avro from a schema registry, beside the same events in JSON."""

import json
import tempfile
from pathlib import Path

from benchmarks import common
from benchmarks.worker import BACKLOG, elec_events, start_worker, worker_seconds
from tests.servers.kafka import Kafka
from tests.servers.registry import Registry

_AVRO_TYPES = {int: "double", float: "double", str: "string"}


def main() -> None:
    events = elec_events(common.parser(__doc__).parse_args().data, BACKLOG)
    types = {name: _AVRO_TYPES[type(value)] for name, value in json.loads(events[0]).items()}
    seconds = {}
    with (
        tempfile.TemporaryDirectory() as name,
        Kafka(Path(name) / "kafka") as kafka,
        Registry(name) as registry,
    ):
        write = registry.avro("elec", types | {"id": "long"})
        for kind, values, settings in (
            ("JSON", events, {}),
            (
                "Avro",
                (write(json.loads(e)) for e in events),
                {"schema_registry": {"url": registry.url}},
            ),
        ):
            kafka.send(topic := kafka.topic(), values)
            with start_worker(kafka, Path(name), topic, "BoostedTrees()", **settings) as worker:
                seconds[kind] = worker_seconds(worker)
    common.print_table(
        ["Records", "Events/s", "Share of JSON's", "CPU µs an event"],
        (
            [kind, f"{1 / wall:,.0f}", f"{seconds['JSON'][0] / wall:.2f}", f"{cpu * 1e6:.1f}"]
            for kind, (wall, cpu) in seconds.items()
        ),
    )


if __name__ == "__main__":
    main()
