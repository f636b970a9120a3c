"""`evaluate` on a label that is an amount."""

import json
import random

import pytest

import streamboost
from tests.cli.test_bootstrap import invoke, lines
from tests.pipeline.test_amounts import labels_of, late, trips
from tests.servers.worker import write_pipeline

RNG = random.Random(0)
HOUSES = [
    (RNG.choice("ab"), size := RNG.randrange(30, 200), 1000 * size + RNG.randrange(9999))
    for _ in range(600)
]


def write(path, price=str, delimiter=","):
    rows = [("town", "size", "price"), *((town, size, price(y)) for town, size, y in HOUSES)]
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    return path


def test_a_continuous_label_is_taken_as_an_amount_and_the_model_is_saved_and_plotted(tmp_path):
    outputs = "--save", tmp_path / "model", "--plot", tmp_path / "curves.svg"
    result = invoke("evaluate", write(tmp_path / "a.csv"), *outputs, "--segment", "town")
    assert "taken as an amount" in result.stderr
    assert all(word in result.stdout for word in ("RMSE", "coverage", "baseline: mean", "by town"))
    assert "RMSE so far" in (tmp_path / "curves.svg").read_text()
    answer = streamboost.load(tmp_path / "model").predict_one({"town": "a", "size": 100})
    assert answer == pytest.approx(105_000, rel=0.1)


def test_amounts_as_people_write_them_give_the_same_scores(tmp_path):
    plain = invoke("evaluate", write(tmp_path / "a.csv"), "--json").stdout
    euros = write(tmp_path / "b.csv", lambda y: f"{y:,} €".replace(",", "."), ";")
    assert invoke("evaluate", euros, "--json", "--decimal", ",").stdout == plain
    assert json.loads(plain)["events"] == 600
    mixed = write(tmp_path / "c.csv", lambda y: f"{'$€'[y % 2]}{y}")
    assert "mixes '$' and '€'" in invoke("evaluate", mixed).stderr


def test_the_task_or_the_model_decides_where_the_label_does_not(tmp_path):
    path = write(tmp_path / "a.csv", lambda y: y // 50_000)
    for option in ("--task", "regression"), ("--model", "StreamBoostRegressor()"):
        assert "quantiles" in json.loads(invoke("evaluate", path, "--json", *option).stdout)
    assert "positive" in json.loads(
        invoke("evaluate", path, "--json", "--model", "Perceptron").stdout
    )


@pytest.mark.parametrize(
    ("price", "options", "message"),
    [
        (str, ["--model", "Perceptron()"], "--task regression"),
        (str, ["--task", "classification"], "looks continuous"),
        (str, ["--select-by", "kappa"], "Amounts have rmse"),
        (str, ["--segment", "city"], "no feature"),
        (lambda y: "ask" if y == HOUSES[300][2] else y, [], "'ask' is not a number"),
    ],
)
def test_a_mistake_is_named(tmp_path, price, options, message):
    result = invoke("evaluate", write(tmp_path / "a.csv", price), *options)
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr


def test_shards_share_a_regressor_and_their_scores_add_up(tmp_path):
    events, seconds = trips(3000)
    labels = sorted(labels_of(events, seconds, [100] * 3000), key=lambda label: label["at"])
    path = write_pipeline(tmp_path / "p.toml", name="p", topic="events", **late(shards=3))
    files = lines(tmp_path / "e.jsonl", events), "--labels", lines(tmp_path / "l.jsonl", labels)
    one, three = (
        json.loads(invoke("evaluate", *files, "--pipeline", path, "--json", *key).stdout)
        for key in ([], ["--key", "id"])
    )
    assert (three["events"], len(three["partitions"])) == (3000, 3)
    assert three["models"]["m"]["pinball"] == pytest.approx(one["models"]["m"]["pinball"], rel=0.05)
