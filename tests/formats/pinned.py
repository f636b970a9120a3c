"""Pins a release's predictions and pickles: `python -m tests.formats.pinned FOLDER`."""

import json
import pickle
import random
import sys
from pathlib import Path

from river import naive_bayes

from streamboost import boosters
from streamboost.boosters.catalog import parse_model
from tests.models.support import QUICK

EVENTS, EVERY = 600, 60
SPECS = [*QUICK, "FilterBoost(HistogramStump(), c=2)", "FilterBoost(Adaline(), c=2)"]
PICKLED = {
    "OzaBoost": "OzaBoost(HoeffdingTree(grace_period=5, tau=1), n_models=4)",
    "BoostedTrees": "BoostedTrees(n_trees=4, max_leaves=4, window=32)",
    "FilterBoost": "FilterBoost(c=2, max_models=5)",
    "Perceptron": "Perceptron()",
}
PICKLED_AT = 300
NOTE = "a long remark that comes back word for word, " * 5


def stream(name):
    """Weighted events with gaps, and with a class, a feature and categories that come late.

    `BoostedTrees` meets its categories in the first event: the first release filled the earlier
    rows of a later one with "missing", which was wrong and is not to be pinned.
    """
    draw = random.Random(0).random
    for i in range(EVENTS):
        y = int(draw() * (2 if i < 50 else 3))
        x = {"a": y + 2 * draw(), "b": 100 * (draw() - y % 2), "c": int(5 * draw())}
        if draw() < 0.1:
            del x["b"]
        if i >= 100:
            x["late"] = draw() + (y == 2)
        if draw() < 0.1 + 0.8 * (y == 1) or i == 0:
            x["note"] = NOTE
        shop = f"shop {int(y + 3 * draw())}"
        if not name.startswith("BoostedTrees"):
            x["shop"] = shop
        yield x, "xyz"[y], 0.5 + draw()


def run(model, events):
    """The probabilities given to every so-manyth event, each before it is learned."""
    answers = []
    for i, (x, y, w) in enumerate(events, 1):
        if i % EVERY == 0:
            answers.append([round(p, 10) for p in model.predict_proba_one(x).values()])
        model.learn_one(x, y, w)
    return answers


def write(folder):
    expected = {spec: run(parse_model(spec, 1), stream(spec)) for spec in SPECS}
    models = {name: parse_model(spec, 1) for name, spec in PICKLED.items()}
    models["OSBoost-River"] = boosters.OSBoost(naive_bayes.GaussianNB(), n_models=3, seed=1)
    for name, model in models.items():
        events = pickled_stream(name)
        run(model, events[:PICKLED_AT])
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[f"{name}.pickle"] = run(model, events[PICKLED_AT:])
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    (folder / "pinned.json").write_text(f"{{\n{lines}\n}}\n")


def pickled_stream(name):
    """`stream`, less the strings for River's own classifiers, which take numbers only."""
    if not name.endswith("River"):
        return list(stream(name))
    return [({k: v for k, v in x.items() if type(v) is not str}, y, w) for x, y, w in stream(name)]


if __name__ == "__main__":
    write(Path(sys.argv[1]))
