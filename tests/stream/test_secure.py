"""A cluster as in production: TLS, SASL and access rules on Apache Kafka, snapshots on S3."""

import json
import os
import signal
import subprocess

import pytest
from confluent_kafka import admin

from streamboost import load
from streamboost.core.saved import dumps
from tests.servers.fixtures import skip_if_missing
from tests.servers.kafka import Kafka
from tests.servers.process import HOST, free_port, program
from tests.servers.s3 import S3
from tests.stream.support import (
    MODEL,
    cli,
    events,
    pipeline_file,
    reference,
    refusal,
    stored_models,
    wait_stored,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

PASSWORD = "correct-horse-battery"
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker on which the user ann may use topics and the groups p-*, but create nothing."""
    folder = tmp_path_factory.mktemp("secured")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    with skip_if_missing():
        request = [program("openssl", "A test certificate"), "req", "-x509", "-nodes", "-days", "2"]
        request += ["-newkey", "rsa:2048", "-keyout", key, "-out", certificate, "-subj", "/CN=ann"]
        subprocess.run([*request, "-addext", f"subjectAltName=IP:{HOST}"], check=True)
        (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "both.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": LOGIN.format(
                "scram.Scram", ""
            ),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN.format(
                "plain.Plain", f'user_ann="{PASSWORD}"'
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        user = ("--add-scram", f"SCRAM-SHA-512=[name=ann,password={PASSWORD}]")
        broker = Kafka(folder, ports, properties, user)
    with broker:
        kinds, patterns, may = admin.ResourceType, admin.ResourcePatternType, admin.AclOperation
        rules = [
            admin.AclBinding(
                kind, name, pattern, "User:ann", "*", operation, admin.AclPermissionType.ALLOW
            )
            for kind, name, pattern, operation in (
                (kinds.TOPIC, "*", patterns.LITERAL, may.READ),
                (kinds.TOPIC, "*", patterns.LITERAL, may.WRITE),
                (kinds.GROUP, "p-", patterns.PREFIXED, may.READ),
            )
        ]
        client = admin.AdminClient(
            {"bootstrap.servers": broker.address, "enable.metrics.push": False}
        )
        for created in client.create_acls(rules).values():
            created.result(60)
        broker.sasl, broker.ssl = (f"{HOST}:{port}" for port in ports.values())
        broker.files = {"tls_ca_file": str(certificate)}
        broker.client_files = {"tls_cert_file": str(certificate), "tls_key_file": str(key)}
        yield broker


def as_environment(security):
    settings = {f"STREAMBOOST_{name.upper()}": value for name, value in security.items()}
    return {**os.environ, **settings}


@pytest.mark.parametrize("method", ["SCRAM-SHA-512", "PLAIN", "client certificate"])
def test_every_client_connects_without_the_right_to_create_topics(
    method, secured, tmp_path, start_worker
):
    if method == "client certificate":
        broker, security = secured.ssl, secured.files | secured.client_files
    else:
        broker = secured.sasl
        security = secured.files | {"sasl_mechanism": method, "sasl_username": "ann"}
    topic, answers, items = secured.topic(), secured.topic(), events(300)
    data = tmp_path / "data.jsonl"
    data.write_text("".join(json.dumps(item) + "\n" for item in items))
    env = as_environment(security | {"sasl_password": PASSWORD})
    produced = cli("produce", data, "--broker", broker, "--topic", topic, env=env)
    assert produced.returncode == 0, produced.stderr

    settings = {"broker": broker, "security": security, "predictions": answers}
    path = pipeline_file(tmp_path, secured, topic, dead_letters=False, **settings)
    worker = start_worker(path, env={"STREAMBOOST_SASL_PASSWORD": PASSWORD}, options=["--verbose"])
    wait_stored(worker, path, len(items))
    assert worker.stop() == 0
    assert stored_models(path) == {0: reference(MODEL, items)}
    assert len(secured.read(answers)) == len(items)
    assert PASSWORD not in worker.log + produced.stderr


@pytest.mark.parametrize(
    ("password", "settings", "message"),
    [
        ("wrong-password", {}, "invalid credentials with SASL mechanism SCRAM-SHA-512"),
        (PASSWORD, {"security": {}}, "certificate verify failed"),
        (PASSWORD, {"dead_letters": True}, "cannot create the topic"),
        (PASSWORD, {"dead_letters": True, "create_topics": False}, "or turn that output off"),
        (PASSWORD, {"name": "forbidden"}, "GroupAuthorizationFailed"),
    ],
)
def test_a_refusal_names_its_cause(password, settings, message, secured, tmp_path, start_worker):
    usual = {
        "broker": secured.sasl,
        "security": secured.files,
        "predictions": False,
        "dead_letters": False,
    }
    path = pipeline_file(tmp_path, secured, secured.topic(), **usual | settings)
    login = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "ann", "sasl_password": password}
    worker = start_worker(path, env=as_environment(login))
    assert message in refusal(worker)
    assert password not in worker.log


def test_workers_share_snapshots_on_s3_and_outlast_its_absence(secured, tmp_path, start_worker):
    topic, items = secured.topic(), events(1500)
    with skip_if_missing():
        server = S3(tmp_path / "s3")
    with server:
        path = pipeline_file(tmp_path, secured, topic, state=f"{server.url}/models")
        secured.send(topic, items[:500])
        first = start_worker(path, env=server.env)
        first.wait_for("snapshots_total", 1)

        server.send_signal(signal.SIGSTOP)
        secured.send(topic, items[500:1000])
        first.wait_for("lifetime_events", 1000)
        first.wait_for("snapshot_age_seconds", 3)
        server.send_signal(signal.SIGCONT)
        assert first.stop() == 0

        secured.send(topic, items[1000:])
        second = start_worker(path, env=server.env)
        assert second.wait_for("lifetime_events", 1500).sum("events_learned_total") == 500
        assert second.stop() == 0
        env = os.environ | server.env
        assert cli("export", path, tmp_path / "m.model", env=env).returncode == 0
        assert dumps(load(tmp_path / "m.model")) == reference(MODEL, items)

        refused = start_worker(path, env=server.env | {"AWS_SECRET_ACCESS_KEY": PASSWORD})
        assert "cannot write snapshots" in refusal(refused)
        assert PASSWORD not in refused.log
    assert not (tmp_path / "state").exists()
