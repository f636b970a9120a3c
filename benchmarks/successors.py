"""`OnlineBBM` and `AdaBoostOL` beside the lone tree, and beside Vowpal Wabbit's own two.

Needs Vowpal Wabbit, from the `peers` extra.
"""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import common, speed
from benchmarks.booster_drift import accuracy

MEMBERS = 50
# Vowpal Wabbit's "logistic" is AdaBoost.OL with the whole vote, and "adaptive" adds its experts.
PEERS = {"OnlineBBM": ("BBM",), "AdaBoostOL": ("logistic", "adaptive")}


def trees(data: list[Any]) -> None:
    def row(spec: str) -> list[str]:
        figures = [accuracy(spec, X, y) for X, y in data]
        return [f"`{spec}`", *(f"{figure:.3f}" for figure in (*figures, np.mean(figures)))]

    specs = ["HoeffdingTree()", *(f"{b}(HoeffdingTree(), n_models={MEMBERS})" for b in PEERS)]
    common.print_table(["Accuracy", *common.STREAMS, "Mean"], map(row, specs))


def perceptrons(data: list[Any]) -> None:
    systems: dict[str, speed.System] = {}
    for booster, algorithms in PEERS.items():
        systems[f"`{booster}`"] = speed.in_one_call(f"{booster}(Perceptron(), n_models={MEMBERS})")
        for algorithm in algorithms:
            options = f"--boosting {MEMBERS} --alg {algorithm}"
            systems[f"VW `--alg {algorithm}`"] = partial(speed.vowpal_wabbit, options=options)

    def row(title: str) -> list[str]:
        runs = (np.median([systems[title](X, y) for _ in range(3)], axis=0) for X, y in data)
        return [title, *(f"{share:.3f} ({us:.1f})" for us, share in runs)]

    common.print_table(["Accuracy (CPU µs an event)", *common.STREAMS], map(row, systems))


def main() -> None:
    folder = common.parser(__doc__).parse_args().data
    data = [common.read_stream(folder, name) for name in common.STREAMS]
    trees(data)
    perceptrons(data)


if __name__ == "__main__":
    main()
