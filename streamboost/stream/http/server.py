"""An HTTP server whose clients can neither use up the file descriptors nor lock each other out.

A limit alone would let stalled clients hold every place. So when all places are taken, the
connections that have kept the server waiting longest are closed to make room.
"""

import asyncio
import heapq
import logging
import math
import os
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from streamboost.core.errors import StreamboostError
from streamboost.pipeline.settings import parse_address

log = logging.getLogger(__name__)

_HEAD_SECONDS = 10.0  # for the head of a connection's first request
_IDLE_SECONDS = 75.0  # between requests; longer than the 60 s for which most proxies keep theirs
_POLL_SECONDS = 0.01
# Of the event loop, in which aiohttp takes a request that has come to its handler.
_TURNS_TO_READ = 5
_CLOSED_AT_ONCE = 1 / 8  # of the limit, since a turn of a busy event loop for each would be slow


class AddressError(StreamboostError):
    """An address cannot be listened on."""


def listen(address: str, setting: str, serves: str) -> socket.socket:
    """A listening socket. `setting` is the name of the address, and of its option."""
    host, port = parse_address(address, setting)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        raise AddressError(
            f"cannot serve {serves} at {address}: {error.strerror}. "
            f"Give each worker its own address with --{setting} HOST:PORT."
        ) from None
    listener.setblocking(False)
    return listener


def connection_limit(most: int, share: float) -> int:
    """`most`, or that share of the files that this process may open if it is less."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1  # Windows sets no limit
    return most if files < 0 else min(most, int(files * share))


@dataclass(slots=True)
class _Connection:
    patience: float  # seconds for which the client may keep the server waiting
    waiting_since: float = math.inf  # until the server has had its turn to read
    answering: bool = False  # then it is the client that waits
    transport: asyncio.Transport | None = None

    def abort(self) -> None:
        """`close` would wait for the client to read what has been sent."""
        if self.transport:
            self.transport.abort()


class BoundedServer(web.Server):
    """Build it on the event loop that will run it.

    No connection is closed to make room before it has been silent for `grace_seconds`.
    """

    def __init__(
        self,
        respond: Callable[[web.BaseRequest], Awaitable[web.Response]],
        limit: int,
        grace_seconds: float,
    ) -> None:
        super().__init__(self._handle, access_log=None, auto_decompress=False, logger=log)
        self._respond, self._limit, self._grace_seconds = respond, limit, grace_seconds
        self._open: dict[web.RequestHandler, _Connection] = {}
        self._crowded = False  # a client is waiting for a place

    async def serve(self, listener: socket.socket) -> None:
        """Run until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._close_overdue())
                while True:
                    tasks.create_task(self._connect(*await self._accept(listener)))
        finally:
            self.pre_shutdown()
            await self.shutdown(1)
            for connection in self._waiting():
                connection.abort()

    @contextmanager
    def answering(self, request: web.BaseRequest) -> Iterator[None]:
        """Keep a connection open while the server works on a request that has come whole."""
        connection = self._open.get(request.protocol) or _Connection(0)
        connection.answering = True
        try:
            yield
        finally:
            connection.answering, connection.waiting_since = False, time.monotonic()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._open[handler].transport = transport

    def connection_lost(self, handler: web.RequestHandler, exc: Any = None) -> None:
        super().connection_lost(handler, exc)
        self._open.pop(handler, None)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if connection := self._open.get(request.protocol):
            connection.waiting_since, connection.patience = time.monotonic(), _IDLE_SECONDS
        response = await self._respond(request)
        if self._crowded:  # clients that never pause must take turns too
            response.force_close()
        return response

    async def _accept(self, listener: socket.socket) -> tuple[web.RequestHandler, socket.socket]:
        """asyncio's own servers accept without bound, and log a traceback for each that fails."""
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                break
            except OSError as error:
                log.warning("Cannot accept a connection: %s", error)
                await asyncio.sleep(_POLL_SECONDS)
        try:
            await self._make_room()
        except asyncio.CancelledError:
            client.close()
            raise
        self._open[handler := self()] = _Connection(_HEAD_SECONDS)
        return handler, client

    async def _connect(self, handler: web.RequestHandler, client: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: handler, client)
        except OSError:  # the client has gone already
            client.close()
            self._open.pop(handler, None)
        # Counted in turns, since on a busy loop a client's time could pass before it is heard.
        for _ in range(_TURNS_TO_READ):
            await asyncio.sleep(0)
        if connection := self._open.get(handler):
            connection.waiting_since = min(connection.waiting_since, time.monotonic())

    async def _make_room(self) -> None:
        while len(self._open) >= self._limit:
            self._crowded, stalled_at = True, time.monotonic() - self._grace_seconds
            stalled = heapq.nsmallest(
                max(1, int(self._limit * _CLOSED_AT_ONCE)),
                (c for c in self._waiting() if c.waiting_since < stalled_at),
                key=lambda connection: connection.waiting_since,
            )
            if stalled:
                log.warning(
                    "A port has its limit of %d connections, so the longest silent are closed",
                    self._limit,
                )
            for connection in stalled:
                connection.abort()
            await asyncio.sleep(0 if stalled else _POLL_SECONDS)
        self._crowded = False

    async def _close_overdue(self) -> None:
        while True:
            await asyncio.sleep(_HEAD_SECONDS / 10)
            for connection in self._waiting():
                if time.monotonic() - connection.waiting_since > connection.patience:
                    connection.abort()

    def _waiting(self) -> list[_Connection]:
        return [connection for connection in self._open.values() if not connection.answering]
