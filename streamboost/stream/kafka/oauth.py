"""OAUTHBEARER tokens: from an OIDC provider or a user's function, for both client libraries."""

import asyncio
import base64
import math
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
from aiokafka.abc import AbstractTokenProvider
from kafka.net.sasl import oauth

from streamboost.core.errors import StreamboostError

_REQUEST_SECONDS = 10
_RENEW_AT = 0.8  # of a token's life
_RETRY_SECONDS = 5.0  # between attempts to renew one that is still good
_MAX_ANSWER_BYTES = 1 << 20


class TokenError(StreamboostError, ConnectionError):
    """There is no token. To a Kafka client it is a failed connection, which it tries again."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class ClientCredentials:
    """OAuth 2's client credentials grant. Calling it gives a token, which is reused while fresh."""

    def __init__(
        self, url: str, client_id: str, secret: str, scope: str | None, context: ssl.SSLContext
    ) -> None:
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._request = urllib.request.Request(url, urlencode(form).encode())
        login = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode())
        self._request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        self._context = context
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = self._expires_at = -math.inf

    def __call__(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                try:
                    grant = self._ask()
                except TokenError:
                    if time.monotonic() >= self._expires_at:
                        raise
                    self._renew_at = min(time.monotonic() + _RETRY_SECONDS, self._expires_at)
                else:
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                    self._renew_at = now + _RENEW_AT * grant.expires_in
            return self._token

    def _ask(self) -> _Grant:
        try:
            with urllib.request.urlopen(
                self._request, timeout=_REQUEST_SECONDS, context=self._context
            ) as answer:
                body = answer.read(_MAX_ANSWER_BYTES)
            return msgspec.json.decode(body, type=_Grant, strict=False)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            raise TokenError(
                f"oauth_token_url gave no token ({error}). Check it, oauth_client_id, oauth_scope "
                "and STREAMBOOST_OAUTH_CLIENT_SECRET."
            ) from None


class TokenProvider(AbstractTokenProvider):
    """For aiokafka, from a function that may block."""

    def __init__(self, function: Callable[[], Any], extensions: Mapping[str, str]) -> None:
        self._function, self._extensions = function, dict(extensions)

    async def token(self) -> str:
        try:
            token = await asyncio.to_thread(self._function)
        except TokenError:
            raise
        except Exception as error:  # a user's function may raise anything
            raise TokenError(f"oauth_provider gave no token: {error!r}") from None
        if not isinstance(token, str):
            raise TokenError(f"oauth_provider must return text, not {type(token).__name__}")
        return token

    def extensions(self) -> dict[str, str]:
        return self._extensions


class BlockingTokenProvider(oauth.AbstractTokenProvider):
    """For kafka-python, from any provider of aiokafka's, such as a Faust app's."""

    def __init__(self, provider: AbstractTokenProvider) -> None:
        self._provider = provider

    def token(self) -> str:
        return asyncio.run(self._provider.token())

    def extensions(self) -> dict[str, str]:
        return self._provider.extensions()
