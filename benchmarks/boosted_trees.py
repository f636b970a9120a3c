"""BoostedTrees beside MOA's best ensembles, each with 100 members and its own defaults.

Needs Java and the `peers` extra. MOA's predictions are kept under .cache/, but for `cost`, which
runs both sides afresh. Our accuracy is the mean of three seeds.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import boosted_trees_streams as streams
from benchmarks import common, peers
from streamboost.boosters import BoostedTrees
from streamboost.core.batches import read_batch, run_batch

SEEDS = (1, 2, 3)
PEERS = {
    "ARF": "AdaptiveRandomForestClassifier",
    "SRP": "StreamingRandomPatches",
    "SGBT": "StreamingGradientBoostedTrees",
}
DELAY = 48
# With ten classes SGBT needs tens of milliseconds an event, so it is timed on the stream's start.
SLOW_PEER_EVENTS = 1000
BLOCK = 100_000


def run_ours(
    X: np.ndarray, y: np.ndarray, seed: int, delay: int = 0, kind: type = BoostedTrees
) -> peers.Run:
    """As `peers.run_moa`: event i is learned after event i + `delay` is predicted."""
    classes, y = np.unique(y, return_inverse=True)
    model = kind(seed)
    steps = [
        (j, ask) for i in range(len(y)) for j, ask in ((i, True), (i - delay, False)) if j >= 0
    ]
    rows, ask = map(np.array, zip(*steps, strict=True))
    labels = [None if asked else int(y[row]) for row, asked in steps]
    proba = np.zeros((len(y), len(classes)))
    answers = run_batch(model, read_batch(model, X[rows]), labels, ask=ask)[ask]
    proba[:, model.classes] = answers
    return peers.Run(y, proba, np.nan)


def scores(
    X: np.ndarray, y: np.ndarray, names: tuple[str, ...] = tuple(PEERS), delay: int = 0
) -> np.ndarray:
    """Rows of accuracy in percent and log loss: ours, then one for each peer."""
    sides = [[run_ours(X, y, seed, delay) for seed in SEEDS]]
    sides += [[peers.cached_moa(PEERS[name], X, y, delay)] for name in names]
    return np.array([np.mean([(100 * r.accuracy, r.log_loss) for r in s], axis=0) for s in sides])


def cells(table: np.ndarray) -> list[str]:
    return [f"{accuracy:.2f} ({loss:.3f})" for accuracy, loss in table]


def accuracy(folder: Path) -> None:
    best = pd.read_csv(folder / "peers.csv").groupby("dataset")["accuracy"].max() * 100
    rows, leads = [], []
    for name in common.STREAMS:
        table = scores(*common.read_stream(folder, name))
        rival = max(best[name], *table[1:, 0])
        leads.append(table[0, 0] - rival)
        rows.append([name, *cells(table), f"{rival:.2f}", f"{leads[-1]:+.2f}"])
    rows.append(["Mean", *[""] * (len(PEERS) + 2), f"{np.mean(leads):+.2f}"])
    common.print_table(["Stream", "BoostedTrees", *PEERS, "Best peer", "Lead"], rows)


def delay(folder: Path) -> None:
    table = scores(*common.read_stream(folder, "elec"), delay=DELAY)
    common.print_table(["Stream", "BoostedTrees", *PEERS], [[f"elec, {DELAY} late", *cells(table)]])


def others(_: Path) -> None:
    names = ("ARF", "SRP")
    rows = (
        [name, *cells(scores(*streams.as_arrays(stream, streams.OTHER_EVENTS), names))]
        for name, stream in streams.OTHERS.items()
    )
    common.print_table(["Stream", "BoostedTrees", *names], rows)


def drift(_: Path) -> None:
    def row(generator: str, gradual: bool) -> list[str]:
        X, y = streams.drifting(generator, gradual)
        ours = np.mean([run_ours(X, y, seed).hits for seed in SEEDS], axis=0)
        forest = peers.cached_moa(PEERS["ARF"], X, y).hits
        parts = [hits[start:] for start in (0, streams.DRIFT_AT) for hits in (ours, forest)]
        kind = "gradual" if gradual else "abrupt"
        return [f"{generator}, {kind}", *(f"{100 * part.mean():.2f}" for part in parts)]

    common.print_table(
        ["Stream", "BoostedTrees", "ARF", "BoostedTrees from the drift on", "ARF"],
        (row(generator, gradual) for generator in streams.GENERATORS for gradual in (False, True)),
    )


def cost(folder: Path) -> None:
    def row(name: str) -> list[str]:
        X, y = common.read_stream(folder, name)
        models = [BoostedTrees(seed) for seed in SEEDS]
        models[0]._compile()
        seconds = [common.cpu_seconds(lambda m=m: m.predict_then_learn(X, y))[0] for m in models]
        ours, theirs = 1e6 * np.median(seconds) / len(y), []
        for short, peer in PEERS.items():
            part = slice(SLOW_PEER_EVENTS if (short, name) == ("SGBT", "pendigits") else None)
            theirs.append(peers.run_moa(peer, X[part], y[part]).cpu_us)
        return [name, f"{ours:.1f}", *(f"{us:,.0f}" for us in theirs), f"{min(theirs) / ours:.0f}×"]

    header = ["CPU µs an event", "BoostedTrees", *PEERS, "Cheapest peer over ours"]
    common.print_table(header, map(row, ("elec", "pendigits")))


def print_ageing(old: Any, blocks: Callable[[int], Iterable[Any]], shown: Sequence[int]) -> None:
    """Run a model on ten million events, which `blocks(million)` gives as pairs of X and y."""

    def millions() -> Iterator[list[str]]:
        old._compile()
        for million in range(1, 11):
            # A new model on the same events tells ageing from a machine that has slowed down.
            models = [old, old.clone()] if million in shown else [old]
            totals = np.zeros((2, 2))
            for X, y in blocks(million):
                for model, total in zip(models, totals, strict=False):
                    seconds, said = common.cpu_seconds(partial(model.predict_then_learn, X, y))
                    total += seconds, (said == y).sum()
            if len(models) > 1:
                (seconds, hits), (young, _) = totals
                figures = old._nbytes / 1e6, hits / 1e4, seconds
                yield [str(million), *(f"{f:.1f}" for f in figures), f"{seconds / young:.2f}"]

    header = ["Million", "Model MB", "Accuracy", "CPU µs an event", "Over a new model's time"]
    common.print_table(header, millions())


def endurance(_: Path) -> None:
    """Ten million events of 100 features in 10 noisy clusters, which move every million."""
    random = np.random.default_rng(0)

    def blocks(_: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        centres = 0.3 * random.normal(size=(10, 100))
        for _ in range(1_000_000 // BLOCK):
            y = random.integers(10, size=BLOCK)
            yield centres[y] + random.normal(size=(BLOCK, 100)), y

    print_ageing(BoostedTrees(seed=1), blocks, shown=(1, 2, 5, 10))


if __name__ == "__main__":
    common.run_parts(common.parser(__doc__), (accuracy, drift, others, delay, cost, endurance))
