"""A real Prometheus scrapes real workers, and answers every panel's query."""

import json
import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pytest
from river import datasets

from tests.dashboards.prometheus import DASHBOARDS, OPENER, PANELS, SETTINGS, Prometheus
from tests.servers.fixtures import skip_if_missing
from tests.servers.process import HOST, free_port
from tests.servers.worker import STREAMBOOST, Worker, write_pipeline

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

PHISHING = datasets.Phishing()
MODELS = {"champion": "OSBoost(Perceptron(), n_models=10)", "challenger": "Perceptron()"}

PAYMENTS, TRIPS, DAY = 16_000, 12_000, 86_400


def payments(partition):
    """Four days of one partition, with 3% fraud. On the last day, amounts are in cents."""
    rng, size = np.random.default_rng(partition), PAYMENTS // 2
    for time in np.linspace(0, 4 * DAY, size).tolist():
        fraud = rng.random() < 0.03
        yield {
            "time": 1_790_812_800 + time,
            "amount": rng.lognormal(3, 1) * (100 if time > 3 * DAY else 1),
            "risk": rng.normal(2 * fraud),
            "country": str(rng.choice(["GB", "US"])),
            "label": "fraud" if fraud else "fine",
        }


def trips():
    """Four days of them."""
    rng = np.random.default_rng(0)
    for time in np.linspace(0, 4 * DAY, TRIPS).tolist():
        km, vehicle = rng.lognormal(1, 0.5), str(rng.choice(["car", "bicycle"]))
        minutes = km * (2 if vehicle == "car" else 4) * rng.lognormal(0, 0.2)
        yield {"time": 1_790_812_800 + time, "km": km, "vehicle": vehicle, "label": minutes}


@pytest.fixture(scope="module")
def stack(kafka, tmp_path_factory):
    """Two workers with late labels on four partitions, and a gossip site on the same events.

    A fourth worker flags a rare class on two partitions, with shared models, and serves /predict.
    A fifth predicts amounts.
    """
    folder = tmp_path_factory.mktemp("stack")
    topic, labels, own = kafka.topic(4), kafka.topic(4), kafka.topic()
    common = {"broker": kafka.address, "snapshot_seconds": 1}
    shop = write_pipeline(
        folder / "shop.toml",
        name="shop",
        topic=topic,
        labels={"topic": labels},
        learning="partition",
        models=MODELS,
        **common,
    )
    site = write_pipeline(
        folder / "site.toml",
        name="site",
        topic=own,
        gossip={"topic": kafka.topic()},
        models={"champion": "FilterBoost()"},
        **common,
    )
    cards, serve = kafka.topic(2), f"{HOST}:{free_port()}"
    fraud = write_pipeline(
        folder / "fraud.toml",
        name="fraud",
        topic=cards,
        learning="shared",
        serve=serve,
        events={"time": "time"},
        decision={"positive": "fraud", "flag_rate": 0.02},
        scores={"segments": ["country"]},
        models=MODELS,
        **common,
    )
    rides = kafka.topic()
    amounts = write_pipeline(
        folder / "trips.toml",
        name="trips",
        topic=rides,
        task="regression",
        events={"time": "time"},
        scores={"segments": ["vehicle"]},
        **common,
    )

    def produce(*options):
        command = [*STREAMBOOST, "produce", PHISHING.path, "--broker", kafka.address, *options]
        subprocess.run(command, check=True, capture_output=True)

    with skip_if_missing(), ExitStack() as running:
        workers = [
            running.enter_context(Worker(path)) for path in (shop, shop, site, fraud, amounts)
        ]
        prometheus = running.enter_context(
            Prometheus(folder / "prometheus", [w.address for w in workers])
        )
        for worker in workers:
            worker.wait_ready()
        prometheus.wait_for('count(streamboost_partitions{pipeline="shop"} == 2) == 2')
        prometheus.wait_for('streamboost_ready{pipeline="site"} == 1')
        prometheus.wait_for('count(streamboost_lifetime_flagged{pipeline="fraud"}) == 4')

        for partition in range(2):
            kafka.send(cards, payments(partition), partition)
        kafka.send(rides, trips())
        kafka.send(topic, [b"{broken"])
        produce("--topic", topic, "--labels-topic", labels, "--delay", "20")
        produce("--topic", own)
        for name, events in {"shop": PHISHING.n_samples, "fraud": PAYMENTS, "trips": TRIPS}.items():
            learned = f'sum(streamboost_lifetime_events{{pipeline="{name}"}}) == {events}'
            stored = f'max(streamboost_snapshot_age_seconds{{pipeline="{name}"}}) == 0'
            prometheus.wait_for(f"{learned} and {stored}")
        OPENER.open(f"http://{serve}/predict", b'{"amount": 20, "risk": 1}').close()
        prometheus.wait_for('streamboost_http_requests_total{status="200"} == 1')
        prometheus.wait_for("streamboost_gossip_best_examples > 0")
        yield prometheus, shop, workers


