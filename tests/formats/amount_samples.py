"""Stores a regressor: `python -m tests.formats.amount_samples FOLDER`. The files never change."""

import json
import lzma
import pickle
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

from streamboost.boosters import StreamBoostRegressor
from streamboost.core.saved import dumps

LEARNED, WAITING, PROBES = 300, 20, 10
LEVELS = [0.05, 0.5, 0.95]


def examples():
    rng = random.Random(0)
    for i in range(LEARNED + WAITING + PROBES):
        depot, km, note = rng.randrange(5), rng.randrange(1, 30), rng.randrange(2)
        x = {
            "at": (datetime(2026, 3, 1) + timedelta(minutes=47 * i)).isoformat(),
            "depot": f"d{depot}",
            "note": ["ring twice", "top floor"][note],
            "km": km,
        }
        yield x, round((5 + 3 * depot + km + 9 * note) * rng.lognormvariate(0, 0.3), 1)


def answers(model):
    """For the probes, before and after the labels of the events that wait."""
    rest, found = list(examples())[LEARNED:], []
    for taught in [], rest[:WAITING]:
        for x, y in taught:
            model.learn_one(x, y)
        for x, _ in rest[WAITING:]:
            found += model.predict_one(x), *model.predict_quantiles_one(x, LEVELS).values()
    return found


def write(folder):
    folder.mkdir()
    model, (X, y) = StreamBoostRegressor(seed=1), map(list, zip(*examples(), strict=True))
    model.learn_many(X[:LEARNED], y[:LEARNED])
    model.predict_many(X[LEARNED : LEARNED + WAITING])
    for kind, data in ("model", dumps(model)), ("pickle", pickle.dumps(model)):
        (folder / f"StreamBoostRegressor.{kind}.xz").write_bytes(lzma.compress(data))
    (folder / "expected.json").write_text(json.dumps(answers(model)) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
