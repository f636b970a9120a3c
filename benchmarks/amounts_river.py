"""StreamBoostRegressor beside River's and MOA's regressors, row by row on River's data sets.

Needs Java and the `peers` extra. Every model has its defaults and seed 1, and gets the same
features: the numbers, and of a time its hour, weekday and month. The first event is not scored.
`ARFRegressor` is timed alone, and has its better score of that and of behind a `StandardScaler`.
"""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import datasets, forest, preprocessing

from benchmarks import common
from streamboost.boosters import StreamBoostRegressor
from streamboost.core.batches import compile_model

DATA = {
    "TrumpApproval": datasets.TrumpApproval,
    "ChickWeights": datasets.ChickWeights,
    "WaterFlow": datasets.WaterFlow,
    "Friedman": lambda: datasets.synth.Friedman(seed=1).take(5000),
    "Planes2D": lambda: datasets.synth.Planes2D(seed=1).take(5000),
}
MOA = (
    "AdaptiveRandomForestRegressor",
    "SOKNL",
    "StreamingGradientBoostedRegression",
    "KNNRegressor",
    "FIMTDD",
    "ORTO",
)
ROUNDS = 3

Examples = list[tuple[dict[str, float], float]]


def numbers(x: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in x.items():
        if isinstance(value, datetime.datetime):
            yield from {
                "hour": value.hour,
                "weekday": value.weekday(),
                "month": value.month,
            }.items()
        else:
            yield name, value


def run_river(model: Any, examples: Examples) -> tuple[float, list[float]]:
    """CPU seconds, and the predictions."""

    def work() -> list[float]:
        predictions = []
        for x, y in examples:
            predictions.append(model.predict_one(x))
            model.learn_one(x, y)
        return predictions

    return common.cpu_seconds(work)


def run_ours(examples: Examples) -> tuple[float, list[float]]:
    model = StreamBoostRegressor(seed=1)
    compile_model(model)
    return run_river(model, examples)


def run_moa(name: str, examples: Examples) -> list[float]:
    from capymoa import regressor
    from capymoa.core import RegressionInstance
    from capymoa.stream import Schema

    schema = Schema.from_custom([*map(str, examples[0][0]), "label"], "label")
    model, predictions = getattr(regressor, name)(schema), []  # CapyMOA's default seed is 1
    for x, y in examples:
        event = RegressionInstance.from_array(schema, np.array([*x.values()], float), float(y))
        predictions.append(model.predict(event))
        model.train(event)
    return predictions


def errors(examples: Examples, predictions: list[float]) -> tuple[float, float]:
    """RMSE and MAE. Where a model has no answer, it is given the previous label."""
    y, said = np.array([label for _, label in examples]), np.array(predictions[1:], float)
    missed = y[1:] - np.where(np.isfinite(said), said, y[:-1])
    return float(np.sqrt(np.mean(missed**2))), float(abs(missed).mean())


def row(name: str) -> list[str]:
    examples = [(dict(numbers(x)), y) for x, y in DATA[name]()]
    rounds = [
        (run_ours(examples), run_river(forest.ARFRegressor(seed=1), examples))
        for _ in range(ROUNDS)
    ]
    (our_time, ours), (river_time, river) = map(min, zip(*rounds, strict=True))
    moa = {system: errors(examples, run_moa(system, examples)) for system in MOA}
    best = min(moa, key=moa.__getitem__)
    _, scaled = run_river(preprocessing.StandardScaler() | forest.ARFRegressor(seed=1), examples)
    arf = min(errors(examples, river), errors(examples, scaled))
    scores = errors(examples, ours), arf, moa[best]
    shown = (f"{rmse:.3f} ({mae:.3f})" for rmse, mae in scores)
    return [
        name,
        *shown,
        best,
        f"{1e6 * our_time / len(examples):.0f}",
        f"{river_time / our_time:.1f}",
    ]


if __name__ == "__main__":
    header = [
        "Data",
        "Ours",
        "ARFRegressor",
        "MOA's best",
        "Which",
        "Our µs",
        "Times River's speed",
    ]
    common.print_table(header, map(row, DATA))
