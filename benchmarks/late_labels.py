"""PR AUC with chargebacks that take up to 60 days, that come nightly, or that are corrected.

`DATA` holds payments.jsonl, chargebacks.jsonl and truth.csv, which has each `id`'s `label` and
`day`. The pipeline is that of `worker_payments` with a wait of 60 days. Scores count from day 75.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks import common
from benchmarks.worker_payments import DAY, SETTINGS
from tests.servers.worker import STREAMBOOST, write_pipeline

FIRST_SCORED_DAY = 75
LABELS = {"topic": "chargebacks", "max_wait_seconds": 60 * DAY, "default": "fine"}


def read(path: Path) -> pd.DataFrame:
    records = pd.read_json(path, lines=True, dtype=False)
    return records.assign(time=pd.to_datetime(records["time"]))


def with_wrong_verdicts(payments: pd.DataFrame, chargebacks: pd.DataFrame) -> pd.DataFrame:
    """As many wrong ones as true ones, with the same delays, each taken back in 1 to 6 hours."""
    came = payments.set_index("id")["time"]
    delays = (chargebacks["time"] - chargebacks["id"].map(came)).to_numpy()
    wrong = payments[~payments["id"].isin(chargebacks["id"])].sample(len(delays), random_state=1)
    wrong = pd.DataFrame({"id": wrong["id"], "time": wrong["time"] + delays, "label": "fraud"})
    hours = pd.to_timedelta(np.random.default_rng(1).uniform(1, 6, len(wrong)), "h")
    return pd.concat([chargebacks, wrong, wrong.assign(time=wrong["time"] + hours, label="fine")])


def runs(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    payments, chargebacks = (read(folder / f"{name}.jsonl") for name in ("payments", "chargebacks"))
    yield "as they come", chargebacks
    yield "nightly", chargebacks.assign(time=chargebacks["time"].dt.ceil("D"))
    yield "half wrong, and corrected", with_wrong_verdicts(payments, chargebacks)


def backtest(folder: Path, labels: pd.DataFrame, scratch: Path) -> list[str]:
    pipeline = write_pipeline(scratch / "p.toml", name="p", topic="e", labels=LABELS, **SETTINGS)
    given, out = scratch / "labels.jsonl", scratch / "predictions.jsonl"
    labels.sort_values("time").to_json(given, orient="records", lines=True, date_format="iso")
    options = ["--pipeline", pipeline, "--labels", given, "--predictions", out]
    command = [*STREAMBOOST, "evaluate", folder / "payments.jsonl", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    truth = pd.read_csv(folder / "truth.csv", index_col="id")
    said = pd.read_json(out, lines=True, dtype=False).set_index("id")["probabilities"]
    truth["said"] = said.map(lambda probabilities: probabilities.get("fraud"))
    scored = truth[truth["day"] >= FIRST_SCORED_DAY]
    fraud = scored["label"] == "fraud"
    return [
        f"{truth['day'][truth['said'].notna()].min():.1f}",
        f"{average_precision_score(fraud, scored['said']):.3f}",
        f"{scored['said'].sum() / fraud.sum():.2f}",
    ]


def main() -> None:
    folder = common.parser(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        common.print_table(
            ["Chargebacks", "First answer, day", "PR AUC", "Frauds foretold, over frauds"],
            ([name, *backtest(folder, labels, Path(scratch))] for name, labels in runs(folder)),
        )


if __name__ == "__main__":
    main()
