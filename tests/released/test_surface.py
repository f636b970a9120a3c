"""A program that was written against a release keeps working: nothing that it names has gone."""

import json
from pathlib import Path

import msgspec
import pytest

from tests.released import surface
from tests.stream.support import pipeline

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
DEFAULTS = {
    "broker": "127.0.0.1:9092",
    "metrics": "127.0.0.1:9464",
    "predictions": True,
    "dead_letters": True,
    "create_topics": True,
    "start": "earliest",
    "if_state_lost": "refuse",
    "window": 1000,
    "snapshot_seconds": 5,
    "session_seconds": 10,
    "events": {
        "id": "id",
        "label": "label",
        "weight": None,
        "keep": None,
        "ignore": (),
        "decoder": None,
        "max_bytes": 262_144,
    },
    "labels": {
        "max_wait_seconds": 604_800,
        "idle_seconds": 2,
    },
    "security": dict.fromkeys(
        ("tls", "tls_ca_file", "tls_cert_file", "tls_key_file", "sasl_mechanism", "sasl_username")
    ),
    "gossip": {
        "cycle_seconds": 0.25,
        "walkers": 4,
        "examples_per_visit": 8,
        "reservoir": 10_000,
        "min_examples": 100,
        "max_message_bytes": 900_000,
    },
}


def test_commands_keep_their_flags_and_require_no_new_one():
    now, then = (set(names) for names in (surface.commands(), RELEASED["commands"]))
    plain = {name.removesuffix(" (required)") for name in then}
    assert plain <= {name.removesuffix(" (required)") for name in now}
    released = {name.partition(" -")[0] for name in then}
    required = {name for name in now - then if name.endswith(" (required)")}
    assert not {name for name in required if name.partition(" -")[0] in released}


def test_settings_keep_their_names_and_defaults():
    now = msgspec.to_builtins(pipeline(labels={"topic": "l"}, gossip={"topic": "g"}))
    for name, default in DEFAULTS.items():
        value = {key: now[name][key] for key in default} if type(default) is dict else now[name]
        assert value == default, name


@pytest.mark.kafka
def test_a_worker_keeps_its_metrics_routes_and_json_keys(kafka, tmp_path):
    for kind, names in surface.running(kafka, tmp_path).items():
        assert not set(RELEASED[kind]) - set(names)
