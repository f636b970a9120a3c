"""`streamboost run` as a child process, and its metrics as Prometheus would scrape them."""

import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.servers.process import HOST, Process, free_port

STREAMBOOST = (sys.executable, "-m", "streamboost")
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def write_pipeline(path, **settings):
    """Write a pipeline file. Dicts become tables, and None leaves a setting out."""
    lines = [f"{key} = {_toml(value)}\n" for key, value in settings.items() if value is not None]
    Path(path).write_text("".join(lines))
    return Path(path)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, default=str)


class Scrape:
    """One answer of a metrics endpoint."""

    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def select(self, name, **labels):
        """The samples of `streamboost_<name>` that carry these labels."""
        return [
            sample
            for sample in self.samples
            if sample.name == f"streamboost_{name}"
            and all(sample.labels.get(key) == str(value) for key, value in labels.items())
        ]

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def process(self, name):
        """One of the standard `process_<name>` metrics."""
        return next(sample.value for sample in self.samples if sample.name == f"process_{name}")


class Worker(Process):
    """A running `streamboost run`, with its metrics at `address`.

    `command` starts another program instead, which must serve its metrics at `address`.
    """

    def __init__(self, pipeline, env=None, address=None, command=None, options=()):
        pipeline = Path(pipeline)
        self.address = address or f"{HOST}:{free_port()}"
        super().__init__(
            command or [*STREAMBOOST, "run", pipeline, "--metrics", self.address, *options],
            pipeline.with_name(f"worker-{self.address.rpartition(':')[2]}.log"),
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true", **(env or {})},
            cwd=pipeline.parent,
        )

    def get(self, route):
        """The status and body of a route; status 0 while nothing listens."""
        try:
            with _OPENER.open(f"http://{self.address}{route}", timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def scrape(self):
        return Scrape(self.get("/metrics")[1])

    def wait_ready(self, timeout=240):
        self.wait_until(lambda: self.get("/ready")[0] == 200, "readiness", timeout)
        return self

    def wait_for(self, name, at_least, timeout=240, **labels):
        """Return the first scrape in which a metric's samples add up to `at_least`."""

        def reached():
            scrape = self.scrape()
            return scrape if scrape.sum(name, **labels) >= at_least else None

        return self.wait_until(reached, f"{name} >= {at_least}", timeout, interval=0.2)
