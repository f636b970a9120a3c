"""Stores models of raw events: `python tests/formats/raw_samples.py FOLDER`.

It uses only the public interface, so it runs with a release on the path. The files never change.
"""

import json
import lzma
import pickle
import random
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import streamboost
from streamboost import boosters, learners

# By file name, less ".xz": the number of classes.
FILES = {"StreamBoost.model": 3, "StreamBoost.pickle": 2, "Encoded.model": 2, "Encoded.pickle": 3}
LEARNED, WAITING, PROBES = 400, 30, 20


def events(count, classes):
    """With three times, gaps, a constant, and more categories than are paired."""
    rng, found, labels = random.Random(0), [], []
    for i in range(count):
        y, time = rng.randrange(classes), datetime(2026, 3, 1) + timedelta(minutes=47 * i)
        x = {
            "at": time.isoformat(),
            "born": (time - timedelta(days=9000 + rng.randrange(9000))).isoformat(),
            "opened": (time - timedelta(days=20 * y + rng.randrange(60))).isoformat(),
            "app": "same",
            **{f"c{j}": f"v{y * (j % 4 == 0) + rng.randrange(3)}" for j in range(11)},
            "note": rng.choice(["two coffees", "gift card", "a cake"][: 2 + (y > 0)]),
            "amount": round(rng.lognormvariate(3 + y / 2, 1), 2),
        }
        found.append({name: x[name] for name in x if i == 0 or rng.random() > 0.05})
        labels.append("xyz"[y])
    return found, labels


def write(folder):
    folder.mkdir()
    expected = {}
    for name, classes in FILES.items():
        model = boosters.StreamBoost(seed=1)
        if name.startswith("Encoded"):
            model = boosters.Encoded(boosters.OSBoost(learners.Perceptron(), n_models=3), seed=1)
        X, y = events(LEARNED + WAITING + PROBES, classes)
        model.learn_many(X[:LEARNED], y[:LEARNED])
        model.predict_proba_many(waiting(X))
        with tempfile.TemporaryDirectory() as scratch:
            streamboost.save(model, Path(scratch, name))
            saved = Path(scratch, name).read_bytes()
        data = saved if name.endswith(".model") else pickle.dumps(model)
        (folder / f"{name}.xz").write_bytes(lzma.compress(data))
        expected[name] = [model.predict_proba_one(x) for x in X[-PROBES:]]
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


def waiting(X):
    """The events that have been predicted and not learned. They have no times."""
    times = {"at": None, "born": None, "opened": None}
    return [x | times for x in X[LEARNED : LEARNED + WAITING]]


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
