"""TLS and SASL for every Kafka client, from a pipeline file or the environment."""

import os
import pkgutil
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec

from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Security, is_loopback
from streamboost.stream.kafka.oauth import ClientCredentials, TokenProvider

_SASL_PASSWORD = "STREAMBOOST_SASL_PASSWORD"
_CLIENT_SECRET = "STREAMBOOST_OAUTH_CLIENT_SECRET"
_KEY_PASSWORD = "STREAMBOOST_TLS_KEY_PASSWORD"


def with_environment(security: Security) -> Security:
    """Fill each setting that is left out from `STREAMBOOST_<SETTING>`."""
    values = {
        name: os.environ.get(f"STREAMBOOST_{name.upper()}") or None if value is None else value
        for name, value in msgspec.structs.asdict(security).items()
    }
    try:
        return msgspec.convert(values, Security, strict=False)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).partition(" - at `$.")
        raise InputError(f"STREAMBOOST_{name.rstrip('`').upper()}: {cause}") from None


def client_arguments(security: Security) -> dict[str, Any]:
    """Keyword arguments as aiokafka takes them."""
    settings = with_environment(security)
    context = _ssl_context(settings)
    arguments = {"security_protocol": "SSL" if context else "PLAINTEXT", "ssl_context": context}
    if settings.sasl_mechanism != "OAUTHBEARER" and (
        settings.oauth_token_url or settings.oauth_provider
    ):
        raise InputError('the oauth settings need sasl_mechanism = "OAUTHBEARER"')
    if settings.sasl_mechanism is None:
        if settings.sasl_username:
            raise InputError("sasl_username is set, but sasl_mechanism is not")
        return arguments
    arguments |= {
        "security_protocol": "SASL_SSL" if context else "SASL_PLAINTEXT",
        "sasl_mechanism": settings.sasl_mechanism,
    }
    if settings.sasl_mechanism == "OAUTHBEARER":
        pairs = settings.oauth_extensions.split(",") if settings.oauth_extensions else []
        extensions = dict(pair.strip().split("=", 1) for pair in pairs)
        return arguments | {
            "sasl_oauth_token_provider": TokenProvider(_tokens(settings), extensions)
        }
    password = os.environ.get(_SASL_PASSWORD)
    if not settings.sasl_username or not password:
        raise InputError(
            f"SASL needs a user in sasl_username or STREAMBOOST_SASL_USERNAME, "
            f"and a password in {_SASL_PASSWORD}"
        )
    return arguments | {
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": password,
    }


def require_private(url: str, setting: str, waiver: str) -> None:
    """Refuse a URL on the way to which a secret could be read."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{setting}: {error}") from None
    if parts.scheme != "https" and not is_loopback(parts.hostname):
        raise InputError(
            f"{setting} would send a secret to {parts.hostname} in clear. Use https://, or set "
            f"{waiver} = true if that network is private."
        )


def _tokens(settings: Security) -> Callable[[], Any]:
    url, secret = settings.oauth_token_url, os.environ.get(_CLIENT_SECRET)
    if settings.oauth_provider and not url:
        try:
            function: Callable[[], Any] = pkgutil.resolve_name(settings.oauth_provider)
        except Exception as error:  # importing runs the user's module
            raise InputError(
                f"oauth_provider: cannot import {settings.oauth_provider}: {error}"
            ) from None
        return function
    if settings.oauth_provider or not (url and settings.oauth_client_id and secret):
        raise InputError(
            f"OAUTHBEARER needs either oauth_token_url, oauth_client_id and a secret in "
            f"{_CLIENT_SECRET}, or oauth_provider alone"
        )
    if not settings.oauth_allow_http:
        require_private(url, "oauth_token_url", "oauth_allow_http")
    context = ssl.create_default_context()
    if settings.tls_ca_file and settings.tls is not False:
        context.load_verify_locations(settings.tls_ca_file)
    return ClientCredentials(url, settings.oauth_client_id, secret, settings.oauth_scope, context)


def _ssl_context(settings: Security) -> ssl.SSLContext | None:
    files = [
        name
        for name in (settings.tls_ca_file, settings.tls_cert_file, settings.tls_key_file)
        if name
    ]
    if not (bool(files or settings.sasl_mechanism) if settings.tls is None else settings.tls):
        return None
    if settings.tls_key_file and not settings.tls_cert_file:
        raise InputError("tls_key_file is set, but tls_cert_file is not")
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
        if settings.tls_cert_file:
            # Never None, or OpenSSL would wait for a password on the terminal.
            password = os.environ.get(_KEY_PASSWORD, "")
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
    except OSError as error:
        raise InputError(f"cannot load the TLS files ({', '.join(files)}): {error}") from None
    return context
