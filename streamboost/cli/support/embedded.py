"""A whole pipeline in one process: an embedded broker, a producer and an ordinary worker."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import confluent_kafka

from streamboost.cli.support.replay import Replay
from streamboost.pipeline.settings import EventSettings, Pipeline
from streamboost.readers import DataFile
from streamboost.scoring import ClassTotals, Totals
from streamboost.stream.http.server import AddressError
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.kafka.produce import Message, paced, send
from streamboost.stream.runtime.app import new_worker, run_worker
from streamboost.stream.runtime.worker import Worker

_TOPIC = "events"
_POLL_SECONDS = 0.1
# The embedded broker forgets all but the last 5 MB of a partition, learned or not.
_MAX_BYTES_AHEAD = 1_000_000


@contextmanager
def demo_worker(models: Mapping[str, str], addresses: Sequence[str]) -> Iterator[Worker]:
    """A worker that is ready to run, with its metrics at the first address that is free."""
    with _embedded_broker() as cluster, tempfile.TemporaryDirectory() as state:
        settings = {"name": "demo", "topic": _TOPIC, "broker": cluster.broker, "state": state}
        for address in addresses:
            pipeline = Pipeline.from_dict({**settings, "models": models, "metrics": address})
            worker = new_worker(pipeline, cluster)
            try:
                worker.prepare()
                break
            except AddressError:
                if address == addresses[-1]:
                    raise
        with closing(worker):
            yield worker


@contextmanager
def _embedded_broker() -> Iterator[Cluster]:
    """librdkafka's mock cluster, which speaks Kafka's protocol on a free loopback port."""
    owner = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    try:
        (broker,) = owner.list_topics(timeout=30).brokers.values()
        yield Cluster(f"{broker.host}:{broker.port}", embedded=True)
    finally:
        del owner


def run_demo(worker: Worker, data: DataFile, rate: float, show: Callable[[Totals], bool]) -> Totals:
    """Streams labelled records through the worker until it has taken them all.

    `show` is called several times a second, and returns whether to go on.
    """
    feed = _Feed(worker.cluster, paced(Replay(data, EventSettings()).messages(_TOPIC), rate))
    totals: Totals = ClassTotals()

    async def watch() -> None:
        nonlocal totals
        while worker.health.unready():
            show(totals)
            await asyncio.sleep(_POLL_SECONDS)
        sending = asyncio.ensure_future(asyncio.to_thread(feed.run))
        try:
            while not sending.done() or feed.taken < feed.sent:
                await asyncio.sleep(_POLL_SECONDS)
                if sending.done():
                    sending.result()
                totals = worker.totals() or totals
                feed.taken = totals.events + totals.rejected
                if not show(totals):
                    return
            sending.result()
        finally:
            feed.stopped.set()

    if run_worker(worker, watch) is not None:
        raise KeyboardInterrupt
    return totals


class _Feed:
    """Sends to one partition, so that the models see the events in their order."""

    def __init__(self, cluster: Cluster, records: Iterable[tuple[str, bytes, bytes]]) -> None:
        self.sent = self.taken = 0
        self.stopped = threading.Event()
        self._cluster, self._records = cluster, records

    def run(self) -> None:
        send(self._cluster, self._messages())

    def _messages(self) -> Iterator[Message]:
        largest = 0
        for topic, key, value in self._records:
            largest = max(largest, len(value))
            while (self.sent - self.taken) * largest > _MAX_BYTES_AHEAD:
                if self.stopped.wait(_POLL_SECONDS / 4):
                    return
            if self.stopped.is_set():
                return
            self.sent += 1
            yield Message(topic, key, value, partition=0)
