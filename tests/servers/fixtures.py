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


@pytest.fixture
def start_worker():
    """Starts `streamboost run` on a pipeline file. Every worker is killed when the test ends."""
    from tests.servers.worker import Worker

    with ExitStack() as workers:
        yield lambda pipeline, **options: workers.enter_context(Worker(pipeline, **options))
