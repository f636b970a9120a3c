"""Snapshots on a real SFTP server."""

import pytest

from streamboost.stream.state.store import Store, StoreError
from tests.servers.sftp import PASSWORD, SFTPServer
from tests.stream.support import events, feed, partition, pipeline, unlabelled


def test_snapshots_are_written_pruned_and_read_across_a_restart_of_the_server(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))  # where keys and known hosts are looked for
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    server, part = SFTPServer(tmp_path), partition(labels={"topic": "labels"})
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
        assert (store.partitions(), store.latest(0).progress) == ([0], 50)
        assert store.latest(0).segments.keys() == part.snapshot().segments.keys()
    assert len(list(server.root.glob("models/p/partition-0/*.snapshot*"))) == 3
