"""Protobuf schemas in the forms that registries give them, without a registry."""

import base64
import tempfile
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema
from google.protobuf import wrappers_pb2

from streamboost.stream import TryAgain
from streamboost.stream.kafka.protobuf import ProtobufReader

START = bytes(6)  # the schema 0, and its first message


def read(source, body):
    return ProtobufReader(None, Schema(source, "PROTOBUF"), 5)(START + body)


def test_a_compiled_schema_is_read_as_confluents_python_client_registers_it():
    source = base64.b64encode(wrappers_pb2.DESCRIPTOR.serialized_pb).decode()
    assert read(source, wrappers_pb2.DoubleValue(value=2.5).SerializeToString()) == {"value": 2.5}


def test_confluents_decimal_is_a_number():
    source = """syntax = "proto3"; import "confluent/type/decimal.proto";
        message Payment { confluent.type.Decimal amount = 1; }"""
    unscaled, scale = b"\x0a\x02" + (-1250).to_bytes(2, signed=True), b"\x18\x02"
    assert read(source, b"\x0a\x06" + unscaled + scale) == {"amount": Decimal("-12.50")}


def test_a_broken_schema_is_the_records_fault_and_a_missing_folder_is_not(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="does not compile"):
        read("message {", b"")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(TryAgain, match="Protobuf compiler"):
        read("message Other {}", b"")
