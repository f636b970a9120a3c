"""Protobuf messages as dictionaries, with no generated code: the classes come from the registry."""

import base64
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from streamboost.pipeline.failures import TryAgain

_ROOT = "registered.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
_IMPORT = re.compile(r"""\bimport\s+(?:\w+\s+)?["']([^"']+)["']""")
_COMPILER_SECONDS = 60
_VALUES: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda message: message.ToDatetime(UTC),
    "google.protobuf.Duration": lambda message: message.ToNanoseconds() / 1e9,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "confluent.type.Decimal": lambda message: Decimal(
        int.from_bytes(message.value, signed=True)
    ).scaleb(-message.scale),
}

_Files = dict[str, FileDescriptorProto]  # by name, each after those that it imports


class ProtobufReader:
    """Reads the records of one schema, whose id takes their first `id_bytes`."""

    def __init__(self, client: SchemaRegistryClient, schema: Schema, id_bytes: int) -> None:
        self._id_bytes = id_bytes
        self._deserializers: dict[tuple[int, ...], ProtobufDeserializer] = {}
        files: _Files = {}
        _add_registered(files, client, _ROOT, schema)
        pool = descriptor_pool.DescriptorPool()
        for file in files.values():
            pool.Add(file)
        self._file = pool.FindFileByName(_ROOT)

    def __call__(self, value: bytes) -> dict[str, Any]:
        path: tuple[int, ...] = (0,)
        if value[self._id_bytes : self._id_bytes + 1] != b"\0":  # not the file's first message
            identity = SchemaId("PROTOBUF")
            identity.from_bytes(io.BytesIO(value))
            path = tuple(identity.message_indexes or ())
        if path not in self._deserializers:
            kind = list(self._file.message_types_by_name.values())[path[0]]
            for index in path[1:]:
                kind = kind.nested_types[index]
            self._deserializers[path] = ProtobufDeserializer(message_factory.GetMessageClass(kind))
        return _fields(self._deserializers[path](value))


def _add_registered(files: _Files, client: SchemaRegistryClient, name: str, schema: Schema) -> None:
    for reference in schema.references or ():
        if reference.name and reference.subject and reference.name not in files:
            version = client.get_version(reference.subject, reference.version or "latest", True)
            _add_registered(files, client, reference.name, version.schema)
    source = schema.schema_str or ""
    if _BASE64.fullmatch(source):
        file = FileDescriptorProto.FromString(base64.b64decode(source))
        for imported in file.dependency:
            _add_built_in(files, imported)
    else:
        for imported in _IMPORT.findall(source):
            _add_built_in(files, imported)
        try:
            compiled = _compile(source, FileDescriptorSet(file=files.values()).SerializeToString())
        except (OSError, subprocess.SubprocessError) as error:
            raise TryAgain(f"cannot run the Protobuf compiler: {error}") from None
        if isinstance(compiled, str):
            raise ValueError(f"its Protobuf schema does not compile: {compiled}")
        file = FileDescriptorSet.FromString(compiled).file[0]
    file.name = name
    files[name] = file


def _add_built_in(files: _Files, name: str) -> None:
    """Google's and Confluent's own types, which no registry lists, and Confluent's client loads."""
    try:
        descriptor = descriptor_pool.Default().FindFileByName(name)
    except KeyError:
        return
    if name not in files:
        for imported in descriptor.dependencies:
            _add_built_in(files, imported.name)
        files[name] = FileDescriptorProto.FromString(descriptor.serialized_pb)


@lru_cache(100)
def _compile(source: str, imports: bytes) -> bytes | str:
    """A set of descriptors, or the compiler's complaint. Only some registries can compile."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _ROOT).write_text(source, encoding="utf-8")
        Path(folder, "imports").write_bytes(imports)
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=imports"]
        done = subprocess.run(
            [*command, "-oout", _ROOT], cwd=folder, capture_output=True, timeout=_COMPILER_SECONDS
        )
        if done.returncode < 0:  # killed, which is not the schema's fault
            done.check_returncode()
        if done.returncode:
            return done.stderr.decode(errors="replace")
        return Path(folder, "out").read_bytes()


def _fields(message: Any) -> dict[str, Any]:
    """Unlike Protobuf's JSON, it keeps zeros, fields' own names, and 64-bit integers as numbers."""
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _value(entry, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            fields[field.name] = [_value(field, item) for item in value]
        else:
            fields[field.name] = _value(field, value)
    return fields


def _value(field: Any, value: Any) -> Any:
    if enum := field.enum_type:
        return enum.values_by_number[value].name if value in enum.values_by_number else str(value)
    if not (kind := field.message_type):
        return value
    if kind.file.name == "google/protobuf/wrappers.proto":
        return value.value
    return _VALUES.get(kind.full_name, _fields)(value)
