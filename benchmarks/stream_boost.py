"""StreamBoost beside BoostedTrees, on rare classes, and what it costs.

The data folder is that of the other benchmarks; `--streams` is that of `benchmarks.raw_streams`,
which measures StreamBoost on raw events. `cost` needs the `peers` extra.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import boosted_trees, common, raw_streams
from benchmarks import boosted_trees_streams as generated
from streamboost.boosters import BoostedTrees, StreamBoost

KINDS = (StreamBoost, BoostedTrees)
NAMES = [kind.__name__ for kind in KINDS]
BLOCK = 20_000


def accuracy(args: argparse.Namespace) -> None:
    def streams() -> Iterator[tuple[str, Any, Any, int]]:
        for name in common.STREAMS:
            yield name, *common.read_stream(args.data, name), 0
        yield "elec, 48 late", *common.read_stream(args.data, "elec"), boosted_trees.DELAY
        for generator in generated.GENERATORS:
            for kind in "abrupt", "gradual":
                yield f"{generator}, {kind}", *generated.drifting(generator, kind == "gradual"), 0

    def row(name: str, X: Any, y: Any, delay: int) -> list[str]:
        runs = (boosted_trees.run_ours(X, y, 1, delay, kind) for kind in KINDS)
        return [name, *(f"{100 * run.accuracy:.2f}" for run in runs)]

    rows = [row(*stream) for stream in streams()]
    X, y, *_ = raw_streams.read(args.streams, "covertype")
    hits = (np.mean(kind(1).predict_then_learn(X, y) == y) for kind in KINDS)
    common.print_table(
        ["Stream", *NAMES], [*rows, ["covertype", *(f"{100 * h:.2f}" for h in hits)]]
    )


def rare(_: argparse.Namespace) -> None:
    def found(kind: type) -> str:
        X = np.random.default_rng(0).normal(size=(100_000, 4))
        y = np.arange(len(X)) % 8000 == 4000
        X[y, 0] += 7
        return f"{np.count_nonzero(kind(1).predict_then_learn(X, y)[y])} of {y.sum()}"

    def flagged(kind: type, run: int) -> str:
        random, model = np.random.default_rng(0), kind(1)
        X = random.normal(size=(60_000, 5))
        y = random.random(len(X)) < 1 / (1 + np.exp(7 - 2 * X[:, 0]))
        model.learn_many(X[:40_000], y[:40_000])
        model.learn_many(X[40_000:][y[40_000:]][:run], [True] * run)
        return f"{model.predict_many(X[-3000:]).mean():.1%}"

    rows = [["Found of a class of one in 8,000", *map(found, KINDS)]]
    rows += [[f"Flagged after {n} in a row", *(flagged(k, n) for k in KINDS)] for n in (15, 60)]
    common.print_table(["", *NAMES], rows)


def cost(args: argparse.Namespace) -> None:
    from benchmarks import raw_peers

    def seconds(kind: type, X: Any, y: Any) -> float:
        model = kind(1)
        model._compile()
        return common.cpu_seconds(partial(model.predict_then_learn, X, y))[0]

    def pairs() -> Iterator[tuple[str, float, str, float]]:
        X, y = common.read_stream(args.data, "elec")
        ours, theirs = np.median([[seconds(kind, X, y) for kind in KINDS] for _ in range(3)], 0)
        yield "elec", ours, "BoostedTrees", theirs
        flights = raw_streams.read(args.streams, "flights")
        refits = raw_peers.lightgbm(flights)[1]
        yield "flights", seconds(StreamBoost, flights.X, flights.y), "LightGBM's refits", refits

    common.print_table(
        ["CPU seconds", "StreamBoost", "Beside", "Its time", "Ratio"],
        ([what, f"{a:.2f}", peer, f"{b:.2f}", f"{a / b:.2f}"] for what, a, peer, b in pairs()),
    )


def endurance(_: argparse.Namespace) -> None:
    """Ten million events with a unique id, a shop that is open for a while, and a number."""
    random = np.random.default_rng(0)

    def blocks(million: int) -> Iterator[tuple[Any, Any]]:
        for start in range((million - 1) * 10**6, million * 10**6, BLOCK):
            ids = np.arange(start, start + BLOCK)
            shops, amounts = ids // 50 + random.integers(100, size=BLOCK), random.normal(size=BLOCK)
            y = 4 * (shops % 3 == 0) + amounts + random.logistic(size=BLOCK) > 2
            cells = zip(ids.tolist(), shops.tolist(), amounts.tolist(), strict=True)
            yield [{"id": f"tx{i}", "shop": f"s{shop}", "sum": a} for i, shop, a in cells], y

    boosted_trees.print_ageing(StreamBoost(seed=1), blocks, shown=(1, 10))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--streams", type=Path, required=True, help="the folder of raw streams")
    common.run_parts(parser, (accuracy, rare, cost, endurance), lambda options: options)


if __name__ == "__main__":
    main()
