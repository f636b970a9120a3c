"""Connections that say why a login failed, in the words of the broker or the token's provider."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator, get_ip_port_afi

from streamboost.stream.kafka.oauth import TokenError

FAILURES = (errors.KafkaError, OSError)  # which include a time-out
# The failures that come of the settings, and that waiting does not mend.
REFUSALS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    ssl.SSLCertVerificationError,
    TokenError,
)


async def log_in(host: str, port: int, **settings: Any) -> AIOKafkaConnection:
    connection = _LoginConnection(host, port, **settings)
    await connection.connect()
    return connection


async def first_to_answer(servers: Sequence[str], settings: Mapping[str, Any]) -> str:
    """The first HOST:PORT to accept the login. If none does, it raises a refusal, if any came."""

    async def attempt(server: str) -> str:
        host, port, _ = get_ip_port_afi(server)
        (await log_in(host, port, **settings)).close()
        return server

    failures = []
    for answer in asyncio.as_completed(list(map(attempt, servers))):
        try:
            return await answer
        except FAILURES as error:
            failures.append(error)
    raise max(failures, key=lambda error: isinstance(error, REFUSALS))


class _OAuthLogin(OAuthAuthenticator):
    async def step(self, payload: bytes | None) -> Any:
        """A broker answers a good token with nothing (RFC 7628). aiokafka takes any answer."""
        if payload:
            raise errors.SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)


class _LoginConnection(AIOKafkaConnection):
    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _OAuthLogin(sasl_oauth_token_provider=self._sasl_oauth_token_provider)
