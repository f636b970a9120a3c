"""The history yields its space to snapshots and commands."""

import errno
import os
import shutil
import time
import types

import pytest

from streamboost.stream.state.history import SHARED, History
from streamboost.stream.state.store import Store, StoreError
from tests.stream.operated import Operated, with_a_bad_hour
from tests.stream.support import MODEL, events, feed, partition, pipeline, reference


def used(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """`tmp_path` holds `disk.size` bytes. Unless it `tells` so, that is a quota on a large disk."""
    disk, fsync = types.SimpleNamespace(size=10**12, tells=True), os.fsync

    def flush(file):
        if used(tmp_path) > disk.size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    def usage(path):
        return types.SimpleNamespace(free=disk.size - used(tmp_path) if disk.tells else 10**12)

    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(shutil, "disk_usage", usage)
    return disk


def keep(state, count, owner="partition-0", start=0, **history):
    """Keep that many versions, a second apart. Returns those that are left."""
    settings, part = pipeline(state=str(state), history=history), partition()
    feed(part, events(100))
    kept = History(Store(settings), settings.history)
    for second in range(start, start + count):
        kept.keep(owner, 1, 1e9 + second, second, part.models.dump())
    return kept.versions(owner)


def snapshot():
    feed(part := partition(), events(100))
    return part.snapshot()


def test_the_history_takes_half_of_the_free_space_at_most(tmp_path, disk):
    disk.size = 100_000
    assert keep(tmp_path, 200)[-1].events == 199
    assert 40_000 < used(tmp_path) <= 50_000


@pytest.mark.parametrize("tells", [True, False])
@pytest.mark.parametrize("inner", ["", SHARED])
def test_a_snapshot_takes_the_space_that_it_needs_and_no_more(tmp_path, disk, tells, inner):
    before = keep(tmp_path, 100)
    disk.size, disk.tells = used(tmp_path), tells
    store = Store(pipeline(state=str(tmp_path)), inner)
    written = store.save(snapshot())
    assert store.latest(0).progress == 100
    after = keep(tmp_path, 0)
    assert (after[0], after[-1]) == (before[0], before[-1])
    assert len(before) - len(after) <= written // before[0].size + 1


def test_no_version_is_deleted_in_vain(tmp_path, disk):
    before, store = keep(tmp_path, 5), Store(pipeline(state=str(tmp_path)))
    disk.size = used(tmp_path)
    with pytest.raises(StoreError, match="No space"):
        store.write("large", bytes(disk.size + 1))
    (tmp_path / "p" / "file").touch()
    with pytest.raises(StoreError, match="Not a directory"):
        store.write("file/small", b"")
    assert keep(tmp_path, 0) == before


def test_under_a_quota_new_versions_take_the_place_of_others(tmp_path, disk):
    disk.size, disk.tells = 20_000, False
    versions = keep(tmp_path, 60)
    assert (versions[0].events, versions[-1].events) == (0, 59)


@pytest.mark.parametrize("tells", [True, False])
def test_a_version_that_does_not_fit_is_left_out(tmp_path, disk, tells, caplog):
    disk.size, disk.tells = 100, tells
    assert keep(tmp_path, 1) == []
    assert "No room for a version" in caplog.text


def test_a_smaller_size_frees_a_full_disk(tmp_path, disk):
    keep(tmp_path, 50)
    disk.size, disk.tells = used(tmp_path), False
    assert keep(tmp_path, 1, start=50, megabytes=0.01)[-1].events == 50
    assert used(tmp_path) <= 10_000


@pytest.mark.parametrize("megabytes", [0, 0.02])
def test_a_start_applies_the_size_to_owners_that_learn_no_more(tmp_path, monkeypatch, megabytes):
    for owner in ("partition-0", "partition-1", SHARED):
        keep(tmp_path / "state", 30, owner)
    monkeypatch.setattr("streamboost.stream.runtime.worker.prepare_topics", lambda *_: None)
    Operated(tmp_path, history={"megabytes": megabytes}, metrics=False).worker.prepare()
    assert megabytes / 2 <= used(tmp_path / "state") / 1e6 <= megabytes


def test_a_version_that_a_crash_left_unfinished_goes(tmp_path):
    (version,) = keep(tmp_path, 1)
    (tmp_path / "p" / f"{version.file}.abc.tmp").touch()
    keep(tmp_path, 1, start=1)
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("tells", [True, False])
def test_a_roll_back_works_on_a_full_disk(tmp_path, disk, tells):
    site, good = with_a_bad_hour(tmp_path)
    keep(tmp_path / "state", 50, start=round(time.time() - 1e9) - 100)
    disk.size, disk.tells = used(tmp_path), tells
    site.cli("rollback", "--to", good)
    site.look()
    assert Operated(tmp_path).model() == reference(MODEL, events(200))
