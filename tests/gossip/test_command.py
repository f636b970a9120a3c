"""`streamboost gossip simulate`, and the benchmark that repeats the paper."""

import csv
import json
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import p2p_paper
from streamboost.cli.main import main
from tests.models.support import blobs


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(300)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
    frame[:120].to_csv("train.csv", index=False)
    frame[120:].to_csv("test.csv", index=False)
    start = ["gossip", "simulate", "train.csv", "--test", "test.csv", "--cycles", "1500"]
    return lambda *more: CliRunner().invoke(main, [*start, *more])


def test_it_reports_as_json_csv_and_a_plot(simulate, tmp_path):
    result = simulate("--vote", "3", "--json", "--csv", "out.csv", "--plot", "out.png")
    report = json.loads(result.stdout)
    assert report["best_error"] <= report["mean_error"] < 0.3
    assert report["vote_error"] < report["mean_error"]
    assert "Cycle 1,000" in result.stderr
    with open("out.csv") as file:
        rows = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]
    assert rows == report["history"]
    assert rows[-1]["cycle"] == 1500
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_the_order_of_the_rows_draws_no_warning(simulate):
    pd.read_csv("test.csv").sort_values("label").to_csv("test.csv", index=False)
    assert "sorted by label" in CliRunner().invoke(main, ["evaluate", "test.csv"]).stderr
    assert "Warning" not in simulate().stderr


def test_a_seed_repeats_a_run(simulate):
    first, again, other = (simulate("--failures", "all", "--seed", s).stdout for s in "112")
    assert "mean error" in first
    assert first == again != other


def test_a_churn_trace_is_used_and_named(simulate, tmp_path):
    (tmp_path / "trace.csv").write_text("online,offline\n10,10\n30,30\n")
    result = simulate("--churn", "trace.csv", "--json")
    assert "churn trace.csv" in result.stderr
    assert 10 < json.loads(result.stdout)["examples"] < 1000


def test_a_network_that_loses_everything_still_reports(simulate):
    assert json.loads(simulate("--drop", "1", "--spread-best", "--json").stdout)["examples"] == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--model", "KNN()"], "KNN cannot travel"),
        (["--drop", "2"], "probability"),
        (["--delay", "5", "1"], "rising range"),
        (["--churn", "train.csv"], "line 2: a churn trace needs"),
        (["--churn", "nowhere.csv"], "nowhere.csv"),
        (["--csv", "test.csv"], "cannot write"),
        (["--test", "other.csv"], "none of the training data's features"),
    ],
)
def test_mistakes_are_explained(simulate, tmp_path, arguments, complaint):
    (tmp_path / "other.csv").write_text("e,label\n1,0\n2,1\n")
    result = simulate(*arguments)
    assert result.exit_code == 1
    assert complaint in result.stderr


@pytest.mark.slow
def test_a_perceptron_can_travel(simulate):
    result = simulate("--model", "Perceptron()", "--protocol", "original", "--json")
    assert json.loads(result.stdout)["mean_error"] < 0.3


@pytest.mark.slow
def test_the_papers_benchmark_runs(simulate, tmp_path, monkeypatch, capsys):
    for name in p2p_paper.DATA:
        for part in ("train", "test"):
            (tmp_path / f"{name}-{part}.csv").symlink_to(tmp_path / f"{part}.csv")
    sizes = ["--examples", "5000", "--cycles", "500", "--failing-cycles", "2000"]
    monkeypatch.setattr(sys, "argv", ["p2p_paper", ".", "--out", "figures", *sizes])
    p2p_paper.main()
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    errors = {row[0]: row[1] for row in rows if len(row) > 1}
    assert all(float(errors[name]) < 0.3 for name in (*p2p_paper.BASELINES, *p2p_paper.ONLINE))
    assert len(list((tmp_path / "figures").glob("*.png"))) == 3
