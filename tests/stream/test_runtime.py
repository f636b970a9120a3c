"""A worker's jobs one by one, with real partitions and a real store, and no broker."""

import asyncio
import shutil
import threading
from types import SimpleNamespace

import pytest
from aiokafka.errors import CommitFailedError, RequestTimedOutError
from faust.types import TP
from prometheus_client import generate_latest

from streamboost.stream.kafka.cluster import Topic
from streamboost.stream.runtime import health, restorer, topic_watch
from streamboost.stream.runtime.assignment import OwnedShard
from streamboost.stream.runtime.checkpointer import Checkpointer
from tests.servers.worker import Scrape
from tests.stream.support import events, feed, offline_worker, partition, pipeline

EVENTS = TP("events", 0)


@pytest.fixture
def worker(tmp_path, monkeypatch):
    for module in (restorer, topic_watch):
        monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    worker = offline_worker(pipeline(state=str(tmp_path / "state")))
    worker.health.beat(in_group=True)
    return worker


def own(worker, count=0):
    """Give the worker partition 0, and have it learn that many events."""
    part = partition()
    owned = OwnedShard(part, part.revision)
    worker.assignment.assign([0])
    worker.assignment.add(owned)
    learn(worker, owned, count)
    return owned


def learn(worker, owned, count):
    with worker.assignment.change(owned) as part:
        feed(part, events(count))


def stored_offset(worker):
    snapshot = worker.store.latest(0)
    return snapshot and snapshot.origin.positions["events"].offset


def counted(worker, name):
    return Scrape(generate_latest(worker.metrics.registry).decode()).sum(name)


async def nothing(*_):
    pass


def checkpointer(worker, flush=nothing, commit=nothing):
    shared = worker.store, worker.assignment, worker.health, worker.metrics
    return Checkpointer(5, *shared, flush, commit)


def run_until(job, *conditions):
    """Run an endless job until each condition in turn has come true."""

    async def main():
        task = asyncio.ensure_future(job)
        async with asyncio.timeout(120):
            for condition in conditions:
                while not condition():
                    await asyncio.wait([task], timeout=0.005)
                    assert not task.done(), task.result()

    asyncio.run(main())


def test_a_visitor_never_sees_a_partition_half_changed(worker):
    owned, seen = own(worker), []
    visitor = threading.Thread(target=lambda: seen.append(worker.totals().events))
    with worker.assignment.change(owned) as part:
        feed(part, events(5))
        visitor.start()
        visitor.join(0.2)
        feed(part, events(5))
    visitor.join()
    assert seen == [10]


def test_a_partition_whose_change_failed_is_never_saved(worker):
    owned = own(worker, 5)
    with pytest.raises(ZeroDivisionError), worker.assignment.change(owned):
        raise ZeroDivisionError
    asyncio.run(checkpointer(worker).checkpoint([owned]))
    assert (len(worker.assignment), stored_offset(worker)) == (0, None)


def test_outputs_come_before_the_snapshot_and_the_commit_after_it(worker):
    owned, steps = own(worker, 5), []

    async def flush():
        steps.append(("flush", stored_offset(worker)))
        learn(worker, owned, 3)  # whose predictions this flush does not cover

    async def commit(offsets):
        steps.append((offsets, stored_offset(worker)))

    asyncio.run(checkpointer(worker, flush, commit).checkpoint([owned]))
    assert steps == [("flush", None), ({EVENTS: 5}, 5)]
    assert owned.unsaved
    assert owned.unsaved_since is not None


def test_the_revision_decides_what_is_saved(worker):
    owned = own(worker, 5)
    for raised, snapshots in ((0, 1), (0, 1), (1, 2)):
        owned.shard.revision += raised
        asyncio.run(checkpointer(worker).checkpoint([owned]))
        assert (counted(worker, "snapshots_total"), owned.unsaved_since) == (snapshots, None)


def test_nothing_is_committed_while_the_store_is_away(worker, tmp_path):
    owned, commits = own(worker, 5), []

    async def commit(offsets):
        commits.append(offsets)
        raise CommitFailedError

    (tmp_path / "state").write_text("a file where the folder should be")
    asyncio.run(checkpointer(worker, commit=commit).checkpoint([owned]))
    assert (commits, worker.health.unready()) == ([], "cannot write snapshots")
    assert counted(worker, "snapshot_failures_total") == 1
    (tmp_path / "state").unlink()
    assert asyncio.run(checkpointer(worker, commit=commit).release())
    assert (commits, stored_offset(worker)) == ([{EVENTS: 5}], 5)
    assert worker.health.unready() == "not in the consumer group yet"


