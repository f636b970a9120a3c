import logging
import types

import pytest

from streamboost.core import logs


@pytest.fixture
def log(monkeypatch):
    logger = logging.getLogger("limited")
    logger.now = 0
    monkeypatch.setattr(logs, "time", types.SimpleNamespace(monotonic=lambda: logger.now))
    monkeypatch.setattr(logger, "filters", [logs.RateLimit()])
    return logger


def test_a_repeated_message_is_counted_and_hides_no_other(log, caplog):
    for log.now, cause in [(0, "disk")] * 1000 + [(1, "network"), (2, "disk"), (61, "disk")]:
        log.warning("No %s", cause)
    assert caplog.messages == [
        *["No disk"] * 5,
        "No network (995 similar messages were left out)",
        "No disk (1 similar messages were left out)",
    ]


def test_a_message_that_differs_each_time_is_limited_too(log, caplog):
    for client in range(1000):
        log.warning("Client %d", client)
    log.warning("Something else")
    assert caplog.messages == [*(f"Client {n}" for n in range(100)), "Something else"]
