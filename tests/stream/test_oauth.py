"""OAUTHBEARER, on a broker that checks each token against its provider's keys."""

import json
import os
import socket
import ssl
import sys
from types import SimpleNamespace

import pytest

from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Security
from streamboost.stream.kafka import oauth
from streamboost.stream.kafka.security import client_arguments
from tests.servers.fixtures import skip_if_missing
from tests.servers.kafka import Kafka
from tests.servers.oidc import SECRET, Provider
from tests.servers.process import HOST, free_port
from tests.stream.support import cli, events, pipeline_file, refusal, wait_stored

ON_KAFKA = [pytest.mark.kafka, pytest.mark.slow]
APP = """
import os, sys, faust
from aiokafka.abc import AbstractTokenProvider
from faust.auth import OAuthCredentials
from streamboost.stream import add_pipeline

class Tokens(AbstractTokenProvider):
    async def token(self):
        return os.environ["TOKEN"]

login = OAuthCredentials(oauth_cb=Tokens())
app = faust.App("app", broker=os.environ["BROKER"], broker_credentials=login, web_enabled=False)
add_pipeline(app, "pipeline.toml")
app.main()
"""


@pytest.fixture(scope="module")
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(scope="module")
def broker(provider, tmp_path_factory):
    port, package = free_port(), "org.apache.kafka.common.security.oauthbearer"
    listener = "listener.name.sasl_plaintext.oauthbearer.sasl"
    validator = f"{package}.OAuthBearerValidatorCallbackHandler"
    properties = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{listener}.jaas.config": f"{package}.OAuthBearerLoginModule required;",
        f"{listener}.server.callback.handler.class": validator,
        "sasl.oauthbearer.jwks.endpoint.url": provider.url,
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": provider.url,
    }
    with skip_if_missing():
        server = Kafka(tmp_path_factory.mktemp("oauth"), {"SASL_PLAINTEXT": port}, properties)
    server.java_options = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.url}"]
    with server:
        server.sasl = f"{HOST}:{port}"
        yield server


def oidc(provider):
    return {
        "tls": False,
        "sasl_mechanism": "OAUTHBEARER",
        "oauth_token_url": provider.url,
        "oauth_client_id": "ann",
    }


@pytest.mark.parametrize("how", [pytest.param(h, marks=ON_KAFKA) for h in ("oidc", "hook", "app")])
def test_every_client_logs_in(how, provider, broker, tmp_path, start_worker):
    topic, data = broker.topic(), tmp_path / "data.jsonl"
    env = {"STREAMBOOST_OAUTH_CLIENT_SECRET": SECRET, "TOKEN": provider.token()}
    security = oidc(provider) | {"oauth_extensions": "logicalCluster=a, identityPoolId=b"}
    command = None
    if how == "oidc":
        data.write_text("".join(json.dumps(item) + "\n" for item in events(100)))
        settings = {f"STREAMBOOST_{name.upper()}": str(value) for name, value in security.items()}
        options = ["--broker", broker.sasl, "--topic", topic]
        produced = cli("produce", data, *options, env=os.environ | env | settings)
        assert produced.returncode == 0, produced.stderr
    else:
        broker.send(topic, events(100))
        (tmp_path / "tokens.py").write_text("import os\ndef get(): return os.environ['TOKEN']")
        security = {"tls": False, "sasl_mechanism": "OAUTHBEARER", "oauth_provider": "tokens:get"}
    if how == "app":
        (tmp_path / "app.py").write_text(APP)
        command, security = [sys.executable, "app.py", "worker"], None
        env["BROKER"] = f"kafka://{broker.sasl}"
    path = pipeline_file(
        tmp_path, broker, topic, broker=broker.sasl, security=security, metrics=False
    )
    worker = start_worker(path, env=env, command=command, options=["--verbose"])
    wait_stored(worker, path, 100)
    assert len(broker.read(f"p-{topic}-predictions")) == 100
    assert SECRET not in worker.log
    assert env["TOKEN"][:20] not in worker.log
    if how == "oidc":
        assert "Sent 0 " in cli("redrive", path, env=os.environ | env).stderr


@pytest.mark.kafka
@pytest.mark.slow
def test_a_token_that_the_broker_refuses_is_named(broker, tmp_path, start_worker):
    security = {"tls": False, "sasl_mechanism": "OAUTHBEARER", "oauth_provider": "os:getcwd"}
    path = pipeline_file(tmp_path, broker, "topic", broker=broker.sasl, security=security)
    message = refusal(start_worker(path))
    assert "invalid_token" in message
    assert "it trusts the token" in message


def test_a_token_is_reused_renewed_in_time_and_kept_through_an_outage(provider, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(oauth, "time", clock)
    tokens = oauth.ClientCredentials(
        provider.url, "ann", SECRET, None, ssl.create_default_context()
    )
    now = 0
    first = tokens()
    now = 400
    assert tokens() == first
    now = 500
    assert (second := tokens()) != first
    monkeypatch.setattr(provider, "away", True)
    now = 1050
    assert tokens() == second
    now = 1101
    with pytest.raises(oauth.TokenError, match=r"503.*temporarily_unavailable"):
        tokens()


def test_a_wrong_secret_is_named_and_not_shown(provider):
    tokens = oauth.ClientCredentials(
        provider.url, "ann", "wrong", None, ssl.create_default_context()
    )
    message = r"invalid_client: It has expired.*STREAMBOOST_OAUTH_CLIENT_SECRET"
    with pytest.raises(oauth.TokenError, match=message) as failure:
        tokens()
    assert "wrong" not in str(failure.value)


def test_a_secret_for_loopback_goes_past_a_proxy(provider, monkeypatch):
    with socket.socket() as proxy:  # bound but not listening, so connections are refused
        proxy.bind((HOST, 0))
        monkeypatch.setenv("http_proxy", f"http://{HOST}:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "other.invalid")
        context = ssl.create_default_context()
        assert oauth.ClientCredentials(provider.url, "ann", SECRET, None, context)()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs either"),
        ({"oauth_provider": "a:b"}, "need sasl_mechanism"),
        ({"sasl_mechanism": "OAUTHBEARER", "oauth_provider": "os:nothing"}, "cannot import"),
    ],
)
def test_settings_that_give_no_token_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        client_arguments(Security(**settings))