class Offsets:
    """What a consumer would say of a partition of 20 records."""

    away = False

    async def count_partitions(self, topics):
        return dict.fromkeys(topics, 1)

    async def committed_offsets(self, tps):
        return {}

    async def first_offsets(self, tps):
        return dict.fromkeys(tps, 0)

    async def end_offsets(self, tps):
        if self.away:
            raise RequestTimedOutError
        return dict.fromkeys(tps, 20)


def restoring(worker, build=lambda origin, snapshot: partition(snapshot)):
    cluster = SimpleNamespace(
        describe=lambda name: Topic(1, "id"), commit_notes=lambda group: set()
    )
    shared = worker.store, worker.assignment, worker.health, worker.metrics
    return restorer.Restorer(
        worker.pipeline,
        worker.definitions,
        cluster,
        "p",
        Offsets(),
        *shared,
        build,
        worker.learning.take_over,
    ).run()


def test_restoring_waits_for_the_store_and_goes_on_from_its_snapshot(worker, tmp_path):
    own(worker, 5)
    asyncio.run(checkpointer(worker).release())
    state = tmp_path / "state"
    shutil.move(state, tmp_path / "away")
    state.symlink_to(state)
    worker.assignment.assign([0])
    assert worker.health.unready() == "restoring snapshots"
    run_until(
        restoring(worker),
        lambda: worker.health.unready() == "cannot restore snapshots",
        lambda: state.unlink() or shutil.move(tmp_path / "away", state),
        lambda: not worker.health.unready(),
    )
    (owned,) = worker.assignment
    assert (worker.totals().events, owned.unsaved, counted(worker, "lag")) == (5, False, 15)


def test_a_partition_that_was_revoked_while_it_loaded_is_loaded_again(worker):
    built = []

    def build(origin, snapshot):
        if not built:
            worker.assignment.revoke()
            worker.assignment.assign([0])
        built.append(partition(snapshot))
        return built[-1]

    worker.assignment.assign([0])
    run_until(restoring(worker, build), lambda: worker.assignment)
    assert [owned.shard for owned in worker.assignment] == built[1:]


def test_end_offsets_keep_the_lag_true_and_reveal_an_outage(worker):
    own(worker, 5)
    consumer = Offsets()
    consumer.away = True
    run_until(
        topic_watch.watch_topics(("events",), consumer, worker.assignment, worker.health),
        lambda: worker.health.unready() == "cannot reach the broker",
        lambda: setattr(consumer, "away", False) or not worker.health.unready(),
    )
    assert counted(worker, "lag") == 15


def test_a_trouble_is_logged_when_it_starts_changes_and_ends(worker, caplog):
    caplog.set_level("INFO")
    for trouble in (None, "full", "full", "gone", None, None):
        worker.health.report("write", trouble)
    assert [message.rpartition(" ")[2] for message in caplog.messages] == ["full", "gone", "again"]


def test_a_stuck_event_loop_or_a_long_time_outside_the_group_is_unhealthy(worker, monkeypatch):
    own(worker)
    worker.health.beat(in_group=False)
    assert (worker.health.unhealthy(), worker.health.unready()) == (
        None,
        "not in the consumer group yet",
    )
    worker.health.rejoin_seconds = -1
    assert worker.health.unhealthy() == "cannot get into the consumer group"
    worker.health.beat(in_group=True)
    worker.health.report("write snapshots", "full")
    assert worker.health.unhealthy() is None
    monkeypatch.setattr(health, "_STUCK_SECONDS", -1)
    assert worker.health.unhealthy() == worker.health.unready() == "the event loop is stuck"


@pytest.mark.parametrize(
    ("cost", "records", "age", "due"),
    [
        (4, 1, 0, True),
        (40, 1, 20, False),
        (40, 1, 36, True),
        (40, 1000, 0, True),
        (999, 1, 56, True),
    ],
)
def test_a_costly_snapshot_waits_unless_much_is_at_risk(worker, cost, records, age, due):
    owned = own(worker, 1)
    owned.snapshot_cost, owned.unsaved_records = cost, records
    owned.unsaved_since -= age
    assert checkpointer(worker).due() == [owned] * due
    asyncio.run(checkpointer(worker).checkpoint([owned]))
    assert owned.snapshot_cost > 0
    assert (owned.unsaved_records, checkpointer(worker).due()) == (0, [])