def test_every_query_returns_data(stack):
    prometheus, *_ = stack
    of_row = {
        "A rare or flagged class": "fraud",
        "The shared model, pauses and roll-backs": "fraud",
        "Answers over HTTP": "fraud",
        "Segments, for $model": "fraud",
        "Recent RMSE: models against baselines": "trips",
        "Errors since the start": "trips",
        "Errors by segment, for $model": "trips",
        "Gossip, if this pipeline is a gossip site": "site",
    }
    empty, pipeline = [], "shop"
    for title, panel in PANELS.items():
        if panel["type"] == "row" or panel["id"] == 1:
            pipeline = of_row.get(title, "shop")
        for target in panel.get("targets", []):
            series = prometheus.query(target["expr"], pipeline)
            if not series or any(value != value for _, value in series):
                empty.append((title, target["expr"]))
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                assert all(label in labels for labels, _ in series), title
    assert empty == []


def test_every_variable_offers_its_choices(stack):
    prometheus, *_ = stack
    choices = defaultdict(set)
    for variable in (v for board in DASHBOARDS for v in board["templating"]["list"][1:]):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found = prometheus.query(selector, "trips" if "answers" in selector else "shop")
        assert found, selector
        choices[variable["name"]] |= {labels[label] for labels, _ in found}
    assert choices == {"pipeline": {"shop", "site", "fraud", "trips"}, "model": set(MODELS)}


def test_the_panels_of_amounts_and_of_segments_equal_inspect(stack):
    prometheus, shop, _ = stack
    trips, fraud = (
        json.loads(
            subprocess.check_output([*STREAMBOOST, "inspect", shop.with_stem(name), "--json"])
        )
        for name in ("trips", "fraud")
    )
    rows = trips["models"] | trips["baselines"]
    for title, score in {
        "RMSE": "rmse",
        "MAE": "mae",
        "Pinball loss": "pinball",
        "Coverage": "coverage",
    }.items():
        expected = {name: row[score] for name, row in rows.items() if row[score] is not None}
        assert prometheus.panel(title, "model", "trips") == pytest.approx(expected), title
    for title, name, parts, score in [
        ("RMSE by segment", "trips", trips["segments"]["vehicle"], "rmse"),
        ("Precision by segment", "fraud", fraud["segments"]["country"], "precision"),
    ]:
        expected = {value: part["models"]["champion"][score] for value, part in parts.items()}
        assert prometheus.panel(title, "segment", name) == pytest.approx(expected), title


