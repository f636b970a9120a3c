"""Avro, Protobuf and JSON Schema records, read with their writers' schemas from a registry."""

import os
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast
from uuid import UUID

from confluent_kafka.schema_registry import (
    RegisteredSchema,
    Schema,
    SchemaRegistryClient,
    SchemaRegistryError,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer

from streamboost.core.errors import InputError
from streamboost.features.nested import parse_json
from streamboost.pipeline.failures import TryAgain, is_passing
from streamboost.pipeline.settings import SchemaRegistry
from streamboost.stream.kafka.protobuf import ProtobufReader
from streamboost.stream.kafka.security import require_private

_PREFIX = "STREAMBOOST_SCHEMA_REGISTRY_"
_ID_HEADER = "__value_schema_id"
_ID_BYTES = {b"\0": 5, b"\1": 17}  # by a record's first byte: with a number, or with a GUID
_SUBJECT_NOT_FOUND, _SCHEMA_NOT_FOUND = 40401, 40403
_CONTEXT = re.compile(r":\.[^:]*:")  # at the start of a subject outside the default context
_REQUEST_SECONDS = 5
_SCHEMAS = 1000


class _WriterSchema:
    """Stands in for the client before the reader of one schema.

    Confluent's readers would look its id and its references up in the default context, where they
    may mean other schemas.
    """

    def __init__(self, client: SchemaRegistryClient, answer: dict[str, Any]) -> None:
        self.schema, self.config, self._client = Schema.from_dict(answer), client.config, client
        context = _CONTEXT.match(answer.get("subject") or "")
        self._context = context[0] if context else ""

    def get_schema(self, *_: Any) -> Schema:
        return self.schema

    get_schema_by_guid = get_schema

    def get_version(self, subject: str, *arguments: Any) -> RegisteredSchema:
        qualified = subject if _CONTEXT.match(subject) else self._context + subject
        return self._client.get_version(qualified, *arguments)


class RegistryDeserializer:
    """A `Deserializer`. The first record of each schema waits for the registry."""

    def __init__(self, settings: SchemaRegistry) -> None:
        self._url = settings.url
        try:
            self._client = SchemaRegistryClient(_configuration(settings))
        except (OSError, ValueError) as error:
            raise InputError(f"schema_registry: {error}") from None
        self._hold_off: tuple[float, str] = 0.0, ""  # until when, and why
        self._reader = lru_cache(_SCHEMAS)(self._look_up)

    def __call__(self, value: bytes, topic: str, headers: Sequence[tuple[str, bytes]], /) -> Any:
        for name, identity in headers:
            if name == _ID_HEADER and identity:
                value = identity + value
        if not (length := _ID_BYTES.get(value[:1])):
            return parse_json(value)
        if len(value) < length:
            raise ValueError("the record ends within its schema's id")
        try:
            return self._reader(topic, value[:length])(value)
        except Exception as error:  # a reader may still fetch the schemas that its own refers to
            if _registry_failed(error):
                raise self._outage(error) from None
            raise

    def _look_up(self, topic: str, identity: bytes) -> Callable[[bytes], Any]:
        started, (until, why) = time.monotonic(), self._hold_off
        if started < until:
            raise TryAgain(why)
        try:
            writer = _WriterSchema(self._client, self._fetch(topic, identity))
        except SchemaRegistryError:
            raise
        except Exception as error:  # such as a proxy's page in place of an answer
            # A silent registry holds up the other partitions, so leave them most of the time.
            outage, now = self._outage(error), time.monotonic()
            self._hold_off = now + 3 * (now - started), str(outage)
            raise outage from None
        if writer.schema.schema_type == "JSON":
            # Validating is the producer's job, and would take longer than learning.
            return lambda value: parse_json(value[len(identity) :])
        client = cast(SchemaRegistryClient, writer)
        if writer.schema.schema_type == "PROTOBUF":
            return ProtobufReader(client, writer.schema, len(identity))
        return AvroDeserializer(client)

    def _fetch(self, topic: str, identity: bytes) -> Any:
        """The registry's whole answer. `get_schema` drops the subject, which names the context."""
        get = self._client._rest_client.get
        if identity[0]:
            return get(f"schemas/guids/{UUID(bytes=identity[1:])}")
        path = f"schemas/ids/{int.from_bytes(identity[1:])}"
        try:
            # Each context has its own ids, and the registry finds the right one by the subject.
            return get(path, {"subject": f"{topic}-value"})
        except SchemaRegistryError as error:
            if error.error_code not in (_SUBJECT_NOT_FOUND, _SCHEMA_NOT_FOUND):
                raise
        return get(path)  # the producer may name its subjects in another way

    def _outage(self, error: Exception) -> TryAgain:
        if isinstance(error, TryAgain):
            return error
        cause = f"{type(error).__name__}: {error!s:.200}"
        if getattr(error, "http_status_code", None) in (401, 403):
            cause += f". Check {_PREFIX}USERNAME and {_PREFIX}PASSWORD, or {_PREFIX}TOKEN"
        return TryAgain(f"the schema registry at {self._url} gave no schema ({cause})")


def _registry_failed(error: Exception) -> bool:
    """Any other 404 is from a wrong URL, which must not make dead letters of good records."""
    if isinstance(error, SchemaRegistryError):
        return error.error_code != _SCHEMA_NOT_FOUND
    return is_passing(error)


def _configuration(settings: SchemaRegistry) -> dict[str, Any]:
    user, password, token, key_password = (
        os.environ.get(_PREFIX + name) or None
        for name in ("USERNAME", "PASSWORD", "TOKEN", "TLS_KEY_PASSWORD")
    )
    if bool(user) != bool(password) or (user and token):
        raise InputError(
            f"set both {_PREFIX}USERNAME and {_PREFIX}PASSWORD, or only {_PREFIX}TOKEN"
        )
    if (user or token) and not settings.allow_http:
        for url in settings.url.split(","):  # the client takes a list
            require_private(url, "url", "allow_http")
    configuration = {
        "url": settings.url,
        "timeout": _REQUEST_SECONDS,
        "max.retries": 0,  # the worker tries again, and says so meanwhile
        "ssl.ca.location": settings.tls_ca_file,
        "ssl.certificate.location": settings.tls_cert_file,
        "ssl.key.location": settings.tls_key_file,
        # Never None beside a certificate, or OpenSSL would wait for a password on the terminal.
        "ssl.key.password": (key_password or "") if settings.tls_cert_file else None,
        "basic.auth.user.info": user and f"{user}:{password}",
        "bearer.auth.credentials.source": token and "STATIC_TOKEN",
        "bearer.auth.token": token,
        "bearer.auth.logical.cluster": token and os.environ.get(f"{_PREFIX}LOGICAL_CLUSTER", ""),
        "bearer.auth.identity.pool.id": token and os.environ.get(f"{_PREFIX}IDENTITY_POOL"),
    }
    return {name: value for name, value in configuration.items() if value is not None}
