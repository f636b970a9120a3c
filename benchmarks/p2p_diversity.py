"""What diverse models are good for: a node's vote, and spreading the best model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks import p2p_experiments as experiments
from benchmarks.p2p_paper import DATA, cycles_to_reach

CYCLES = 10_000
VOTE, VOTE_CYCLES = 10, (1000, 3000)
SMALL_NODES, SMALL_CYCLES, SEEDS = 100, 10_000, (1, 2, 3)


def vote(folder: Path) -> None:
    runs = [
        experiments.network(experiments.load(folder, n), VOTE_CYCLES[-1], vote=VOTE) for n in DATA
    ]
    rows = (
        [f"{title}, cycle {cycle:,}", *(f"{r[key][r['cycle'].index(cycle)]:.3f}" for r in runs)]
        for cycle in VOTE_CYCLES
        for title, key in (("One model", "mean_error"), (f"Vote of {VOTE}", "vote_error"))
    )
    common.print_table(["Test error", *DATA.values()], rows)


def speed_up(folder: Path) -> None:
    """How much sooner the best model has the error that the average one has at some cycle."""
    run = experiments.network(experiments.load(folder, "segmentation"), CYCLES, spread=True)
    best = {**run, "mean_error": run["best_error"]}
    cycles, errors = run["cycle"][-6:], run["mean_error"][-6:]
    sooner = map(cycles_to_reach, [best] * len(errors), errors)
    cells = (f"{c / s:.1f}×" if s else "none" for c, s in zip(cycles, sooner, strict=True))
    common.print_table(["Cycle", *(f"{c:,}" for c in cycles)], [["Speed-up", *cells]])


def small_network(folder: Path) -> None:
    """Figure 3 on so few nodes that a run far outlasts the time back to their common ancestor."""
    records = experiments.load(folder, "segmentation")
    kept = np.random.default_rng(0).permutation(len(records.y))[:SMALL_NODES]
    records = replace(records, X=records.X[kept], y=records.y[kept])
    rows = []
    for title, diverse in ("Algorithm 3", True), ("Algorithm 1", False):
        runs = [
            experiments.network(records, SMALL_CYCLES, diverse=diverse, spread=True, seed=seed)
            for seed in SEEDS
        ]
        for cycle in SMALL_CYCLES // 20, SMALL_CYCLES // 5, SMALL_CYCLES:
            at, keys = runs[0]["cycle"].index(cycle), ("mean_error", "best_error", "disagreement")
            means = (np.mean([run[key][at] for run in runs]) for key in keys)
            rows.append([title, f"{cycle:,}", *(f"{mean:.3f}" for mean in means)])
    common.print_table(
        [f"{SMALL_NODES} nodes", "cycle", "mean error", "best error", "disagreement"], rows
    )


if __name__ == "__main__":
    common.run_parts(common.parser(__doc__), (vote, speed_up, small_network))
