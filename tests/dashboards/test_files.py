"""What can be checked of the dashboards, alerts and containers without running them."""

import json
import re
import shutil
import subprocess
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import yaml

from dashboards import generate
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import Counts
from tests.dashboards.prometheus import PANELS
from tests.servers.fixtures import skip_if_missing
from tests.servers.process import program

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DASHBOARDS = ROOT / "dashboards"
COMPOSE = ROOT / "docker-compose.yml"


def call(*command, cwd=ROOT):
    with skip_if_missing():
        path = program(command[0], "This check")
    return subprocess.run([path, *command[1:]], cwd=cwd, capture_output=True, text=True)


def succeed(*command, cwd=ROOT):
    done = call(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_dashboards_are_what_their_generator_writes():
    stored = {path: path.read_text() for path in generate.FOLDER.iterdir()}
    assert stored == generate.files(), "run `python -m dashboards.generate`"


def test_promtool_accepts_the_settings_and_tests_every_alert():
    succeed("promtool", "check", "config", DASHBOARDS / "prometheus" / "prometheus.yml")
    tests = sorted(HERE.glob("alerts_*test.yml"))
    succeed("promtool", "test", "rules", *tests)
    alerts = re.findall(r"alert: (\w+)", (DASHBOARDS / "prometheus" / "alerts.yml").read_text())
    tested = re.findall(r"alertname: (\w+)", "".join(path.read_text() for path in tests))
    assert set(alerts) == set(tested)


@pytest.mark.parametrize(
    "actual",
    [
        {"fine": 8300, "fraud": 170, "Fraud": 1},
        {"fine": 90_000, "fraud": 4, "Fraud": 1},
        {"fine": 90_000, "fraud": 170, "rare": 10, "Fraud": 9},
        {"fine": 300, "fraud": 20, "rare": 1},
    ],
)
def test_the_macro_f1_panel_leaves_out_the_strays_that_the_scores_do(tmp_path, actual):
    hits = Counter({label: count // 2 for label, count in actual.items()})
    counts = Counts(Counter(actual), hits + Counter(fine=50, never=2), hits)
    model = 'pipeline="p",partition="0",model="m"'
    series = {f"streamboost_lifetime_scored{{{model}}}": counts.events}
    for name in ("actual", "predicted", "hits"):
        for label in [*actual, "never"]:
            key = f'streamboost_lifetime_class_{name}{{{model},class="{label}"}}'
            series[key] = getattr(counts, name)[label]
    panel = PANELS["Macro F1"]["targets"][0]["expr"].replace("$pipeline", "p")
    check = {
        "expr": f"abs({panel} - {counts.scores()['macro_f1']}) < bool 1e-9",
        "exp_samples": [{"labels": '{model="m"}', "value": 1}],
    }
    inputs = [{"series": key, "values": str(value)} for key, value in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [case]}))
    succeed("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.slow  # it downloads the schema and a compiler
def test_the_dashboards_fit_the_schema_of_the_pinned_grafana(tmp_path):
    (version,) = re.findall(r"image: grafana/grafana:(\S+)", COMPOSE.read_text())
    (tmp_path / "package.json").write_text("{}")
    packages = (f"@grafana/schema@{version}", "typescript@5.9.3")
    succeed(
        "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", *packages, cwd=tmp_path
    )
    shutil.copy(HERE / "schema.ts", tmp_path)

    texts = {path.stem: path.read_text() for path in generate.FOLDER.iterdir()}
    faults = {
        "key": ('"graphTooltip"', '"graphToolTip"'),
        "option": ('"placement": "bottom"', '"placement": "under"'),
        "custom": ('"showPoints": "never"', '"showPoints": "no"'),
    }
    texts |= {name: texts["streamboost-quality"].replace(*fault) for name, fault in faults.items()}
    for name, text in texts.items():
        source = f'import type {{ Valid }} from "./schema";\nexport const it: Valid = {text};'
        (tmp_path / f"{name}.ts").write_text(source)
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "--lib", "es2022"]
    files = [f"{name}.ts" for name in texts]
    output = call("node", "node_modules/typescript/bin/tsc", *options, *files, cwd=tmp_path).stdout
    assert set(re.findall(r"^(\S+)\.ts\(", output, re.MULTILINE)) == set(faults), output


@pytest.fixture(scope="module")
def services():
    plugin = shutil.which("docker") and call("docker", "compose", "version").returncode == 0
    compose = ("docker", "compose") if plugin else ("docker-compose",)
    return json.loads(succeed(*compose, "-f", COMPOSE, "config", "--format", "json"))["services"]


def test_compose_pins_images_checks_health_and_stays_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.fullmatch(r".+:v?\d+\.\d+\.\d+", service["image"]), name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert ("healthcheck" in service) == (name not in ("topics", "producer")), name
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists(), volume


def test_the_files_that_compose_mounts_agree_with_it(services):
    def mounts(name):
        return {volume["target"] for volume in services[name]["volumes"]}

    def load(path):
        return yaml.safe_load((DASHBOARDS / path).read_text())

    pipeline = Pipeline.from_file(DASHBOARDS / "compose" / "pipeline.toml")
    assert len(ModelDefinitions(pipeline).names) == 3
    assert pipeline.broker in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"--topic={pipeline.topic}" in services["topics"]["command"]
    topics = (
        f"--broker {pipeline.broker} --topic {pipeline.topic} --labels-topic {pipeline.inputs[1]} "
    )
    assert topics in services["producer"]["command"][0]

    workers = [name for name in services if name.startswith("worker")]
    port = pipeline.metrics.rpartition(":")[2]
    assert load("compose/workers.yml") == [{"targets": [f"{name}:{port}" for name in workers]}]
    assert all(pipeline.state in mounts(name) for name in workers)

    (provider,) = load("grafana/provisioning/dashboards/streamboost.yml")["providers"]
    assert provider["options"]["path"] in mounts("grafana")
    (source,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    interval = load("prometheus/prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval


def test_a_shared_volume_starts_empty_and_has_one_owner(services):
    """Containers race to copy an image's files into a new volume, and state is private."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    private = re.findall(r"--owner streamboost --mode 0700 (\S+)", dockerfile)
    (cache,) = re.findall(r"NUMBA_CACHE_DIR=(\S+)", dockerfile)
    (user,) = re.findall(r"useradd --uid (\d+) .*streamboost", dockerfile)
    assert cache not in private
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE) == [user]
    owners = {name for name, service in services.items() if "build" in service}
    for name, service in services.items():
        volumes = [v for v in service.get("volumes", []) if v["type"] == "volume"]
        if name in owners:
            assert "user" not in service, name
            assert {volume["target"] for volume in volumes} <= set(private), name
        else:
            assert "state" not in {volume["source"] for volume in volumes}, name


def test_the_image_gets_the_files_that_it_copies_and_does_not_run_as_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)
    copied = set(" ".join(copies).split())
    allowed = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert copied == allowed >= {project["readme"], *project["license-files"]}
    assert [name for name in copied if not (ROOT / name).exists()] == []
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE)[-1] not in ("root", "0")
