"""Card fraud from raw payments and chargebacks, beside LightGBM on features made by hand.

The data folder holds payments.jsonl and chargebacks.jsonl, of over 20 days, in which no chargeback
takes over five days.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.common import parser, print_table

HOUR, DAY = 3600, 86_400
PIPELINE = Path(__file__).with_name("payments.toml")
FIRST_SCORED_DAY, FIRST_STEADY_DAY = 20, 9  # counted from 0, so the latter is the tenth
MATURE_SECONDS = 5 * DAY  # no chargeback comes later
REFIT_SECONDS = 7 * DAY
HALF_LIFE_SECONDS = 10 * DAY
PRIOR_PAYMENTS, PRIOR_RATE = 20, 0.005


def read(folder):
    """The payments, with `seconds` since the first midnight, and when a chargeback was `known`."""
    payments, chargebacks = (
        pd.read_json(folder / f"{name}.jsonl", lines=True, dtype=False)
        for name in ("payments", "chargebacks")
    )
    times = pd.to_datetime(payments["time"])
    start = times.min().floor("D")
    payments["seconds"] = (times - start).dt.total_seconds()
    known = (pd.to_datetime(chargebacks.set_index("id")["time"]) - start).dt.total_seconds()
    payments["known"] = payments["id"].map(known)
    payments["fraud"] = payments["known"].notna()
    return payments


def merchant_rates(payments):
    """Each merchant's fading share of payments charged back, as known at each payment."""
    rates = np.empty(len(payments))
    seconds, known = payments["seconds"].to_numpy(), payments["known"].to_numpy()

    def faded(times, now):
        sums = np.r_[0, np.cumsum(2 ** (times / HALF_LIFE_SECONDS))]
        return sums[times.searchsorted(now)] / 2 ** (now / HALF_LIFE_SECONDS)

    for rows in payments.groupby("merchant").indices.values():
        now, charged = seconds[rows], np.sort(known[rows][~np.isnan(known[rows])])
        rates[rows] = (faded(charged, now) + PRIOR_PAYMENTS * PRIOR_RATE) / (
            faded(now, now) + PRIOR_PAYMENTS
        )
    return rates


def features_by_hand(payments):
    def in_last_hour(seconds):
        return np.arange(len(seconds)) - seconds.searchsorted(seconds - HOUR, "right")

    device = pd.DataFrame(payments["device"].tolist())
    return pd.DataFrame(
        {
            "card_payments_1h": payments.groupby("card")["seconds"].transform(in_last_hour),
            "hour": payments["seconds"] % DAY // HOUR,
            "gift": payments["description"].str.contains("gift"),
            "merchant_rate": merchant_rates(payments),
            "amount": payments["amount"],
            "new_device": device["new"],
            "os": device["os"].astype("category"),
            **payments.filter(["trade", "country"]).astype("category"),
        }
    )


def lightgbm_scores(payments):
    """From the first scored day on, by a model refitted each week on the matured labels."""
    X, y, seconds = features_by_hand(payments), payments["fraud"], payments["seconds"]
    settings = {
        "objective": "binary",
        "learning_rate": 0.07,
        "num_leaves": 8,  # with a few hundred frauds to learn from, the default 31 scores lower
        "reg_lambda": 1,
        "feature_fraction": 0.8,
        "seed": 1,
        "num_threads": 1,
        "verbose": -1,
    }
    held_out = np.arange(len(X)) % 7 == 0
    scores = np.full(len(X), np.nan)
    for now in np.arange(FIRST_SCORED_DAY * DAY, seconds.max(), REFIT_SECONDS):
        mature = seconds <= now - MATURE_SECONDS
        train, valid = (
            lightgbm.Dataset(X[mature & rows], y[mature & rows]) for rows in (~held_out, held_out)
        )
        stop = lightgbm.early_stopping(30, verbose=False)
        model = lightgbm.train(settings, train, 500, [valid], callbacks=[stop])
        week = seconds.between(now, now + REFIT_SECONDS, "left")
        scores[week] = model.predict(X[week], num_threads=1)
    return scores


def pr_auc(payments, scores):
    scored = payments["seconds"] >= FIRST_SCORED_DAY * DAY
    return average_precision_score(payments["fraud"][scored], scores[scored])


def write_nightly(chargebacks, path):
    """The chargebacks, each held back until the next midnight."""
    records = pd.read_json(chargebacks, lines=True, dtype=False)
    midnights = pd.to_datetime(records["time"]).dt.ceil("D")
    records["time"] = midnights.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    records.to_json(path, orient="records", lines=True)


def backtest(payments, events, labels, out):
    """The pipeline's PR AUC, and its least and greatest daily flag rate."""
    options = ["--pipeline", PIPELINE, "--labels", labels, "--predictions", out]
    command = [sys.executable, "-m", "streamboost", "evaluate", events, *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    records = pd.DataFrame(map(json.loads, out.read_text().splitlines()))
    records = records.set_index("id").loc[payments["id"]].reset_index()
    scores = records["probabilities"].map(lambda given: given.get("fraud", 0.0))
    days = payments["seconds"] // DAY
    # The last bursts of payments spill a few minutes into one more day.
    whole = (days >= FIRST_STEADY_DAY) & (days.map(days.value_counts()) > 1000)
    rates = records["flagged"][whole].groupby(days).mean()
    return pr_auc(payments, scores), rates.min(), rates.max()


def main():
    folder = parser(__doc__).parse_args().data
    payments = read(folder)
    peer = pr_auc(payments, lightgbm_scores(payments))
    rows = [["LightGBM on features made by hand", f"{peer:.3f}", "1.00", ""]]
    with tempfile.TemporaryDirectory() as scratch:
        prompt, nightly = folder / "chargebacks.jsonl", Path(scratch, "nightly.jsonl")
        write_nightly(prompt, nightly)
        for name, labels in {"streamboost": prompt, "with chargebacks nightly": nightly}.items():
            out = Path(scratch, "predictions.jsonl")
            ours, least, most = backtest(payments, folder / "payments.jsonl", labels, out)
            rows.append([name, f"{ours:.3f}", f"{ours / peer:.2f}", f"{least:.2%} to {most:.2%}"])
    print_table(["Run", "PR AUC", "Of LightGBM's", "Daily flag rate"], rows)


if __name__ == "__main__":
    main()
