"""Clients that stall, on both of a worker's ports."""

import asyncio
import socket
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, asynccontextmanager, closing, suppress

import aiohttp
import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge

from streamboost.stream.http import server
from streamboost.stream.http.endpoint import Endpoint
from tests.servers.process import HOST, free_port
from tests.stream.support import events, pipeline_file, wait_stored

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
HALF_A_HEAD = b"POST /predict HTTP/1.1\r\nHost: a\r\n"
HALF_A_BODY = HALF_A_HEAD + b"Content-Length: 100\r\n\r\n{"
WHOLE = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
FEW_FILES = """
import resource
from streamboost.cli.main import main
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
main()
"""


def stall(stack, port, sent):
    client = stack.enter_context(socket.create_connection((HOST, port), timeout=30))
    client.sendall(sent)
    return client


@pytest.mark.kafka
@pytest.mark.slow
def test_stalled_clients_cost_a_worker_no_snapshot_no_answer_and_little_log(
    kafka, tmp_path, start_worker
):
    topic, serve, metrics = kafka.topic(1), free_port(), free_port()
    path = pipeline_file(
        tmp_path, kafka, topic, serve=f"{HOST}:{serve}", metrics=f"{HOST}:{metrics}"
    )
    command = [sys.executable, "-c", FEW_FILES, "run", path]
    worker = start_worker(path, address=f"{HOST}:{metrics}", command=command).wait_ready()
    with ExitStack() as stack:
        for sent in (b"", HALF_A_HEAD, HALF_A_BODY, b"no HTTP at all\r\n\r\n") * 100:
            stall(stack, serve, sent)
            stall(stack, metrics, sent)
        assert worker.get("/health") == (200, "ok\n")
        with OPENER.open(f"http://{HOST}:{serve}/predict", b'{"a": 1}', timeout=60) as answer:
            assert answer.status == 200
        kafka.send(topic, events(100), 0)
        wait_stored(worker, path, 100)
        assert worker.scrape().sum("snapshot_failures_total") == 0
        assert worker.stop() == 0
    assert "Too many open files" not in worker.log
    assert len(worker.log) < 20_000


@asynccontextmanager
async def serving(limit, seconds=0, size=2):
    """A server that takes `seconds` for an answer of `size` bytes. Yields its port."""

    async def respond(request):
        await request.content.read()
        with bounded.answering(request):
            await asyncio.sleep(seconds)
        return web.Response(body=bytes(size))

    bounded = server.BoundedServer(respond, limit, 0.1)
    with server.listen(f"{HOST}:0", "serve", "answers") as listener:
        task = asyncio.create_task(bounded.serve(listener))
        async with asyncio.timeout(60):
            yield listener.getsockname()[1]
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@pytest.mark.parametrize("sent", [b"", HALF_A_HEAD, WHOLE, WHOLE + HALF_A_HEAD])
def test_a_silent_connection_is_closed_in_the_end(sent, monkeypatch):
    monkeypatch.setattr(server, "_HEAD_SECONDS", 0.2)
    monkeypatch.setattr(server, "_IDLE_SECONDS", 0.2)

    async def received():
        async with serving(4) as port:
            reader, writer = await asyncio.open_connection(HOST, port)
            with closing(writer):
                writer.write(sent)
                return await reader.read()

    assert (b"200 OK" in asyncio.run(received())) == sent.startswith(WHOLE)


def test_clients_that_never_read_their_answers_give_way():
    async def status():
        async with serving(2, size=2**24) as port, aiohttp.ClientSession() as session:
            with ExitStack() as stack:
                for _ in range(4):
                    stall(stack, port, b"GET / HTTP/1.0\r\n\r\n")
                async with session.get(f"http://{HOST}:{port}") as response:
                    return response.status, len(await response.read())

    assert asyncio.run(status()) == (200, 2**24)


def test_a_busy_event_loop_does_not_take_a_waiting_request_for_a_stalled_one():
    async def batches():
        while True:
            time.sleep(0.11)
            await asyncio.sleep(0)

    async def received():
        async with serving(2) as port:
            with ExitStack() as stack:
                stack.callback(asyncio.create_task(batches()).cancel)
                honest, *_ = (stall(stack, port, sent) for sent in (WHOLE, b"", b"", b""))
                return await asyncio.to_thread(honest.recv, 12)

    assert asyncio.run(received()) == b"HTTP/1.1 200"


def test_more_clients_than_places_take_turns_and_a_slow_answer_is_not_cut_off():
    async def client(port):
        async with aiohttp.ClientSession() as session:
            return [await (await session.post(f"http://{HOST}:{port}")).read() for _ in range(2)]

    async def answers():
        async with serving(3, seconds=0.3) as port:
            return await asyncio.gather(*(client(port) for _ in range(7)))

    assert asyncio.run(answers()) == [[bytes(2)] * 2] * 7


def test_health_answers_while_scrapes_are_stuck():
    registry, released = CollectorRegistry(), threading.Event()
    Gauge("stuck", "Waits.", registry=registry).set_function(lambda: released.wait(60))
    endpoint = Endpoint(f"{HOST}:0", registry, {"/health": lambda: None})
    with closing(endpoint), ExitStack() as stack:
        stack.callback(released.set)
        port = int(endpoint.url.rpartition(":")[2])
        scrapes = [stall(stack, port, WHOLE.replace(b"/", b"/metrics", 1)) for _ in range(200)]
        assert OPENER.open(f"{endpoint.url}/health", timeout=30).read() == b"ok\n"
        released.set()
        assert scrapes[0].recv(12) == b"HTTP/1.1 200"
