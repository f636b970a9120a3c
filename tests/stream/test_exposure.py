"""Nothing secret crosses a network in clear, and no port is open to one, unless a file says so.

These settings are only checked: nothing here connects or listens.
"""

import asyncio

import faust
import pytest
from click.testing import CliRunner

from streamboost.cli.main import main
from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Security
from streamboost.stream import add_pipeline
from streamboost.stream.kafka.decoders import topic_decoder
from streamboost.stream.kafka.security import client_arguments
from streamboost.stream.runtime.app import new_worker
from streamboost.stream.runtime.worker import Worker
from tests.servers.registry import LOGIN
from tests.servers.worker import write_pipeline
from tests.stream.support import MODEL, pipeline

PRIVATE = ["https://a.invalid", "http://127.0.0.1:1", "http://LOCALHOST/x", "http://[::1]:1"]
IN_CLEAR = ["http://a.invalid", "http://127.0.0.1.invalid", "http://localhost.invalid:1/localhost"]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("STREAMBOOST_SASL_PASSWORD", "hunter2")
    monkeypatch.setenv("STREAMBOOST_OAUTH_CLIENT_SECRET", "hunter2")
    monkeypatch.delenv("STREAMBOOST_SERVE_TOKEN", raising=False)
    monkeypatch.setattr(Worker, "prepare", lambda _: pytest.fail("the worker was about to listen"))


@pytest.mark.parametrize(
    "login",
    [
        {"sasl_mechanism": "PLAIN", "sasl_username": "ann"},
        {"sasl_mechanism": "SCRAM-SHA-256", "sasl_username": "ann"},
        {"sasl_mechanism": "OAUTHBEARER", "oauth_provider": "os:getcwd"},
    ],
)
def test_sasl_brings_tls_from_a_file_and_from_the_environment(login, monkeypatch):
    def protocol(**settings):
        return client_arguments(Security(**settings))["security_protocol"]

    assert protocol() == "PLAINTEXT"
    assert (protocol(**login), protocol(**login, tls=False)) == ("SASL_SSL", "SASL_PLAINTEXT")
    for name, value in login.items():
        monkeypatch.setenv(f"STREAMBOOST_{name.upper()}", value)
    assert protocol() == "SASL_SSL"
    monkeypatch.setenv("STREAMBOOST_TLS", "false")
    assert (protocol(), protocol(tls=True)) == ("SASL_PLAINTEXT", "SASL_SSL")


@pytest.mark.parametrize("url", PRIVATE + IN_CLEAR)
def test_a_client_secret_needs_https_loopback_or_a_waiver(url):
    login = {"sasl_mechanism": "OAUTHBEARER", "oauth_client_id": "ann", "oauth_token_url": url}
    if url in IN_CLEAR:
        with pytest.raises(InputError, match=r"in clear.*oauth_allow_http"):
            client_arguments(Security(**login, tls=False))
        login["oauth_allow_http"] = True
    assert "sasl_oauth_token_provider" in client_arguments(Security(**login))


@pytest.mark.parametrize("secret", [LOGIN, {"STREAMBOOST_SCHEMA_REGISTRY_TOKEN": "hunter2"}])
def test_a_registrys_login_needs_https_loopback_or_a_waiver(secret, monkeypatch):
    def accepts(url, **settings):
        return topic_decoder(pipeline(schema_registry={"url": url, **settings})).blocks

    assert accepts(IN_CLEAR[0])  # with no secret to lose
    for name, value in secret.items():
        monkeypatch.setenv(name, value)
    assert all(map(accepts, PRIVATE))
    for url in [*IN_CLEAR, f"{PRIVATE[0]},{IN_CLEAR[0]}"]:
        with pytest.raises(InputError, match=r"in clear.*allow_http"):
            accepts(url)
    assert accepts(IN_CLEAR[0], allow_http=True)


@pytest.mark.parametrize("learning", ["partition", "shared"])
@pytest.mark.parametrize("address", ["0.0.0.0:8080", "[::]:8080", "a.invalid:8080"])
def test_serving_a_network_needs_a_token_or_a_waiver(address, learning, monkeypatch):
    settings = {"serve": address, "learning": learning}
    monkeypatch.setenv("STREAMBOOST_SERVE_TOKEN", "")
    with pytest.raises(InputError, match=r"STREAMBOOST_SERVE_TOKEN.*serve_without_token"):
        new_worker(pipeline(**settings))
    new_worker(pipeline(**settings, serve_without_token=True))
    for loopback in ("127.0.0.1:8080", ":8080", "localhost:8080", "[::1]:8080"):
        new_worker(pipeline(serve=loopback))
    monkeypatch.setenv("STREAMBOOST_SERVE_TOKEN", "s3cret")
    new_worker(pipeline(**settings))


@pytest.mark.parametrize("gossip", [None, {"topic": "gossip"}])
def test_the_command_line_cannot_open_the_port_either(gossip, tmp_path, monkeypatch):
    monkeypatch.setattr("streamboost.cli.run._start_logging", lambda verbose: None)
    settings = {"name": "p", "topic": "t", "gossip": gossip}
    path = write_pipeline(tmp_path / "p.toml", **settings)
    result = CliRunner().invoke(main, ["run", str(path), "--serve", "0.0.0.0:8080"])
    assert result.exit_code == 1
    assert "STREAMBOOST_SERVE_TOKEN" in result.output


def test_a_faust_app_cannot_open_the_port_either():
    async def build():
        app = faust.App("app", broker="kafka://127.0.0.1", env={})
        add_pipeline(app, {"topic": "t", "models": {"m": MODEL}, "serve": "0.0.0.0:8080"})

    with pytest.raises(InputError, match="STREAMBOOST_SERVE_TOKEN"):
        asyncio.run(build())
