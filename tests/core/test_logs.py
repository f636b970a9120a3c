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


def test_only_our_own_loggers_are_limited_in_another_program(monkeypatch, caplog):
    ours, theirs = logging.getLogger("streamboost.example"), logging.getLogger("theirs")
    known = {logger.name: logger for logger in (ours, theirs)}
    monkeypatch.setattr(logging.root.manager, "loggerDict", known)
    logs.limit_own_loggers()
    for logger in (ours, theirs) * 20:
        logger.warning("%s", logger.name)
    assert [caplog.messages.count(name) for name in known] == [5, 20]
