"""Passes a question on to the worker that holds a shard.

Kafka's group decides who that is. Each worker only notes its address in the store, under the
shards that it restores.
"""

import asyncio
import time
from typing import Any

import aiohttp
import msgspec

from streamboost.stream.http.predictions import (
    FORWARDED,
    SHARD,
    PredictionServer,
    Question,
    RequestError,
    is_list,
)
from streamboost.stream.http.server import connection_limit
from streamboost.stream.state.store import Store, StoreError

_FOLDER = "serving"
_SECONDS = 2.0  # for one attempt
_FRESH_SECONDS = 0.5  # addresses are read again after a failure, but not more often than this
_MAX_CONNECTIONS, _SHARE_OF_FILES = 100, 1 / 8  # the first is aiohttp's default


class Peers:
    def __init__(self, store: Store, server: PredictionServer) -> None:
        self._store, self._server = store, server
        self._urls: dict[str, str] = {}  # by shard
        self._read_at = 0.0
        self._reading = asyncio.Lock()
        self._session: aiohttp.ClientSession | None = None

    def announce(self, shard: int) -> None:
        self._store.write(f"{_FOLDER}/{shard}", self._server.url.encode())
        self._urls = {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def ask_owner(self, shard: int, question: Question) -> list[bytes]:
        failure = "none is known"
        for again in (False, True):
            url = (await self._addresses(again)).get(str(shard))
            if url and url != self._server.url:
                try:
                    return await self._ask(url, question)
                except (aiohttp.ClientError, TimeoutError) as error:
                    failure = str(error) or "no answer in time"
        raise RequestError(503, "no_worker", f"no worker answers for shard {shard} now: {failure}")

    async def ask_all(self, question: Question, shards: int) -> list[bytes | None]:
        """For each event the answer of the worker that holds its key, or None."""
        question.forwarded, failure = "holds", None
        for again in (False, True):
            known = await self._addresses(again)
            urls = {url for shard, url in known.items() if int(shard) < shards} - {self._server.url}
            try:
                answers = await asyncio.gather(*(self._ask(url, question) for url in urls))
            except (aiohttp.ClientError, TimeoutError) as error:
                failure = str(error) or "no answer in time"
            else:
                rows = range(len(question.events))
                return [next((a[row] for a in answers if a[row] != b"null"), None) for row in rows]
        raise RequestError(
            503, "no_worker", f"a worker that may hold the key does not answer: {failure}"
        )

    async def _addresses(self, again: bool) -> dict[str, str]:
        def read() -> dict[str, str]:
            names = filter(str.isdigit, self._store.names(_FOLDER))
            return {name: self._store.read(f"{_FOLDER}/{name}").decode() for name in names}

        if again or not self._urls:
            async with self._reading:
                if not self._urls or time.monotonic() - self._read_at > _FRESH_SECONDS:
                    try:
                        self._urls, self._read_at = await asyncio.to_thread(read), time.monotonic()
                    except StoreError:
                        raise RequestError(
                            503, "no_worker", "the other workers' addresses cannot be read"
                        ) from None
        return self._urls

    async def _ask(self, url: str, question: Question) -> list[bytes]:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=connection_limit(_MAX_CONNECTIONS, _SHARE_OF_FILES)
            ),
            timeout=aiohttp.ClientTimeout(_SECONDS),
        )
        given: dict[str, Any] = {
            name: getattr(question, name) for name in ("reasons", "partition", "key")
        }
        headers = {FORWARDED: question.forwarded, "Authorization": self._server.authorization}
        headers[SHARD] = None if question.shard is None else str(question.shard)
        self._server.forwarded += 1
        # An event by itself may be in a decoder's own format, which no JSON list can hold.
        as_list = len(question.events) != 1 or is_list(question.events[0])
        async with self._session.post(
            url,
            data=b"[" + b",".join(question.events) + b"]" if as_list else question.events[0],
            params={name: value for name, value in given.items() if value is not None},
            headers={name: value for name, value in headers.items() if value},
            allow_redirects=False,
        ) as response:
            if response.status in (400, 413):
                refusal = await response.json()
                raise RequestError(response.status, refusal["reason"], refusal["error"])
            response.raise_for_status()
            body = await response.read()
        if not as_list:
            return [body]
        return list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw])))
