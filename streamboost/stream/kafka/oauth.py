"""OAUTHBEARER tokens: from an OIDC provider or a user's function, for both client libraries."""

import asyncio
import math
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote_plus, urlsplit

import msgspec
from aiokafka.abc import AbstractTokenProvider
from kafka.net.sasl import oauth

from streamboost.core.errors import StreamboostError
from streamboost.pipeline.settings import is_loopback

_REQUEST_SECONDS = 10
_RENEW_AT = 0.8  # of a token's life
_RETRY_SECONDS = 5.0  # between attempts to renew one that is still good
_QUOTED = 500  # characters of a refusal, which may be a proxy's whole page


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
        # Imported here, since it is slow to load and few pipelines need it.
        from authlib.integrations.httpx_client import OAuth2Client

        self._url, self._secret = url, secret
        self._client = OAuth2Client(
            # As a form, which RFC 6749 asks for. Authlib would write a space as %20.
            quote_plus(client_id),
            quote_plus(secret),
            encode_client_credentials=False,
            scope=scope,
            verify=context,
            timeout=_REQUEST_SECONDS,
            trust_env=not is_loopback(urlsplit(url).hostname),  # or a proxy could read the secret
        )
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
        from authlib.common.errors import AuthlibBaseError
        from httpx2 import HTTPError, HTTPStatusError

        try:
            token = self._client.fetch_token(self._url, grant_type="client_credentials")
            return msgspec.convert(dict(token), _Grant, strict=False)
        except HTTPStatusError as error:
            cause = f"HTTP {error.response.status_code}: {error.response.text}"
        except (AuthlibBaseError, HTTPError, ValueError) as error:
            cause = str(error) or type(error).__name__
        cause = " ".join(cause.replace(self._secret, "***").split())
        raise TokenError(
            f"oauth_token_url gave no token ({cause[:_QUOTED]}). Check it, oauth_client_id, "
            "oauth_scope and STREAMBOOST_OAUTH_CLIENT_SECRET."
        )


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
