import json
import subprocess
import sys

import pandas as pd


def evaluate(path, *options):
    command = [sys.executable, "-m", "streamboost", "evaluate", path, "--model", "Perceptron()"]
    done = subprocess.run(
        [*command, "--json", *options], capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout), done.stderr.splitlines()


def test_parquet_and_a_spreadsheet_with_options_give_the_same_scores(tmp_path):
    rows = [(f"Łódź {i}", i * 7 % 100, 1 + i % 2 / 8, i % 2) for i in range(100)]
    table = pd.DataFrame(rows, columns=["shop", "zip", "amount", "label"])
    table.to_parquet(tmp_path / "a")
    table.to_csv(tmp_path / "b", sep="^", decimal=",", encoding="iso8859-2", index=False)
    scores, remarks = evaluate(tmp_path / "a", "--categories", "zip")
    spelling = ["--delimiter", "^", "--decimal", ",", "--encoding", "iso8859-2"]
    assert evaluate(tmp_path / "b", "--categories", "zip", *spelling) == (scores, remarks)
    assert scores["events"] == 100
    assert [line.partition(" reached")[0] for line in remarks if "max_categories" in line] == [
        "Warning: feature 'shop'",
        "Warning: feature 'zip'",
    ]
    assert all(line.endswith("of Perceptron") for line in remarks if "max_categories" in line)


def test_what_a_model_says_of_a_field_reaches_the_file_reader(tmp_path):
    rows = [(["01", "1", "001", "1"][i % 4], i % 2) for i in range(300)] + [("SW1", 0)]
    pd.DataFrame(rows, columns=["zip", "label"]).to_csv(tmp_path / "a", index=False)
    spec = "StreamBoost(categories=['zip'])"
    assert evaluate(tmp_path / "a", "--model", spec)[0]["models"][spec]["accuracy"] > 0.95


def test_a_setting_that_matches_nothing_is_named_at_the_end_of_a_short_file(tmp_path):
    (tmp_path / "a").write_text('{"refunded": 1, "label": 1}\n{"refunded": 0, "label": 0}')
    settings = 'name = "p"\ntopic = "t"\nevents.ignore = ["refund"]\nmodels.m = "Perceptron()"'
    (tmp_path / "p.toml").write_text(settings)
    command = [sys.executable, "-m", "streamboost", "evaluate", "a", "--pipeline", "p.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.count("names 'refund', which none of the first 2 events has") == 1
