import pytest

from streamboost.core import container
from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.stream.state.recovery import PartitionLog, StateError, recover
from streamboost.stream.state.store import Store, StoreError
from tests.stream.support import events, feed, partition, pipeline

LOG = PartitionLog("id", partitions=1, first=3, end=90, committed=None)
LOGS = {("events", 0): LOG}


@pytest.fixture(params=["folder", "url"])
def store(request, tmp_path):
    return Store(pipeline(state=f"{'memory://' * (request.param == 'url')}{tmp_path}"))


def snapshots(*offsets):
    part, taken = partition(), []
    for offset in offsets:
        feed(part, events(offset, part.offsets["events"]))
        taken.append(part.snapshot())
    return taken


def name(offset):
    return f"partition-0/{offset:020d}.snapshot"


def test_a_stale_worker_cannot_roll_state_back(store):
    assert (store.latest(0), store.shards()) == (None, [])
    stale, *fresh = snapshots(5, 10, 20, 30)
    for snapshot in (*fresh, stale):
        store.save(snapshot)
    assert store.latest(0).models == fresh[-1].models
    assert store.shards() == [0]


def test_three_snapshots_are_kept_and_unfinished_writes_go(tmp_path):
    store = Store(pipeline(state=str(tmp_path)))
    store.write(name(2) + ".abc.tmp", b"half")
    store.check_writable()
    for snapshot in snapshots(1, 2, 3, 4, 5):
        store.save(snapshot)
    files = sorted(str(p.relative_to(tmp_path / "p")) for p in tmp_path.rglob("*") if p.is_file())
    assert files == [name(3), name(4), name(5)]


@pytest.mark.parametrize("damage", ["torn", "flipped", "empty"])
def test_a_corrupt_snapshot_falls_back_with_a_warning(store, damage, caplog):
    good, bad = snapshots(10, 20)
    data = bad.to_bytes()
    broken = {"torn": data[:-9], "flipped": data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]}
    store.write(name(20), broken.get(damage, b""))
    with pytest.raises(FormatError, match="every snapshot"):
        store.latest(0)
    store.save(good)
    caplog.clear()
    assert store.latest(0).progress == 10
    assert name(20) in caplog.text
    store.save(bad)
    assert store.latest(0).progress == 20


def test_a_newer_format_is_refused_and_not_skipped(store):
    store.save(*snapshots(10))
    store.write(name(20), container.pack("snapshot", 99, {}, {}))
    with pytest.raises(NewerFormatError, match="upgrade streamboost"):
        recover(pipeline(if_state_lost="start_over"), store, 0, LOGS)


def test_a_store_that_cannot_be_read_is_not_an_empty_one(tmp_path):
    (tmp_path / "file").touch()
    store = Store(pipeline(state=str(tmp_path / "file")))
    for action in (lambda: store.latest(0), store.check_writable):
        with pytest.raises(StoreError, match="Not a directory"):
            action()


def test_committed_offsets_without_a_snapshot_are_lost_state(store):
    logs = {("events", 0): LOG._replace(committed=50)}
    with pytest.raises(StateError, match="if_state_lost"):
        recover(pipeline(), store, 0, logs)
    origin, snapshot = recover(pipeline(if_state_lost="start_over"), store, 0, logs)
    assert (origin.positions["events"].offset, snapshot) == (3, None)


def test_latest_skips_history_but_not_in_a_partition_added_later(store):
    latest = pipeline(start="latest", learning="partition")
    logs = {("events", p): LOG._replace(partitions=2) for p in (0, 1)}
    assert recover(latest, store, 1, logs)[0].positions["events"].offset == 90
    store.save(*snapshots(10))
    assert recover(latest, store, 0, logs)[0].positions["events"].offset == 10
    assert recover(latest, store, 1, logs)[0].positions["events"].offset == 3


def test_snapshots_of_another_topic_are_refused(store):
    store.save(*snapshots(10))
    for log in (LOG._replace(topic_id="new"), PartitionLog("", 1, 0, 9, None)):
        with pytest.raises(StateError, match="deleted and made again"):
            recover(pipeline(), store, 0, {("events", 0): log})
    with pytest.raises(StateError, match="are of the topic 'events', not 'other'"):
        recover(pipeline(topic="other"), store, 0, {("other", 0): LOG})
