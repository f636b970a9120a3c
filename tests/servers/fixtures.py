"""The servers as pytest fixtures."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from tests.servers.process import MissingProgramError


@contextmanager
def skip_if_missing():
    """Skip the test if a server's program is not installed; under CI=true, fail it."""
    try:
        yield
    except MissingProgramError as error:
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(str(error))
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One Apache Kafka broker for each pytest process. Take topics from `kafka.topic()`."""
    from tests.servers.kafka import Kafka

    with skip_if_missing():
        broker = Kafka(tmp_path_factory.mktemp("kafka"))
    with broker:
        yield broker


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory):
    """A cluster of three for one file of slow tests, each of which must leave it whole."""
    from tests.servers.kafka import ThreeBrokers

    with skip_if_missing():
        cluster = ThreeBrokers(tmp_path_factory.mktemp("brokers"))
    with cluster:
        yield cluster


@pytest.fixture
def start_worker():
    """Starts `streamboost run` on a pipeline file. Every worker is killed when the test ends."""
    from tests.servers.worker import Worker

    with ExitStack() as workers:
        yield lambda pipeline, **options: workers.enter_context(Worker(pipeline, **options))
