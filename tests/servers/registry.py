"""Apicurio's schema registry on loopback, and a gate in front of it that tests can close."""

import base64
import http.client
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from tests.servers.kafka import JVM, cache_folder, maven
from tests.servers.process import HOST, Process, free_port, program

_ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
_API = "/apis/ccompat/v6"
LOGIN = {
    "STREAMBOOST_SCHEMA_REGISTRY_USERNAME": "ann",
    "STREAMBOOST_SCHEMA_REGISTRY_PASSWORD": "correct-horse",
}
TOKEN = "battery-staple"


def _runner():
    with cache_folder() as cache:
        folder = cache / "apicurio"
        if not (folder / "unpacked").exists():
            maven("copy", f"-Dartifact={_ARTIFACT}", f"-DoutputDirectory={folder}")
            (archive,) = folder.glob("*.tar.gz")
            shutil.unpack_archive(archive, folder)
            archive.unlink()
            (folder / "unpacked").touch()
        return next(folder.glob("*runner.jar"))


class Registry(Process):
    """`url` is its own. `gate_url` wants `LOGIN` or `TOKEN`, and answers 503 while `away`."""

    def __init__(self, folder):
        self.port, self.away = free_port(), False
        options = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        options.append("-Dquarkus.oidc.tenant-enabled=false")
        command = [program("java", "A schema registry"), *JVM, *options, "-jar", _runner()]
        super().__init__(command, Path(folder) / "registry.log", cwd=folder)
        self.url = f"http://{HOST}:{self.port}{_API}"
        self._client = SchemaRegistryClient({"url": self.url})
        self._gate = ThreadingHTTPServer((HOST, 0), _Gate)
        self._gate.registry = self
        self.gate_url = f"http://{HOST}:{self._gate.server_port}{_API}"
        threading.Thread(target=self._gate.serve_forever, daemon=True).start()

    def register(self, subject, text, kind, references=()):
        """How a record of that schema begins."""
        number = self._client.register_schema(subject, Schema(text, kind, list(references)))
        return b"\0" + number.to_bytes(4)

    def avro(self, subject, types):
        """Register a record with these fields. Returns a function that writes one."""
        fields = [{"name": name, "type": kind} for name, kind in types.items()]
        schema = {"type": "record", "name": "Event", "fields": fields}
        start = self.register(subject, json.dumps(schema), "AVRO")
        parsed = fastavro.parse_schema(schema)

        def write(item):
            fastavro.schemaless_writer(data := io.BytesIO(), parsed, item)
            return start + data.getvalue()

        return write

    def __enter__(self):
        try:
            self.wait_until(lambda: "Listening on" in self.log, "the registry", 240)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._gate.shutdown()
        self._gate.server_close()
        self.kill()


class _Gate(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server.registry
        basic = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
        if self.headers["Authorization"] not in (f"Basic {basic}", f"Bearer {TOKEN}"):
            status, body = 401, b""
        elif registry.away:
            status, body = 503, b""
        else:
            connection = http.client.HTTPConnection(HOST, registry.port)
            connection.request("GET", self.path, headers={"Accept": self.headers["Accept"]})
            answer = connection.getresponse()
            status, body = answer.status, answer.read()
            connection.close()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
