"""Versions and commands, with real partitions and a real store, and no broker."""

import asyncio
import itertools
import json
import time

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import streamboost
from streamboost.cli.main import main
from streamboost.core.saved import dumps
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.runtime.assignment import OwnedPartition
from streamboost.stream.runtime.worker import Worker
from streamboost.stream.state.history import Version, iso_time, thinned
from streamboost.stream.state.snapshot import Origin, Position
from streamboost.stream.state.stored import any_stored_models
from tests.servers.worker import write_pipeline
from tests.stream.support import MODEL, OTHER, events, feed, reference

MINUTE, HOUR, DAY = 60, 3600, 86_400


def kept_after(times, size=1e9):
    kept = []
    for moment in times:
        kept = thinned([*kept, Version(moment, 0, False, 1, str(moment))], size)
    return [times[-1] - version.time for version in kept]


def test_versions_are_minutes_then_hours_then_days_apart():
    ages = kept_after(
        [*range(0, 37 * DAY, 20 * MINUTE), *range(37 * DAY, 37 * DAY + 3 * HOUR, MINUTE)]
    )
    for older, newer in itertools.pairwise(ages):
        assert older - newer <= (MINUTE if older <= HOUR else HOUR if older <= 2 * DAY else DAY)
    assert 29 * DAY <= ages[0] <= 30 * DAY
    assert len(ages) <= 61 + 48 + 29


@given(st.integers(1, 12))
def test_a_small_size_keeps_fewer_versions_and_not_only_recent_ones(size):
    ages = kept_after(range(0, DAY, 5 * MINUTE), size)
    assert (len(ages), ages[-1]) == (size, 0)
    assert size == 1 or ages[0] > 23 * HOUR
    assert size < 6 or ages[-2] < 3 * HOUR


def test_what_the_last_roll_back_replaced_stays_whatever_the_size():
    versions = [Version(t, 0, t in (1, 3), 10, str(t)) for t in range(6)]
    assert [version.time for version in thinned(versions, 1)] == [3, 5]


class Operated:
    """A worker with one partition, which obeys when it is told to look."""

    def __init__(self, folder, **settings):
        chosen = {"name": "p", "topic": "events", "models": {"m": MODEL}, **settings}
        self.path = write_pipeline(folder / "p.toml", **chosen)
        self.worker = worker = Worker(Pipeline.from_file(self.path))
        snapshot = worker.store.latest(0)
        origin = (
            snapshot.origin if snapshot else Origin("events", 0, 1, {"events": Position(0, "")})
        )
        self.part = worker.build_partition(origin, snapshot)
        worker.assignment.add(OwnedPartition(self.part, 0))

    def learn(self, items):
        feed(self.part, items)
        self.worker.store.save(self.part.snapshot())

    def look(self):
        async def checkpoint(partitions):
            self.worker.store.save(self.part.snapshot())

        asyncio.run(self.worker._own_models.work(checkpoint))

    def cli(self, command, *options, status=0):
        waits = ["--wait", "0"] * (command in ("pause", "resume", "rollback"))
        result = CliRunner().invoke(main, [command, str(self.path), *map(str, options), *waits])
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


def test_a_roll_back_moves_the_models_and_not_the_offsets_and_can_be_undone(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    bad, said = site.model(), site.cli("rollback", "--to", good)
    site.look()
    assert site.model() == reference(MODEL, events(200))
    assert (site.part.offsets, site.part.board.events) == ({"events": 400}, 400)
    versions = json.loads(site.cli("history", "--json"))["versions"]
    assert [(v["events"], v["replaced"]) for v in versions] == [
        (0, False),
        (200, False),
        (400, True),
        (400, False),
    ]

    site = Operated(tmp_path)  # a crash
    assert site.model() == reference(MODEL, events(200))
    site.cli("rollback", "--to", said.split()[-1])
    site.look()
    assert site.model() == bad


def test_a_command_waits_for_the_next_worker_and_is_obeyed_once(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    assert "Not confirmed yet" in site.cli("rollback", "--to", good)
    site = Operated(tmp_path, models={"m": MODEL, "new": OTHER})
    site.learn(events(500, 400))
    site = Operated(tmp_path, models={"m": MODEL, "new": OTHER})
    assert site.model() == reference(MODEL, events(200) + events(500, 400))
    assert site.model("new") == reference(OTHER, events(500, 400))


def test_a_pause_outlasts_a_restart_and_only_stops_learning(tmp_path):
    site = Operated(tmp_path)
    site.learn(events(100))
    site.cli("pause")
    site.look()
    site.learn(flipped(events(150, 100)))
    site = Operated(tmp_path)
    site.learn(flipped(events(200, 150)))
    assert json.loads(site.cli("inspect", "--json"))["partitions"][0]["paused"]
    site.cli("resume")
    site.look()
    site.learn(events(250, 200))
    assert site.model() == reference(MODEL, events(100) + events(250, 200))
    assert site.part.board.totals().counts["m"].events == 250


def test_export_takes_a_version(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    assert "200 events" in site.cli("export", tmp_path / "m.model", "--at", good)
    assert dumps(streamboost.load(tmp_path / "m.model")) == reference(MODEL, events(200))


@pytest.mark.parametrize(
    ("moment", "message"),
    [("yesterday", "no ISO 8601 time"), ("2001-01-01", "the earliest time that serves is 20")],
)
def test_a_time_that_leads_nowhere_changes_nothing(tmp_path, moment, message):
    site, _ = with_a_bad_hour(tmp_path)
    assert message in site.cli("rollback", "--to", moment, status=1)
    assert not list(tmp_path.glob("state/p/commands/*"))


def test_a_corrupt_version_is_refused_before_any_worker_meets_it(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    (file,) = tmp_path.glob("state/p/history/*/*-200.version")
    file.write_bytes(file.read_bytes()[:-5])
    assert "torn or corrupt" in site.cli("rollback", "--to", good, status=1)
    assert not list(tmp_path.glob("state/p/commands/*.json"))


def test_a_partition_that_is_added_to_an_old_default_pipeline_gets_the_old_kind(tmp_path):
    Operated(tmp_path, models={"champion": MODEL}).learn(events(10))
    pipeline = Pipeline.from_dict({"name": "p", "topic": "events"}, tmp_path)
    definitions = ModelDefinitions(pipeline)
    definitions.follow(any_stored_models(pipeline))
    assert dumps(definitions.restore({})["champion"]) == reference(MODEL, [])


def test_a_file_that_a_snapshot_takes_the_place_of_is_named(tmp_path, caplog):
    site = Operated(tmp_path)
    site.learn(events(10))
    streamboost.save(site.part.models["m"], tmp_path / "good.model")
    Operated(tmp_path, models={"m": {"load": "good.model"}})
    assert "good.model is ignored" in caplog.text
