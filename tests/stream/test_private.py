"""What is stored can be read by its owner alone."""

import os
import stat

import pytest

import streamboost
from tests.stream.operated import Operated, with_a_bad_hour
from tests.stream.support import events


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(*paths):
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}


def test_snapshots_versions_commands_and_models_are_private(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    site.cli("rollback", "--to", good)
    (exported := tmp_path / "exported.model").touch()
    site.cli("export", exported)
    streamboost.save(site.part.models["m"], saved := tmp_path / "saved.model")
    state = [tmp_path / "state", *tmp_path.glob("state/**/*")]
    assert {".snapshot", ".version", ".json"} <= {path.suffix for path in state}
    assert modes(exported, saved, *state) == {(True, 0o700), (False, 0o600)}


def test_a_worker_closes_state_that_was_left_open_and_nothing_else(tmp_path, monkeypatch):
    Operated(tmp_path).learn(events(10))
    state = list(tmp_path.glob("state/**/*"))
    for path in (tmp_path / "state", *state):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (tmp_path / "state/p/link").symlink_to(tmp_path / "p.toml")
    monkeypatch.setattr("streamboost.stream.runtime.worker.prepare_topics", lambda *_: None)
    Operated(tmp_path, metrics=False).worker.prepare()
    assert modes(*state) == {(True, 0o700), (False, 0o600)}
    assert modes(tmp_path / "state", tmp_path / "p.toml") == {(True, 0o755), (False, 0o666)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_command_from_root_belongs_to_the_workers_user(tmp_path):
    site, good = with_a_bad_hour(tmp_path)
    os.chown(tmp_path / "state/p", 10001, 10002)
    site.cli("rollback", "--to", good)
    written = [tmp_path / "state/p/commands", *tmp_path.glob("state/p/commands/**/*")]
    assert len(written) == 4
    assert {(path.stat().st_uid, path.stat().st_gid) for path in written} == {(10001, 10002)}
