"""A worker with a real store and no broker, and the commands that operate it."""

import asyncio
import time

from click.testing import CliRunner

from streamboost.cli.main import main
from streamboost.core.saved import dumps
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.runtime.assignment import OwnedShard
from streamboost.stream.state.history import iso_time
from streamboost.stream.state.snapshot import Origin, Position
from tests.servers.worker import write_pipeline
from tests.stream.support import MODEL, events, feed, offline_worker


class Operated:
    """A worker with one partition, which obeys when it is told to look."""

    def __init__(self, folder, **settings):
        chosen = {"name": "p", "topic": "events", "models": {"m": MODEL}, **settings}
        self.path = write_pipeline(folder / "p.toml", **chosen)
        self.worker = worker = offline_worker(Pipeline.from_file(self.path))
        snapshot = worker.store.latest(0)
        origin = (
            snapshot.origin if snapshot else Origin("events", 0, 1, {"events": Position(0, "")})
        )
        self.part = worker.build_shard(origin, snapshot)
        worker.assignment.add(OwnedShard(self.part, 0))

    def learn(self, items):
        feed(self.part, items)
        self.worker.store.save(self.part.snapshot())

    def look(self):
        async def checkpoint(partitions):
            self.worker.store.save(self.part.snapshot())

        self.worker.checkpoint = checkpoint
        asyncio.run(self.worker.learning.control())

    def cli(self, command, *options, answer="", status=0):
        waits = ["--wait", "0"] * (command in ("pause", "resume", "rollback"))
        result = CliRunner().invoke(
            main, [command, str(self.path), *map(str, options), *waits], answer
        )
        assert result.exit_code == status, result.output
        return result.output

    def model(self, name="m"):
        return dumps(self.part.models[name])


def flipped(items):
    return [item | {"label": "fine" if item["label"] == "fraud" else "fraud"} for item in items]


def with_a_bad_hour(folder, **settings):
    site = Operated(folder, **settings)
    site.learn(events(200))
    site.look()
    site.look()  # nothing has come since, so this state is kept
    good = iso_time(time.time() + 0.001)
    time.sleep(0.01)
    site.learn(flipped(events(400, 200)))
    return site, good
