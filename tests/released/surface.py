"""What a program can see of streamboost from outside, as sorted lists of names.

`python -m tests.released.surface FILE` stores them when a release is made.
"""

import json
import sys
import tempfile
from pathlib import Path

import click

from streamboost.cli.main import main
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker
from tests.stream.support import cli, events, label_of, pipeline_file, unlabelled, wait_stored

# Every setting of the release, with a value that lets a worker run.
SETTINGS = {
    "state": "state",
    "metrics": "127.0.0.1:9464",
    "predictions": True,
    "dead_letters": True,
    "create_topics": True,
    "start": "earliest",
    "if_state_lost": "refuse",
    "window": 1000,
    "events": {
        "id": "id",
        "label": "label",
        "weight": "w",
        "keep": ["*"],
        "ignore": ["note"],
        "decoder": "json:loads",
        "max_bytes": 262144,
    },
    "security": {"tls": False},
}
LABELS = {"max_waiting": 1000, "max_wait_seconds": 600, "max_early_seconds": 60, "idle_seconds": 1}


def commands(command=main, path="streamboost"):
    """Each command with each of its flags and arguments."""
    found = [
        f"{path} {name}" + " (required)" * (parameter.required and name.startswith("-"))
        for parameter in command.params
        for name in parameter.opts
    ]
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            found += commands(command.get_command(None, name), f"{path} {name}")
    return found


def keys(value, path):
    """The dotted path of every key in a JSON value."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path + "[]")}
    if not isinstance(value, dict):
        return {path}
    return {key for name, item in value.items() for key in keys(item, f"{path}.{name}")}


def running(kafka, folder):
    """The metrics, routes and JSON keys of a pipeline that has learned, with every setting set."""
    topic, labels, items = kafka.topic(), kafka.topic(), events(60)
    kafka.send(topic, [*items[:30], b"\xff", b"[]", *map(unlabelled, items[30:])])
    kafka.send(labels, map(label_of, items[30:]))
    path = pipeline_file(folder, kafka, topic, labels={"topic": labels, **LABELS}, **SETTINGS)
    with Worker(path) as worker:
        wait_stored(worker, path, len(items))
        samples = worker.scrape().samples
        routes = [r for r in ("/metrics", "/health", "/ready") if worker.get(r)[0] == 200]
    data = folder / "events.jsonl"
    data.write_text("".join(json.dumps(item) + "\n" for item in items))
    outputs = {
        "prediction": [json.loads(m.value()) for m in kafka.read(f"p-{topic}-predictions")],
        "dead letter": [json.loads(m.value()) for m in kafka.read(f"p-{topic}-dead-letters")],
        "inspect": cli("inspect", path, "--json").stdout.replace(topic, "T").replace(labels, "L"),
        "evaluate": cli("evaluate", data, "--json").stdout,
        "produce": cli(
            "produce", data, "--broker", kafka.address, "--topic", topic, "--json"
        ).stdout,
        "models": cli("models", "--json").stdout,
    }
    values = {name: json.loads(v) if isinstance(v, str) else v for name, v in outputs.items()}
    metrics = {
        f"{sample.name}{{{','.join(sorted(sample.labels))}}}"
        for sample in samples
        if sample.name.startswith("streamboost_")
    }
    found = {key for name, value in values.items() for key in keys(value, name)}
    return {"metrics": sorted(metrics), "routes": routes, "keys": sorted(found)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name) / "kafka") as broker:
        surface = {"commands": commands(), **running(broker, Path(name))}
    Path(sys.argv[1]).write_text(json.dumps(surface, indent=0) + "\n")
