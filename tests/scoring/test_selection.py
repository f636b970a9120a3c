"""What `evaluate` shows of a rare class, and which model it keeps."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import average_precision_score

from streamboost.cli.main import main
from tests.servers.worker import write_pipeline

BLIND, SEEING = "Perceptron(max_features=1)", "GaussianNB()"
pytestmark = pytest.mark.filterwarnings("ignore:.*max_features")


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """3% are 1. Five copies of one weak sign make naive Bayes too sure, and so less accurate."""
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.03).astype(int)
    rows = zip(rng.normal(size=4000), rng.normal(size=4000) + 1.5 * labels, labels, strict=True)
    path = tmp_path_factory.mktemp("rare") / "events.jsonl"
    path.write_text(
        "".join(
            json.dumps({"noise": noise, **dict.fromkeys("abcde", sign), "label": int(y)}) + "\n"
            for noise, sign, y in rows
        )
    )
    return path


def test_the_score_to_select_by_decides_what_is_saved(events, tmp_path):
    arguments = (events, "--model", BLIND, "--model", SEEING, "--save", tmp_path / "m", "--json")
    for score, best in {"accuracy": BLIND, "pr_auc": SEEING, "recall": SEEING}.items():
        said = evaluate(*arguments, "--select-by", score).stderr
        assert f"Saved {best}" in said
        assert "log loss" not in said


def test_a_dominant_class_makes_log_loss_the_default(events, tmp_path):
    other = "Perceptron()"
    result = evaluate(
        events, "--model", BLIND, "--model", other, "--save", tmp_path / "m", "--json"
    )
    models = json.loads(result.stdout)["models"]
    assert models[BLIND]["accuracy"] > models[other]["accuracy"]
    assert "chosen by log loss" in result.stderr
    assert f"Saved {other}" in result.stderr


def test_a_score_that_no_model_has_is_refused(tmp_path):
    (tmp_path / "d.csv").write_text("x,label\n" + "1,a\n2,b\n3,c\n" * 5)
    options = ("--model", SEEING, "--select-by", "pr_auc", "--save", tmp_path / "m")
    result = evaluate(tmp_path / "d.csv", *options)
    assert result.exit_code != 0
    assert "no model has a pr_auc" in result.stderr
    assert not (tmp_path / "m").exists()


def test_tables_turn_to_the_fair_comparison_when_labels_are_late(events):
    prompt, late = (evaluate(events, "--model", SEEING, "--delay", n).stdout for n in (0, 500))
    assert 'for the class "1"' in prompt
    assert "PR AUC" in prompt
    assert "could answer" not in prompt
    scores = json.loads(evaluate(events, "--model", SEEING, "--delay", 500, "--json").stdout)
    majority = scores["baselines"]["majority"]
    assert "could answer" in " ".join(late.split())
    assert f"{majority['fair']['accuracy']:.2%}" in late
    assert f"{majority['accuracy']:.2%}" not in late


@pytest.mark.parametrize("positive", [1, "1"])
def test_a_pipelines_scores_are_those_of_its_prediction_records(events, tmp_path, positive):
    decision = {"positive": positive, "flag_rate": 0.05}
    pipeline = write_pipeline(
        tmp_path / "p.toml", name="p", topic="t", decision=decision, models={"m": "Perceptron()"}
    )
    result = evaluate(events, "--pipeline", pipeline, "--predictions", tmp_path / "out", "--json")
    scores = json.loads(result.stdout)["models"]["m"]
    records = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    truth = np.array([json.loads(line)["label"] for line in events.read_text().splitlines()])
    flagged = np.array([record["flagged"] for record in records])
    chances = [record["probabilities"].get("1", 0) for record in records]
    assert scores["pr_auc"] == pytest.approx(average_precision_score(truth, chances), abs=0.005)
    assert scores["flag_rate"] == flagged.mean()
    assert scores["precision"] == truth[flagged].mean()
    assert scores["recall"] == flagged[truth == 1].mean()
