"""The worker's HTTP routes: /metrics, /health and /ready."""

import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from streamboost.core.errors import StreamboostError
from streamboost.pipeline.settings import parse_address


class AddressError(StreamboostError):
    """The metrics address cannot be listened on."""


class _Handler(WSGIRequestHandler):
    timeout = 30  # a client that sends nothing gives its thread back

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are too many to log."""


class _Server(ThreadingWSGIServer):
    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """What is left to fail here is a client that stalls or hangs up."""


class Endpoint:
    """Serves from its own threads, so that it answers while models compile.

    Each of `checks` belongs to a route, and returns what is wrong, or None.
    """

    def __init__(
        self,
        address: str,
        registry: CollectorRegistry,
        checks: Mapping[str, Callable[[], str | None]],
    ) -> None:
        host, port = parse_address(address)
        try:
            self._server = _Server(host, port)
        except OSError as error:
            raise AddressError(
                f"cannot serve metrics at {address}: {error.strerror}. "
                "Give each worker its own address with --metrics HOST:PORT."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_port}"
        self._metrics = make_wsgi_app(registry)
        self._checks = checks
        self._server.set_app(self._respond)
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        route = environ["PATH_INFO"]
        if route == "/metrics":
            body: Iterable[bytes] = self._metrics(environ, start_response)
            return body
        if route not in self._checks:
            status, text = "404 Not Found", "Routes: " + ", ".join(["/metrics", *self._checks])
        elif problem := self._checks[route]():
            status, text = "503 Service Unavailable", problem
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]
