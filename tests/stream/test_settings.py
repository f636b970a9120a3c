import pytest

from streamboost.boosters.catalog import DEFAULT_MODEL, parse_model
from streamboost.core.errors import InputError
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.settings import Pipeline, Security, parse_address
from streamboost.stream.kafka.cluster import Cluster
from streamboost.stream.kafka.security import client_arguments, with_environment
from streamboost.stream.state.store import Store
from tests.stream.support import pipeline


def test_the_smallest_file(tmp_path):
    path = tmp_path / "p.toml"
    path.write_text('\ufeffname = "pay"\ntopic = "payments"\n')
    found = Pipeline.from_file(path)
    assert found.outputs == ("pay-predictions", "pay-dead-letters")
    assert found.state == str(tmp_path / "state")
    assert parse_address(found.metrics) == ("127.0.0.1", 9464)
    (model,) = ModelDefinitions(found).restore({}).values()
    assert type(model) is type(parse_model(DEFAULT_MODEL))


def test_outputs_can_be_named_or_turned_off():
    assert pipeline(predictions="answers", dead_letters=False).outputs == ("answers",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topik": "a"}, "unknown setting `topik`; did you mean `topic`"),
        ({"events": {"lable": "y"}}, "events: unknown setting `lable`; did you mean `label`"),
        ({"security": {"sasl_password": "x"}}, "passwords come from the environment"),
        ({"labels": {}}, "labels: missing setting `topic`"),
        ({"window": 0}, "window: Expected `int` >= 1"),
        ({"snapshot_seconds": float("nan")}, "snapshot_seconds"),
        ({"start": "now"}, "start: Invalid enum value 'now'"),
        ({"name": "../up"}, "name: expected letters"),
        ({"metrics": "localhost"}, "metrics must be HOST:PORT"),
        ({"metrics": True}, "metrics must be HOST:PORT"),
        ({"predictions": "events"}, "one purpose only"),
        ({"events": {"id": "label"}}, "different fields"),
        ({"events": {"decoder": "no colon"}}, "module:function"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        pipeline(**settings)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"m": "OSBost(Perceptron())"}, "models.m: .*Did you mean OSBoost"),
        ({"m": {"load": "no-such.model"}}, "models.m: .*no-such.model"),
        ({"majority": "Perceptron()"}, "baseline"),
    ],
)
def test_a_wrong_model_is_named(models, message):
    with pytest.raises(InputError, match=message):
        ModelDefinitions(pipeline(models=models))


def test_a_missing_seed_comes_from_the_names():
    def seed(name, model):
        chosen = pipeline(name=name, models={model: "OzaBoost(Perceptron())"})
        return ModelDefinitions(chosen).restore({})[model].seed

    # Pinned: with another seed, every stored model would stop matching its definition.
    assert seed("payments", "champion") == 2372416631
    assert len({seed("a", "m"), seed("b", "m"), seed("a", "n")}) == 3


def test_broker_addresses():
    assert Cluster("a:1, kafka://b,[::1]:3").servers == ["a:1", "b:9092", "[::1]:3"]
    for wrong in ("a:b", "a:99999", "a:1,", "kafka://user:hunter2@a:1"):
        with pytest.raises(InputError, match="HOST:PORT") as error:
            Cluster(wrong).client_arguments()
        assert "hunter2" not in str(error.value)


def test_security_from_the_environment_alone(monkeypatch):
    monkeypatch.setenv("STREAMBOOST_TLS", "true")
    monkeypatch.setenv("STREAMBOOST_SASL_MECHANISM", "SCRAM-SHA-512")
    monkeypatch.setenv("STREAMBOOST_SASL_USERNAME", "ann")
    with pytest.raises(InputError, match="STREAMBOOST_SASL_PASSWORD"):
        client_arguments(Security())
    monkeypatch.setenv("STREAMBOOST_SASL_PASSWORD", "hunter2")
    arguments = client_arguments(Security())
    assert arguments["security_protocol"] == "SASL_SSL"
    assert arguments["ssl_context"].check_hostname
    assert (arguments["sasl_plain_username"], arguments["sasl_plain_password"]) == (
        "ann",
        "hunter2",
    )
    assert client_arguments(Security(tls=False))["security_protocol"] == "SASL_PLAINTEXT"
    assert "hunter2" not in repr(with_environment(Security()))
    monkeypatch.setenv("STREAMBOOST_SASL_MECHANISM", "MD5")
    with pytest.raises(InputError, match="STREAMBOOST_SASL_MECHANISM"):
        client_arguments(Security())


def test_a_missing_certificate_is_named():
    with pytest.raises(InputError, match=r"no-such\.pem"):
        client_arguments(Security(tls_ca_file="no-such.pem"))


def test_an_unknown_store_is_named_without_its_password():
    with pytest.raises(InputError, match="cannot open nosuch://host/x") as error:
        Store(pipeline(state="nosuch://ann:hunter2@host/x"))
    assert "hunter2" not in str(error.value)
