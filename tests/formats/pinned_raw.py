"""Pins what is learned from raw events: `python -m tests.formats.pinned_raw`.

Run it again only for a change that is meant to alter these answers.
"""

import json
import random
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from streamboost.boosters.catalog import parse_model
from tests.formats.pinned import run

PINS = Path(__file__).with_name("pinned_raw.json")
PIPELINES = Path(__file__).parents[2] / "pipelines"
MODELS = {
    "two classes": ("StreamBoost()", 2),
    "three classes": ("StreamBoost()", 3),
    "kinds given": (
        "StreamBoost(categories=['zip', 'new'], texts=['page'], times=['sent'], numbers=['fee'])",
        2,
    ),
    "encoded": ("Encoded(OSBoost(Perceptron(), n_models=4))", 3),
}
NOTES = ("two coffees, a cake", "GIFT card", "gift", "Crème brûlée ﬁx", "礼品卡 50", "a@b.example")
DAYS, EVERY = 16, 97


def events(classes):
    """Every kind of value, with gaps, a late field, and a bag of words once there are many."""
    rng = random.Random(0)
    for i in range(1200):
        y, time = rng.randrange(classes), datetime(2026, 3, 1) + timedelta(minutes=47 * i)
        x = {
            "shop": f"s{3 * y + rng.randrange(9)}",
            "note": NOTES[(y + rng.randrange(4)) % len(NOTES)],
            "at": f"{time.isoformat()}{rng.choice(['', 'Z', '+05:30'])}",
            "opened": time - timedelta(days=20 * y + rng.randrange(60)),
            "amount": round(rng.lognormvariate(3 + y / 2, 1), 2),
            "device": {"os": rng.choice(["ios", "web"]), "screen": {"inches": rng.randrange(5, 9)}},
            "zip": 1000 + y + rng.randrange(5),
            "new": rng.random() < 0.2 + 0.2 * y,
        }
        if classes == 2:
            x |= {"page": f"p{y + rng.randrange(3)}", "sent": time.toordinal() * 977 + i}
        if i >= 100:
            x["fee"] = rng.randrange(9) + y
        if i >= 900:
            x = {f"w{rng.randrange(60 + 40 * y)}": rng.choice([1, 2, 0.5]) for _ in range(6)}
        yield {name: x[name] for name in x if rng.random() > 0.05}, "xyz"[y], 0.5 + rng.random()


def model_answers(name):
    spec, classes = MODELS[name]
    return run(parse_model(spec, 1), events(classes))


def fraud_records(folder):
    """A sample of the prediction records of the fraud example's back-test."""
    run_in_folder = {"cwd": folder, "check": True, "capture_output": True}
    make = [sys.executable, PIPELINES / "make_payments.py", ".", str(DAYS)]
    subprocess.run(make, **run_in_folder)
    evaluate = [sys.executable, "-m", "streamboost", "evaluate", "payments.jsonl"]
    options = ["--labels", "chargebacks.jsonl", "--predictions", "out.jsonl"]
    options += ["--table", "customer=customers.jsonl"]
    subprocess.run([*evaluate, *options, "--pipeline", PIPELINES / "fraud.toml"], **run_in_folder)
    return list(map(json.loads, Path(folder, "out.jsonl").read_text().splitlines()[::-EVERY][:90]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pins = {name: model_answers(name) for name in MODELS} | {"fraud": fraud_records(scratch)}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pins.items())
    PINS.write_text(f"{{\n{lines}\n}}\n")
