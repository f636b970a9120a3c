"""Runs a worker in a Faust app of its own, as `streamboost run` does."""

import asyncio
import logging
import signal
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import faust
from faust.auth import OAuthCredentials

from streamboost.core.errors import StreamboostError
from streamboost.pipeline.garbage import rare_collections
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.runtime.learning.base import Learning
from streamboost.stream.runtime.learning.local import LocalLearning
from streamboost.stream.runtime.learning.shared import SharedLearning
from streamboost.stream.runtime.worker import Worker

log = logging.getLogger(__name__)

_STOP_SECONDS = 30.0
# SIGBREAK is Windows's Ctrl-Break, the one signal with which a supervisor there can ask for a stop.
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


def new_worker(pipeline: Pipeline, *more: Any) -> Worker:
    """A worker that learns as the pipeline's layout calls for. See `Worker` for the rest."""
    return Worker(pipeline, _learning_for, *more)


def _learning_for(worker: Worker) -> Learning:
    return SharedLearning(worker) if worker.pipeline.shares_models else LocalLearning(worker)


def build_app(pipeline: Pipeline, cluster: Cluster, **overrides: Any) -> faust.App:
    """A Faust app with no web server, tables or topics of its own."""
    settings = {
        "env": {},  # or BROKER_URL and the like would override these
        "broker": [f"kafka://{server}" for server in cluster.servers],
        "broker_client_id": "streamboost",
        "broker_credentials": _credentials(cluster.security_arguments),
        "broker_session_timeout": pipeline.session_seconds,
        "broker_heartbeat_interval": min(1.0, pipeline.session_seconds / 4),
        "broker_request_timeout": max(90.0, pipeline.session_seconds),
        "consumer_metadata_max_age_ms": 30_000,
        "stream_recovery_delay": 0,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }
    return faust.App(pipeline.name, **settings | overrides)


def run_worker(worker: Worker, until: Callable[[], Awaitable[Any]] | None = None) -> int | None:
    """Work until SIGINT or SIGTERM, whose number is returned, or until `until()` has finished.

    A failure is raised, after the shards that it did not touch have been snapshotted.
    """
    try:
        worker.prepare()
        # Faust makes folders even without tables.
        with rare_collections(), tempfile.TemporaryDirectory() as unused:
            runner = asyncio.Runner()
            with _stop_signals(runner.get_loop()) as signals, runner:
                return runner.run(_serve(worker, until, unused, signals))
    finally:
        worker.close()


@contextmanager
def _stop_signals(loop: asyncio.AbstractEventLoop) -> Iterator[asyncio.Queue[int]]:
    """The signals that arrive in the block. `loop.add_signal_handler` would raise on Windows."""
    signals: asyncio.Queue[int] = asyncio.Queue()

    def on_signal(number: int, _: Any) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(signals.put_nowait, number)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                handlers.callback(signal.signal, number, signal.signal(number, on_signal))
        yield signals


async def _serve(
    worker: Worker,
    until: Callable[[], Awaitable[Any]] | None,
    folder: str,
    signals: asyncio.Queue[int],
) -> int | None:
    app = build_app(worker.pipeline, worker.cluster, datadir=folder)
    worker.attach(app)

    async def work() -> None:
        await app.start()
        await app.wait_until_stopped()

    # A crashed Faust app would not leave its group, and would bury the cause in tracebacks.
    failures: asyncio.Queue[Exception] = asyncio.Queue()
    worker.on_failure = failures.put

    async def failed() -> None:
        raise await failures.get()

    signalled = asyncio.ensure_future(signals.get())
    ends = [asyncio.ensure_future(end()) for end in (work, failed, until) if end]
    done, _ = await asyncio.wait([signalled, *ends], return_when=asyncio.FIRST_COMPLETED)
    failure = app.crash_reason or next(filter(None, (end.exception() for end in done)), None)
    log.info("Stopping")
    stopping = asyncio.ensure_future(app.stop())
    # A second signal cuts the wait short, which costs only a replay.
    second = asyncio.ensure_future(signals.get())
    await asyncio.wait(
        [stopping, second], timeout=_STOP_SECONDS, return_when=asyncio.FIRST_COMPLETED
    )
    if failure:
        raise failure
    if not worker.saved_all:
        raise StreamboostError(
            "stopped without a last snapshot; the next worker will replay those events"
        )
    return signalled.result() if signalled in done else None


def _credentials(arguments: Mapping[str, Any]) -> Any:
    context = arguments.get("ssl_context")
    if "sasl_mechanism" not in arguments:
        return context and faust.SSLCredentials(context)
    # The context must be in the credentials: beside them, Faust would ignore it and go plain.
    if provider := arguments.get("sasl_oauth_token_provider"):
        return OAuthCredentials(oauth_cb=provider, ssl_context=context)
    return faust.SASLCredentials(
        username=arguments["sasl_plain_username"],
        password=arguments["sasl_plain_password"],
        mechanism=arguments["sasl_mechanism"],
        ssl_context=context,
    )
