"""A registry with contexts, in each of which a schema id or a subject means something else.

Apicurio, which the other tests use, has none. This stand-in looks ids up as Confluent's does.
"""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID

import fastavro
import pytest

from streamboost.stream.kafka.decoders import topic_decoder
from tests.servers.process import HOST
from tests.stream.support import Record, pipeline


def avro(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"schema": json.dumps({"type": "record", "name": name, "fields": listed})}


def proto(source):
    return {"schemaType": "PROTOBUF", "schema": f'syntax = "proto3"; {source}'}


def using(name, subject):
    return {"references": [{"name": name, "subject": subject, "version": 1}]}


GUID = UUID(int=6)
SCHEMAS = {  # by context, subject and id
    ("", "other-value", 1): avro("Other", wrong="long"),
    ("", "card", 2): avro("Card", wrong="long"),
    ("", "card.proto", 3): proto("message Card { int64 wrong = 1; }"),
    ("", "com.example.Visit", 9): avro("Visit", pages="long"),
    (":.eu:", "events-value", 1): avro("Payment", amount="long"),
    (":.eu:", "card", 2): avro("Card", age="long"),
    (":.eu:", "card.proto", 3): proto("message Card { int64 age = 1; }"),
    (":.eu:", "events-value", 4): avro("Payment", card="Card") | using("Card", "card"),
    (":.eu:", "events-value", 5): {"schemaType": "JSON", "schema": "{}"},
    (":.eu:", "events-value", 6): proto('import "card.proto"; message P { Card card = 1; }')
    | using("card.proto", "card.proto"),
    (":.us:", "labels-value", 1): avro("Label", score="long"),
}


class Contexts(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        subject = parse_qs(url.query).get("subject", [None])[0]
        match unquote(url.path).split("/")[1:]:
            case ["schemas", "ids", number]:
                keys = [key for key in SCHEMAS if key[2] == int(number)]
                keys = [key for key in keys if (key[1] == subject if subject else not key[0])]
            case ["schemas", "guids", guid]:
                keys = [key for key in SCHEMAS if key[2] == UUID(guid).int]
            case ["subjects", qualified, "versions", "1"]:
                keys = [key for key in SCHEMAS if key[0] + key[1] == qualified]
        body = {"error_code": 40403, "message": "Schema not found"}
        for context, name, number in keys[:1]:
            body = SCHEMAS[context, name, number] | {"subject": context + name, "version": 1}
        self.send_response(200 if keys else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def decoder():
    with ThreadingHTTPServer((HOST, 0), Contexts) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield topic_decoder(
            pipeline(schema_registry={"url": f"http://{HOST}:{server.server_port}"})
        )
        server.shutdown()


def numbered(number, body):
    return b"\0" + number.to_bytes(4) + body


def long(value):
    fastavro.schemaless_writer(data := io.BytesIO(), "long", value)
    return data.getvalue()


@pytest.mark.parametrize(
    ("topic", "value", "fields"),
    [
        ("events", numbered(1, long(7)), {"amount": 7}),
        ("labels", numbered(1, long(7)), {"score": 7}),
        ("events", numbered(4, long(7)), {"card.age": 7}),
        ("events", numbered(5, b'{"amount": 7}'), {"amount": 7}),
        ("events", numbered(6, b"\0\x0a\x02\x08\x07"), {"card.age": 7}),
        ("events", b"\1" + GUID.bytes + b"\0\x0a\x02\x08\x07", {"card.age": 7}),
        ("events", numbered(9, long(7)), {"pages": 7}),
    ],
    ids=["Avro", "same id", "reference", "JSON", "Protobuf", "GUID", "subject named by record"],
)
def test_a_record_is_read_with_the_schema_of_its_topics_context(decoder, topic, value, fields):
    assert decoder.decode(topic, [Record(0, 0, None, value)]).fields == [fields]


def test_an_id_that_no_context_has_makes_a_dead_letter(decoder):
    (rejection,) = decoder.decode("events", [Record(0, 0, None, numbered(8, b"\0"))]).rejections
    assert rejection.reason == "undecodable"
    assert "Schema not found" in str(rejection)