def test_the_panels_equal_inspect(stack):
    prometheus, shop, _ = stack
    scores = json.loads(subprocess.check_output([*STREAMBOOST, "inspect", shop, "--json"]))
    assert (scores["events"], scores["rejected"]) == (PHISHING.n_samples, 1)
    rows = scores["models"] | scores["baselines"]
    for title, score in {
        "Accuracy": "accuracy",
        "Recent accuracy: models against baselines": "window_accuracy",
    }.items():
        expected = {name: row["fair"][score] for name, row in rows.items()}
        assert prometheus.panel(title, "model") == pytest.approx(expected, rel=1e-9), title
    for title, score in {
        "Recent ROC AUC": "window_roc_auc",
        "Cohen's kappa": "kappa",
        "Macro F1": "macro_f1",
        "Log loss": "log_loss",
    }.items():
        expected = {name: row[score] for name, row in rows.items() if row[score] is not None}
        assert prometheus.panel(title, "model") == pytest.approx(expected, rel=1e-9), title
    for title, score in {"Recall": "recall", "Share of events": "share"}.items():
        expected = {name: row[score] for name, row in rows["champion"]["classes"].items()}
        assert prometheus.panel(title, "class") == pytest.approx(expected, rel=1e-9), title


@pytest.mark.parametrize("pipeline", ["fraud", "shop"])
def test_the_rare_class_panels_agree_with_inspect(stack, pipeline):
    prometheus, shop, _ = stack
    command = [*STREAMBOOST, "inspect", shop.with_stem(pipeline), "--json"]
    scores = json.loads(subprocess.check_output(command))
    for title, target, score, tolerance in [
        ("Recent PR AUC", 0, "pr_auc", 0.03),
        ("Recent ROC AUC of the class", 0, "roc_auc", 0.02),
        ("Recent precision and recall", 0, "precision", 1e-9),
        ("Recent precision and recall", 1, "recall", 1e-9),
        ("Recent calibration", 0, "calibration", 1e-9),
    ]:
        series = prometheus.query(PANELS[title]["targets"][target]["expr"], pipeline)
        shown = {k["model"]: value for k, value in series if k["class"] == scores["positive"]}
        expected = {name: row["recent"][score] for name, row in scores["models"].items()}
        assert shown == pytest.approx(expected, abs=tolerance), title


def test_the_panels_that_need_no_labels_show_the_flag_rate_and_the_feature_that_moved(stack):
    prometheus, *_ = stack
    rates = prometheus.panel("Flag rate", "model", "fraud")
    assert rates == pytest.approx(dict.fromkeys(MODELS, 0.02), abs=0.004)
    drifts = prometheus.panel("Drift of scores and features", "feature", "fraud", target=1)
    assert drifts["amount"] > 0.25 > drifts["risk"]


def test_the_alerts_use_metrics_that_exist_and_see_the_dead_letter(stack):
    prometheus, *_ = stack
    rules = (SETTINGS / "alerts.yml").read_text()
    counters = {f"streamboost_{name}_total" for name in re.findall(r'counter="(\w+)"', rules)}
    for selector in counters | set(re.findall(r'(?<![:\w"])streamboost_\w+(?:{.*?})?', rules)):
        assert prometheus.query(selector), selector
    prometheus.wait_for('ALERTS{alertname="StreamboostDeadLetters", alertstate="firing"}')


def test_promtool_finds_no_fault_in_a_workers_metrics(stack):
    for worker in stack[2]:
        done = subprocess.run(
            ["promtool", "check", "metrics"],
            input=worker.scrape().text,
            text=True,
            capture_output=True,
        )
        assert (done.returncode, done.stderr) == (0, "")


def test_a_pause_and_a_rollback_are_marked(stack):
    prometheus, shop, _ = stack
    marks = {mark["name"]: mark["target"]["expr"] for mark in DASHBOARDS[0]["annotations"]["list"]}
    commands = {
        "Pauses": ["pause"],
        "Roll-backs": ["rollback", "--yes", "--to", datetime.now(UTC).isoformat()],
    }
    for name, (command, *options) in commands.items():
        assert not prometheus.query(marks[name], "fraud")
        subprocess.run([*STREAMBOOST, command, shop.with_stem("fraud"), *options], check=True)
        prometheus.wait_for(marks[name].replace("$pipeline", "fraud"))
