"""Avro, Protobuf and JSON Schema, on a real schema registry and Apache Kafka."""

import json
import socket
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaReference
from google.protobuf import descriptor_pb2, json_format, message_factory

from streamboost.pipeline.failures import TryAgain
from streamboost.stream.kafka.decoders import topic_decoder
from tests.servers.fixtures import skip_if_missing
from tests.servers.process import HOST
from tests.servers.registry import LOGIN, TOKEN, Registry
from tests.stream.support import (
    MODEL,
    Record,
    events,
    label_of,
    pipeline,
    pipeline_file,
    reference,
    stored_models,
    unlabelled,
    wait_stored,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

TYPES = {"id": "long", "a": "double", "b": "double", "shop": "string", "label": "string"}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with skip_if_missing():
        server = Registry(tmp_path_factory.mktemp("registry"))
    with server:
        yield server


def message_classes(folder, **sources):
    """As a producer would have them, from protoc."""
    for name, source in sources.items():
        (folder / f"{name}.proto").write_text(source)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oout"]
    subprocess.run([*command, *(f"{name}.proto" for name in sources)], cwd=folder, check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString((folder / "out").read_bytes()).file
    return message_factory.GetMessages(files)


def protobuf(registry, subject, types, folder):
    fields = "".join(
        f"  {kind.replace('long', 'int64')} {name} = {number};\n"
        for number, (name, kind) in enumerate(types.items(), 1)
    )
    source = f'syntax = "proto3";\nmessage Event {{\n{fields}}}\n'
    start = registry.register(subject, source, "PROTOBUF") + b"\0"
    kind = message_classes(folder, event=source)["Event"]
    return lambda item: start + kind(**item).SerializeToString()


def json_schema(registry, subject, types):
    schema = {"type": "object", "properties": {name: {} for name in types}}
    start = registry.register(subject, json.dumps(schema), "JSON")
    return lambda item: start + json.dumps(item).encode()


def decode(url, *values, headers=()):
    records = [Record(0, 0, None, value, headers) for value in values]
    return topic_decoder(pipeline(schema_registry={"url": url})).decode("events", records)


def test_each_format_learns_as_json_does_through_a_new_schema_and_an_outage(
    registry, kafka, tmp_path, start_worker
):
    items = events(300) + [item | {"c": item["a"] * 2} for item in events(600, 300)]
    formats = [Registry.avro, lambda *arguments: protobuf(*arguments, tmp_path), json_schema]
    topic = kafka.topic(len(formats) + 1)

    def send(part, types):
        for number, schema in enumerate(formats):
            kafka.send(topic, map(schema(registry, f"{topic}-{number}", types), part), number)
        kafka.send(topic, part, len(formats))

    send(items[:300], TYPES)
    settings = {"learning": "partition", "schema_registry": {"url": registry.gate_url}}
    path = pipeline_file(tmp_path, kafka, topic, **settings)
    worker = start_worker(path, env=LOGIN)
    wait_stored(worker, path, 4 * 300)
    registry.away = True
    try:
        send(items[300:], TYPES | {"c": "double"})
        worker.wait_until(lambda: worker.get("/ready") == (503, "cannot decode records\n"), "503")
        assert worker.wait_for("lifetime_events", 5 * 300).sum("lifetime_events") == 5 * 300
    finally:
        registry.away = False
    assert wait_stored(worker.wait_ready(), path, 4 * 600)["rejected"] == 0
    assert stored_models(path) == dict.fromkeys(range(4), reference(MODEL, items))
    assert LOGIN["STREAMBOOST_SCHEMA_REGISTRY_PASSWORD"] not in worker.log


def test_events_and_labels_may_each_have_a_format(registry, kafka, tmp_path, start_worker):
    topic, labels, items = kafka.topic(), kafka.topic(), events(200)
    write = registry.avro(topic, {name: TYPES[name] for name in unlabelled(items[0])})
    kafka.send(topic, map(write, items))
    write = protobuf(registry, labels, {"id": "long", "label": "string"}, tmp_path)
    kafka.send(labels, [write(label_of(item)) for item in items])
    settings = {"labels": {"topic": labels}, "schema_registry": {"url": registry.gate_url}}
    path = pipeline_file(tmp_path, kafka, topic, **settings)
    wait_stored(start_worker(path, env={"STREAMBOOST_SCHEMA_REGISTRY_TOKEN": TOKEN}), path, 200)
    assert stored_models(path) == {0: reference(MODEL, items)}


def test_avros_times_and_decimals_become_what_json_would_hold(registry):
    types = {
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "day": {"type": "int", "logicalType": "date"},
        "amount": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "note": ["null", "string"],
    }
    at = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
    item = {"at": at, "day": date(2024, 5, 6), "amount": Decimal("-12.50"), "note": None}
    value = registry.avro("logical", types)(item)
    expected = {"at": "2024-05-06T07:08:09Z", "day": "2024-05-06", "amount": -12.5, "note": None}
    assert decode(registry.url, value).fields == [expected]
    in_header = [("__value_schema_id", value[:5])]
    assert decode(registry.url, value[5:], headers=in_header).fields == [expected]


def test_protobufs_own_types_and_imports_become_what_json_would_hold(registry, tmp_path):
    source = """syntax = "proto3";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        message Card { string country = 1; }
        message Payment {
          enum Kind { CASH = 0; CARD = 1; }
          int64 big_number = 1; double zero = 2; optional double absent = 3; Kind kind = 4;
          google.protobuf.Timestamp at = 5; google.protobuf.DoubleValue tip = 6;
          Card card = 7; repeated int32 items = 8; map<string, double> fees = 9;
        }"""
    start = registry.register("payment", source, "PROTOBUF")
    item = {"big_number": 2**40, "at": "2024-05-06T07:08:09Z", "tip": 1.5, "items": [4, 5]}
    item |= {"card": {"country": "HU"}, "fees": {"bank": 0.5}}
    message = json_format.ParseDict(item, message_classes(tmp_path, p=source)["Payment"]())
    second_message = b"\2\2"
    (features,) = decode(registry.url, start + second_message + message.SerializeToString()).fields
    assert features == {
        "big_number": 2**40,
        "zero": 0,
        "kind": "CASH",
        "at": "2024-05-06T07:08:09Z",
        "tip": 1.5,
        "card.country": "HU",
        "items.0": 4,
        "items.1": 5,
        "fees.bank": 0.5,
    }


def test_a_protobuf_schema_may_refer_to_another(registry, tmp_path):
    card = 'syntax = "proto3";\nmessage Card { string country = 1; }\n'
    order = 'syntax = "proto3";\nimport "card.proto";\nmessage Order { Card card = 1; }\n'
    registry.register("card", card, "PROTOBUF")
    start = registry.register(
        "order", order, "PROTOBUF", [SchemaReference("card.proto", "card", 1)]
    )
    message = message_classes(tmp_path, card=card, order=order)["Order"](card={"country": "HU"})
    value = start + b"\0" + message.SerializeToString()
    assert decode(registry.url, value).fields == [{"card.country": "HU"}]


def test_only_a_records_own_fault_makes_it_a_dead_letter(registry):
    good = registry.avro("faults", TYPES)(events(1)[0])
    bad = [good[:8], good[:3], b"\0\0\x0f\0\0" + good[5:], b"\xff"]
    rejections = decode(registry.url, good, *bad).rejections
    assert [error and error.reason for error in rejections] == [None, *["undecodable"] * 4]
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        for url, cause in (
            (registry.gate_url, "STREAMBOOST_SCHEMA_REGISTRY_PASSWORD"),
            (registry.url + "/wrong", "404"),
            (f"http://{HOST}:{closed.getsockname()[1]}", "ConnectError"),
        ):
            with pytest.raises(TryAgain, match=cause):
                decode(url, good)
