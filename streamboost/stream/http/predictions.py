"""`POST /predict`: the request's limits, its errors and its metrics."""

import asyncio
import bisect
import hmac
import itertools
import os
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import msgspec
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamboost.core.errors import StreamboostError
from streamboost.features.nested import parse_json
from streamboost.pipeline.settings import parse_address
from streamboost.stream.http.server import BoundedServer, connection_limit, listen

TOKEN = "STREAMBOOST_SERVE_TOKEN"
# Between workers: "any" shard may answer, the one "here", or one that "holds" the event's key.
FORWARDED, SHARD = "Streamboost-Forwarded", "Streamboost-Shard"
_MAX_BYTES, _MAX_EVENTS, _MAX_REQUESTS, _MAX_REASONS = 2**20, 1000, 512, 100
# Room for as many idle connections as open requests. The other half of the files that a worker may
# open is for brokers, snapshots, other workers and the metrics.
_MAX_CONNECTIONS, _SHARE_OF_FILES = 2 * _MAX_REQUESTS, 1 / 2
_DEFAULT_REASONS = 3
_BODY_SECONDS = 10.0
_GRACE_SECONDS = 0.25  # a slow round trip, which a body or the next request may take
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class RequestError(StreamboostError):
    """A request that gets no answer, with the HTTP status that says whose fault that is."""

    def __init__(self, status: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


@dataclass(slots=True)
class Question:
    events: list[bytes]  # each one as a record's value
    reasons: int | None = None  # by default, as many as the stream's records have
    partition: int | None = None
    key: str | None = None
    forwarded: str | None = None
    shard: int | None = None  # that another worker has chosen


def is_list(body: bytes) -> bool:
    return body.lstrip().startswith(b"[")


def events_in(body: bytes) -> tuple[list[bytes], bool]:
    """The events of a request, and whether they came as a list."""
    if len(body) > _MAX_BYTES:
        raise _too_large()
    if not is_list(body):
        return [body], False
    try:
        try:
            events = list(map(bytes, _split(body)))
        except msgspec.DecodeError:
            events = list(map(msgspec.json.encode, parse_json(body)))
    except (RecursionError, ValueError) as error:
        raise RequestError(400, "undecodable", f"broken JSON: {error!s:.300}") from None
    if len(events) > _MAX_EVENTS:
        raise RequestError(413, "oversized", f"a request may have {_MAX_EVENTS} events at most")
    return events, True


def _too_large() -> RequestError:
    return RequestError(413, "oversized", f"a request may have {_MAX_BYTES} bytes at most")


class PredictionServer(Collector):
    """Serves on the worker's event loop, between two batches. `answer` gives each record's JSON."""

    def __init__(
        self, pipeline: str, address: str, answer: Callable[[Question], Awaitable[list[bytes]]]
    ) -> None:
        self._socket = listen(address, "serve", "predictions")
        host, _ = parse_address(address, "serve")
        known_as = (
            socket.gethostname()
            if host in ("0.0.0.0", "::")
            else f"[{host}]"
            if ":" in host
            else host
        )
        self.url = f"http://{known_as}:{self._socket.getsockname()[1]}/predict"
        token = os.environ.get(TOKEN)
        self.authorization = f"Bearer {token}" if token else None
        self.forwarded = 0
        self._pipeline, self._answer = pipeline, answer
        self._open = self._events = 0
        self._statuses = Counter(dict.fromkeys((200, 400, 401, 413, 429, 503), 0))
        self._latencies, self._seconds = [0] * (len(_BUCKETS) + 1), 0.0

    async def run(self) -> None:
        """Run until cancelled."""
        limit = connection_limit(_MAX_CONNECTIONS, _SHARE_OF_FILES)
        self._server = BoundedServer(self._handle, limit, _GRACE_SECONDS)
        await self._server.serve(self._socket)

    def close(self) -> None:
        self._socket.close()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        started, status, headers = time.perf_counter(), 200, None
        try:
            body = await self._respond(request)
        except RequestError as error:
            status, headers = error.status, _HEADERS.get(error.status)
            body = msgspec.json.encode(
                {"error": str(error).encode(errors="replace").decode(), "reason": error.reason}
            )
        seconds = time.perf_counter() - started
        self._statuses[status] += 1
        self._latencies[bisect.bisect_left(_BUCKETS, seconds)] += 1
        self._seconds += seconds
        return web.Response(
            body=body, status=status, headers=headers, content_type="application/json"
        )

    async def _respond(self, request: web.BaseRequest) -> bytes:
        if request.path != "/predict":
            raise RequestError(404, "no_route", "the only route here is POST /predict")
        if request.method != "POST":
            raise RequestError(405, "bad_method", "send an event as JSON, with POST")
        if self.authorization:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given[:7].title() + given[7:], self.authorization.encode()):
                raise RequestError(
                    401, "unauthorized", "send the token as `Authorization: Bearer TOKEN`"
                )
        body = await _body(
            request
        )  # before it counts as open, or stalled ones would fill the count
        if self._open >= _MAX_REQUESTS:
            raise RequestError(429, "busy", f"{_MAX_REQUESTS} requests are being answered already")
        events, as_list = events_in(body)
        question = Question(events, forwarded=request.headers.get(FORWARDED))
        if question.forwarded and _is_number(shard := request.headers.get(SHARD, "")):
            question.shard = int(shard)
        if request.query_string:
            _read_query(request, question)
        self._open += 1
        try:
            with self._server.answering(request):
                records = await self._answer(question) if events else []
        finally:
            self._open -= 1
        self._events += len(records)
        return b"[" + b",".join(records) + b"]" if as_list else records[0]

    def collect(self) -> Iterator[Metric]:
        prefix, pipeline = "streamboost_http_", [self._pipeline]
        requests = CounterMetricFamily(
            prefix + "requests", "Requests to /predict.", labels=["pipeline", "status"]
        )
        for status, count in self._statuses.copy().items():
            requests.add_metric([*pipeline, str(status)], count)
        yield requests
        for name, count, text in (
            ("events", self._events, "Events answered over HTTP."),
            ("forwarded", self.forwarded, "Requests passed on to the worker that has their state."),
        ):
            counter = CounterMetricFamily(prefix + name, text, labels=["pipeline"])
            counter.add_metric(pipeline, count)
            yield counter
        latency = HistogramMetricFamily(
            prefix + "request_seconds",
            "From a request's head until its answer.",
            labels=["pipeline"],
        )
        bounds = [*(str(float(bound)) for bound in _BUCKETS), "+Inf"]
        latency.add_metric(
            pipeline,
            list(zip(bounds, itertools.accumulate(self._latencies), strict=True)),
            self._seconds,
        )
        yield latency


_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


async def _body(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > _MAX_BYTES:
        raise _too_large()
    if request.content.is_eof():  # as with nearly every request, and then no timer is needed
        return request.content.read_nowait()
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while len(body) <= _MAX_BYTES and (chunk := await request.content.readany()):
                body += chunk
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise RequestError(
            408, "incomplete", f"the body did not come whole within {_BODY_SECONDS:g} s"
        ) from None
    return body


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def _read_query(request: web.BaseRequest, question: Question) -> None:
    for name, text in request.query.items():
        if name == "key":
            question.key = text
        elif name == "reasons" and text.lower() in ("", "true", "false"):
            question.reasons = 0 if text.lower() == "false" else _DEFAULT_REASONS
        elif name not in ("reasons", "partition"):
            raise RequestError(
                400,
                "bad_query",
                f"there is no parameter {name!r:.80}, only reasons, key and partition",
            )
        elif not _is_number(text):
            raise RequestError(400, "bad_query", f"{name} must be a whole number, not {text!r:.80}")
        else:
            setattr(
                question, name, min(int(text), _MAX_REASONS) if name == "reasons" else int(text)
            )
