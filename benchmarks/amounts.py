"""StreamBoostRegressor on raw event streams: beside its peers' figures, and its cost.

The protocol is that of `raw_streams`. Scores are the RMSE of the mean, the mean pinball loss at
`LEVELS`, and the share of labels between the outer two. The peers' are from `amount-peers.csv`.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import common, raw_streams
from streamboost.boosters import StreamBoost, StreamBoostRegressor
from streamboost.core import batches, saved

STREAMS = ("taxi-duration", "house-prices", "power-demand", "injury-claims")
LEVELS = np.array([0.05, 0.5, 0.95])
SEEDS = (1, 2, 3)
TIMED_EVENTS, TIMED_ONE_BY_ONE, ROUNDS = 40_000, 5000, 3


def run(stream: raw_streams.Stream, seed: int) -> np.ndarray:
    """A column of means, and one for each level. Before the first label all are 0."""
    model = StreamBoostRegressor(seed)
    rows, answers = batches.read_batch(model, stream.X), []
    for asked, taught in raw_streams.blocks(stream):
        block = rows.cut(asked.start, asked.stop)
        answers.append(batches.run_amounts(model, block, [None] * len(block), levels=LEVELS))
        batches.run_amounts(model, rows.take(taught), stream.y[taught].tolist(), ask=False)
    return np.nan_to_num(np.concatenate(answers))


def score(y: np.ndarray, answers: np.ndarray) -> tuple[float, float, float]:
    start = len(y) // 10
    errors = y[start:, None] - answers[start:]
    pinball = np.maximum(LEVELS * errors[:, 1:], (LEVELS - 1) * errors[:, 1:]).mean()
    held = (errors[:, 1] >= 0) & (errors[:, -1] <= 0)
    return np.sqrt(np.mean(errors[:, 0] ** 2)), pinball, held.mean()


def accuracy(folder: Path) -> None:
    best = pd.read_csv(folder / "amount-peers.csv").groupby("stream")[["rmse", "pinball"]].min()
    rows, ratios = [], []
    for name in STREAMS:
        stream = raw_streams.read(folder, name, amounts=True)
        runs = np.array([score(stream.y, run(stream, seed)) for seed in SEEDS])
        (rmse, pinball, held), over = runs.mean(axis=0), runs[:, :2] / best.loc[name].to_numpy()
        ratios.append(over.mean(axis=0))
        shown = (f"{seeds.mean():.3f} ({seeds.max():.3f})" for seeds in over.T)
        rows.append([name, f"{rmse:,.1f}", f"{pinball:,.1f}", *shown, f"{held:.1%}"])
    overall = (f"{ratio:.3f}" for ratio in np.exp(np.log(ratios).mean(axis=0)))
    header = ["Stream", "RMSE", "Pinball", "RMSE ratio (worst)", "Pinball ratio (worst)", "Held"]
    common.print_table(header, [*rows, ["Geometric mean", "", "", *overall, ""]])


def _in_a_batch(model, X: pd.DataFrame, y: list) -> float:
    rows = batches.read_batch(model, X)
    work = batches.run_batch
    if isinstance(model, StreamBoostRegressor):
        work = partial(batches.run_amounts, levels=LEVELS)
    return common.cpu_seconds(lambda: work(model, rows, y))[0] / len(y)


def _one_by_one(model, X: pd.DataFrame, y: list) -> float:
    examples = list(zip(X[:TIMED_ONE_BY_ONE].to_dict("records"), y, strict=False))

    def work() -> None:
        for x, label in examples:
            model.predict_one(x)
            model.learn_one(x, label)

    return common.cpu_seconds(work)[0] / len(examples)


def cost(folder: Path) -> None:
    """`StreamBoost` learns whether the amount is above its median. The best round counts."""
    rows = []
    for name in STREAMS:
        stream = raw_streams.read(folder, name, amounts=True)
        X, y = stream.X[:TIMED_EVENTS], stream.y[:TIMED_EVENTS]
        sides = {StreamBoostRegressor: y.tolist(), StreamBoost: (y > np.median(y)).tolist()}
        cells = []
        for timed in _one_by_one, _in_a_batch:
            seconds = []
            for _ in range(ROUNDS):
                models = [kind(seed=1) for kind in sides]
                for model in models:
                    batches.compile_model(model)
                seconds.append([timed(model, X, sides[type(model)]) for model in models])
            ours, theirs = 1e6 * np.min(seconds, axis=0)
            cells.append(f"{ours:.0f} / {theirs:.0f} = {ours / theirs:.2f}")
        sizes = " / ".join(f"{len(saved.dumps(model)) / 1e6:.1f}" for model in models)
        rows.append([name, *cells, sizes])
    common.print_table(["Stream", "µs, one by one", "µs, in a batch", "MB"], rows)


if __name__ == "__main__":
    common.run_parts(common.parser(__doc__), [accuracy, cost])
