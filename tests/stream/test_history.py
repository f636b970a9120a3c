"""Versions and commands, with real partitions and a real store, and no broker."""

import asyncio
import itertools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamboost
from streamboost.core.saved import dumps
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.settings import HistorySettings, Pipeline
from streamboost.stream.runtime.assignment import OwnedShard
from streamboost.stream.state.history import History, Version, iso_time, thinned
from streamboost.stream.state.retired import retire
from streamboost.stream.state.store import Store
from streamboost.stream.state.stored import any_stored_models
from tests.pipeline import delayed
from tests.stream.operated import Operated, flipped, with_a_bad_hour
from tests.stream.support import MODEL, OTHER, events, offline_worker, pipeline, reference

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


def test_export_finds_the_nearest_version_on_the_records_side_of_a_roll_back(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    bad = site.model()
    site.cli("rollback", "--to", good)
    site.look()
    site.learn(events(700, 400))
    first = reference(MODEL, events(200))
    for version, expected in {
        170: first,
        399: bad,
        400: bad,
        401: first,
        690: site.model(),
    }.items():
        site.cli("export", tmp_path / "m.model", "--version", version)
        assert dumps(streamboost.load(tmp_path / "m.model")) == expected, version


def test_versions_are_kept_while_the_models_learn_events_that_are_not_scored_yet(tmp_path):
    stream, settings = delayed.Stream(10, 200, 0.1), delayed.settings()
    worker = offline_worker(pipeline(**settings, state=str(tmp_path)))
    run = delayed.Run(settings)
    run.part = worker.build_shard(run.part.snapshot().origin, None)
    worker.assignment.add(OwnedShard(run.part, 0))
    run.send(stream.events(), stream.labels())
    for _ in range(2):
        asyncio.run(worker.learning.control())
    newest = History(worker.store, worker.pipeline.history).versions("partition-0")[-1]
    assert (newest.events, newest.serial) == (0, run.part.models.serial)
    assert newest.serial >= run.records[-1]["version"] > 100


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
    assert "200 labelled events" in site.cli("export", tmp_path / "m.model", "--at", good)
    assert dumps(streamboost.load(tmp_path / "m.model")) == reference(MODEL, events(200))


@pytest.mark.parametrize(
    ("moment", "message"),
    [("yesterday", "no ISO 8601 time"), ("2001-01-01", "the earliest time that serves is 20")],
)
def test_a_time_that_leads_nowhere_changes_nothing(tmp_path, moment, message):
    site, _ = with_a_bad_hour(tmp_path)
    assert message in site.cli("rollback", "--to", moment, status=1)
    assert not list(tmp_path.glob("state/p/commands/*"))


def test_a_roll_back_to_an_empty_model_needs_confirming(tmp_path):
    site = Operated(tmp_path)
    site.learn(events(50))
    now = iso_time(time.time() + 1)
    assert "'m' had learned nothing" in site.cli("rollback", "--to", now, status=1)
    site.cli("rollback", "--to", now, answer="n", status=1)
    assert not list(tmp_path.glob("state/p/commands/*"))
    site.cli("rollback", "--to", now, answer="y")
    site.cli("rollback", "--to", now, "--yes")
    site.look()
    assert site.model() == reference(MODEL, [])


def test_a_model_that_started_from_a_file_is_not_empty(tmp_path):
    (tmp_path / "m.model").write_bytes(reference(MODEL, events(10)))
    site = Operated(tmp_path, models={"m": {"load": "m.model"}})
    site.learn(events(50))
    assert "0 events" in site.cli("rollback", "--to", iso_time(time.time() + 1))


@pytest.mark.parametrize(
    ("asked_age", "version_age", "learned", "asks"),
    [
        (10, 65, 10, False),
        (2 * HOUR, 3 * HOUR, 10, False),
        (10 * MINUTE, 3 * HOUR, 10, True),
        (10 * DAY, 15 * DAY, 10, True),
        (10 * MINUTE, 3 * HOUR, 50, False),  # nothing was learned in the gap
    ],
)
def test_a_roll_back_far_past_the_time_needs_confirming(
    tmp_path, asked_age, version_age, learned, asks
):
    site = Operated(tmp_path, history={"megabytes": 0})
    site.learn(events(50))
    history, now = History(site.worker.store, pipeline().history), time.time()
    history.keep("partition-0", 1, now - version_age, learned, site.part.models.dump())
    said = site.cli("rollback", "--to", iso_time(now - asked_age), status=int(asks))
    assert ("older than was asked" in said) == asks


def test_a_corrupt_version_is_refused_before_any_worker_meets_it(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    (file,) = tmp_path.glob("state/p/history/*/*-200-v200.version")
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


def test_a_model_that_comes_back_goes_on_from_where_it_was_retired(tmp_path):
    both = {"m": MODEL, "n": OTHER}
    Operated(tmp_path, models=both).learn(events(100))
    without = Operated(tmp_path)
    retire(without.worker.store, without.worker.store.latest(0), keep=without.part.models)
    without.learn(events(150, 100))
    assert Operated(tmp_path, models=both).model("n") == reference(OTHER, events(100))
    changed = Operated(tmp_path, models=both | {"n": MODEL})
    assert changed.model("n") == reference(MODEL, [])


def test_many_owners_each_keep_more_than_their_first_and_last_version(tmp_path):
    history = History(Store(pipeline(state=str(tmp_path))), HistorySettings())
    assert history._share("partition-0", 64) == 256e6
    assert history._share("partition-0", 1) == 1024e6
