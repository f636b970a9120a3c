"""The worker's HTTP routes: /metrics, /health and /ready."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import web
from prometheus_client import CollectorRegistry, make_wsgi_app

from streamboost.pipeline.settings import parse_address
from streamboost.stream.http.server import BoundedServer, connection_limit, listen

_MAX_CONNECTIONS, _SHARE_OF_FILES = 128, 1 / 8  # scrapers and probes need only a few
# Short, so that a probe gets past a thousand stalled clients within its usual second. Its request
# is one packet, which follows the handshake at once.
_GRACE_SECONDS = 0.05


class Endpoint:
    """Serves from its own threads, so that it answers while models compile or a batch is stuck.

    Each of `checks` belongs to a route, and returns what is wrong, or None.
    """

    def __init__(
        self,
        address: str,
        registry: CollectorRegistry,
        checks: Mapping[str, Callable[[], str | None]],
    ) -> None:
        self._socket = listen(address, "metrics", "metrics")
        host, _ = parse_address(address)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self._metrics, self._checks = make_wsgi_app(registry), checks
        self._limit = connection_limit(_MAX_CONNECTIONS, _SHARE_OF_FILES)
        # A scrape waits for the partitions' lock, and the checks must not wait behind it.
        self._scraper, self._scrapes = ThreadPoolExecutor(1), 0
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._serving.cancel)
        self._thread.join()
        self._scraper.shutdown(wait=False, cancel_futures=True)
        self._socket.close()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop), suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._serving)

    async def _serve(self) -> None:
        self._server = BoundedServer(self._respond, self._limit, _GRACE_SECONDS)
        await self._server.serve(self._socket)

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return await self._scrape(request)
        if request.path not in self._checks:
            return _text(404, "Routes: " + ", ".join(["/metrics", *self._checks]))
        problem = self._checks[request.path]()
        return _text(503, problem) if problem else _text(200, "ok")

    async def _scrape(self, request: web.BaseRequest) -> web.Response:
        if self._scrapes >= self._limit // 2:  # the other places stay free for the checks
            return _text(503, f"{self._scrapes} scrapes are waiting already")
        self._scrapes += 1
        try:
            with self._server.answering(request):
                return await self._loop.run_in_executor(self._scraper, self._render, request)
        finally:
            self._scrapes -= 1

    def _render(self, request: web.BaseRequest) -> web.Response:
        """Prometheus's own application chooses the format and the compression."""
        environ = {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.rel_url.raw_query_string,
            "HTTP_ACCEPT": request.headers.get("Accept"),
            "HTTP_ACCEPT_ENCODING": request.headers.get("Accept-Encoding"),
        }
        response = web.Response()

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            response.set_status(int(status.split()[0]))
            response.headers.update(headers)

        response.body = b"".join(self._metrics(environ, start_response))
        return response


def _text(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=f"{text}\n")
