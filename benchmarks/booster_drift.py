"""What `drift=True` gains and costs, and the boosters with it beside River's ADWIN boosting."""

from pathlib import Path
from typing import Any

import numpy as np
from river import ensemble, tree

from benchmarks import boosted_trees_streams as streams
from benchmarks import common, speed
from benchmarks.survey_multiclass import EVERY_BOOSTER, SETS
from streamboost.boosters.catalog import parse_model

MEMBERS = 10  # River's default
FLIP_EVERY, FLIPS = 6000, 3
SEEDS = (1, 2, 3)


def over_trees(booster: str, drift: bool) -> str:
    return f"{booster}(HoeffdingTree(), n_models={MEMBERS}, drift={drift})"


def accuracy(spec: str, X: Any, y: Any) -> float:
    return float(np.mean([parse_model(spec, s).predict_then_learn(X, y) == y for s in SEEDS]))


def flips(_: Path) -> None:
    X = np.random.default_rng(0).normal(size=((FLIPS + 1) * FLIP_EVERY, 4))
    y = (X[:, 0] + X[:, 1] > 0) ^ (np.arange(len(X)) // FLIP_EVERY % 2 == 1)

    def worst(booster: str) -> str:
        model = parse_model(f"{booster}(GaussianNB(), n_models=5, drift=True)", 1)
        hits = (model.predict_then_learn(X, y) == y).reshape(-1, FLIP_EVERY)
        return f"{hits[1:, 500:1000].mean(axis=1).min():.3f}"

    common.print_table(
        ["", *EVERY_BOOSTER],
        [["Events 500 to 1,000 after the worst flip", *map(worst, EVERY_BOOSTER)]],
    )


def steady(folder: Path) -> None:
    data = [common.read_stream(folder, name) for name in SETS]

    def loss(booster: str) -> str:
        plain, watchful = (over_trees(booster, drift) for drift in (False, True))
        return f"{100 * max(accuracy(plain, *s) - accuracy(watchful, *s) for s in data):.2f}"

    common.print_table(["", *EVERY_BOOSTER], [["Points lost", *map(loss, EVERY_BOOSTER)]])


def river(folder: Path) -> None:
    data = {"elec": common.read_stream(folder, "elec")}
    for generator in streams.GENERATORS:
        for kind in "abrupt", "gradual":
            data[f"{generator}, {kind}"] = streams.drifting(generator, kind == "gradual")
    member = tree.HoeffdingTreeClassifier()
    systems = [
        speed.one_by_one(lambda: ensemble.ADWINBoostingClassifier(member, MEMBERS, seed=1)),
        *(speed.in_one_call(over_trees(booster, True)) for booster in EVERY_BOOSTER),
    ]
    runs = np.array([[system(X, y) for system in systems] for X, y in data.values()])
    rows = [
        [name, *(f"{a:.3f}" for a in row)] for name, row in zip(data, runs[..., 1], strict=True)
    ]
    rows.append(["Mean", *(f"{a:.3f}" for a in runs[..., 1].mean(axis=0))])
    micros = runs[..., 0]
    rows.append(["Mean CPU µs an event", *(f"{us:.1f}" for us in micros.mean(axis=0))])
    least = (micros[:, :1] / micros[:, 1:]).min(axis=0)
    rows.append(["Least speed-up", "", *(f"{ratio:.0f}×" for ratio in least)])
    common.print_table(["Stream", "River", *EVERY_BOOSTER], rows)


if __name__ == "__main__":
    common.run_parts(common.parser(__doc__), (flips, steady, river))
