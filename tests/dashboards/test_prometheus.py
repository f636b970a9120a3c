"""A real Prometheus scrapes real workers, and answers every panel's query."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest
from river import datasets

from dashboards import generate
from tests.servers.fixtures import skip_if_missing
from tests.servers.process import HOST, Process, free_port, program
from tests.servers.worker import STREAMBOOST, Worker, write_pipeline

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(generate.FOLDER.iterdir())]
PANELS = {panel["title"]: panel for board in DASHBOARDS for panel in board["panels"]}
SETTINGS = generate.FOLDER.parents[1] / "prometheus"
PHISHING = datasets.Phishing()
MODELS = {"champion": "OSBoost(Perceptron(), n_models=10)", "challenger": "Perceptron()"}


class Prometheus(Process):
    """Runs on the project's own settings and alerts, with the given workers as its targets."""

    def __init__(self, folder, workers):
        shutil.copytree(SETTINGS, folder)
        (folder / "workers.yml").write_text(json.dumps([{"targets": [w.address for w in workers]}]))
        self.address = f"{HOST}:{free_port()}"
        command = [
            program("prometheus", "The test of the dashboards"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]
        super().__init__(command, folder / "log")

    def query(self, expression, pipeline="shop"):
        """Each series as (labels, value), with Grafana's variables filled in."""
        variables = {"$pipeline": pipeline, "$model": "champion", "$__rate_interval": "10m"}
        for name, value in variables.items():
            expression = expression.replace(name, value)
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                results = json.load(answer)["data"]["result"]
        except OSError as error:
            if getattr(error, "code", 503) == 503:  # not up yet
                return []
            raise
        return [(result["metric"], float(result["value"][1])) for result in results]

    def wait_for(self, expression):
        self.wait_until(lambda: self.query(expression), expression, interval=0.5)

    def panel(self, title, label):
        (target,) = PANELS[title]["targets"]
        return {labels[label]: value for labels, value in self.query(target["expr"])}


@pytest.fixture(scope="module")
def stack(kafka, tmp_path_factory):
    """Two workers with late labels on four partitions, and a gossip site on the same events."""
    folder = tmp_path_factory.mktemp("stack")
    topic, labels, own = kafka.topic(4), kafka.topic(4), kafka.topic()
    common = {"broker": kafka.address, "snapshot_seconds": 1}
    shop = write_pipeline(
        folder / "shop.toml",
        name="shop",
        topic=topic,
        labels={"topic": labels},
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

    def produce(*options):
        command = [*STREAMBOOST, "produce", PHISHING.path, "--broker", kafka.address, *options]
        subprocess.run(command, check=True, capture_output=True)

    with skip_if_missing(), ExitStack() as running:
        workers = [running.enter_context(Worker(path)) for path in (shop, shop, site)]
        prometheus = running.enter_context(Prometheus(folder / "prometheus", workers))
        for worker in workers:
            worker.wait_ready()
        prometheus.wait_for('count(streamboost_partitions{pipeline="shop"} == 2) == 2')
        prometheus.wait_for('streamboost_ready{pipeline="site"} == 1')

        kafka.send(topic, [b"{broken"])
        produce("--topic", topic, "--labels-topic", labels, "--delay", "20")
        produce("--topic", own)
        learned = f'sum(streamboost_lifetime_events{{pipeline="shop"}}) == {PHISHING.n_samples}'
        prometheus.wait_for(
            f'{learned} and max(streamboost_snapshot_age_seconds{{pipeline="shop"}}) == 0'
        )
        prometheus.wait_for("streamboost_gossip_best_examples > 0")
        yield prometheus, shop, workers


def test_every_query_returns_data(stack):
    prometheus, *_ = stack
    empty = []
    for title, panel in PANELS.items():
        for target in panel.get("targets", []):
            pipeline = "site" if "streamboost_gossip" in target["expr"] else "shop"
            series = prometheus.query(target["expr"], pipeline)
            if not series or any(value != value for _, value in series):
                empty.append((title, target["expr"]))
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                assert all(label in labels for labels, _ in series), title
    assert empty == []


def test_every_variable_offers_its_choices(stack):
    prometheus, *_ = stack
    choices = {}
    for variable in (v for board in DASHBOARDS for v in board["templating"]["list"][1:]):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        choices[variable["name"]] = {labels[label] for labels, _ in prometheus.query(selector)}
    assert choices == {"pipeline": {"shop", "site"}, "model": set(MODELS)}


def test_the_panels_equal_inspect(stack):
    prometheus, shop, _ = stack
    scores = json.loads(subprocess.check_output([*STREAMBOOST, "inspect", shop, "--json"]))
    assert (scores["events"], scores["rejected"]) == (PHISHING.n_samples, 1)
    rows = scores["models"] | scores["baselines"]
    for title, score in {
        "Accuracy": "accuracy",
        "Recent accuracy: models against baselines": "window_accuracy",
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


def test_the_alerts_use_metrics_that_exist_and_see_the_dead_letter(stack):
    prometheus, *_ = stack
    rules = (SETTINGS / "alerts.yml").read_text()
    for selector in set(re.findall(r"(?<![:\w])streamboost_\w+(?:{.*?})?", rules)):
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
