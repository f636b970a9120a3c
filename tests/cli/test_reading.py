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
