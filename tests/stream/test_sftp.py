"""Snapshots on a real SFTP server."""

import pytest

from streamboost.stream.state.store import Store, StoreError
from tests.servers.sftp import PASSWORD, SFTPServer
from tests.stream.support import events, feed, partition, pipeline, unlabelled


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # where keys and known hosts are looked for
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return SFTPServer(tmp_path)


def test_an_unknown_host_and_a_changed_key_get_no_password(server, tmp_path):
    store = Store(pipeline(state=f"{server.url}/models"))
    with server.start() as process:
        with pytest.raises(StoreError, match=r"not in ~/.ssh/known_hosts.*SHA256:"):
            store.check_writable()
        assert "got a password" not in process.log
        server.make_known(tmp_path)
        store.check_writable()
        assert "got a password" in process.log
    server.change_key()
    with server.start() as process:
        with pytest.raises(StoreError, match="does not match"):
            store.check_writable()
        assert "got a password" not in process.log


def test_snapshots_are_written_pruned_and_read_across_a_restart_of_the_server(server, tmp_path):
    server.make_known(tmp_path)
    part = partition(labels={"topic": "labels"})
    store = Store(pipeline(state=f"{server.url}/models"))
    with server.start():
        store.check_writable()
        assert store.latest(0) is None
        for start in range(0, 50, 10):
            feed(part, [unlabelled(item) for item in events(start + 10, start)])
            store.save(part.snapshot())
    with pytest.raises(StoreError) as failure:
        store.latest(0)
    assert PASSWORD not in str(failure.value)
    with server.start():
        assert (store.shards(), store.latest(0).progress) == ([0], 50)
        assert store.latest(0).segments.keys() == part.snapshot().segments.keys()
    files = server.root.glob("models/p/partition-0/*.snapshot*")
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3
