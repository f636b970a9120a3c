"""The cause that is named when a cluster cannot be reached."""

import socket
import threading

import pytest

from streamboost.pipeline.settings import Security
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from tests.servers.process import HOST


def test_a_last_try_that_times_out_does_not_hide_a_refused_login(monkeypatch):
    monkeypatch.setenv("STREAMBOOST_SASL_PASSWORD", "wrong")
    security = Security(sasl_mechanism="PLAIN", sasl_username="user")
    with socket.create_server((HOST, 0)) as server:

        def hang_up_once():
            with server.accept()[0] as connection:
                connection.recv(1024)

        threading.Thread(target=hang_up_once, daemon=True).start()
        with pytest.raises(BrokerError, match="user and password are right"):
            Cluster(f"{HOST}:{server.getsockname()[1]}", security).describe("events")
