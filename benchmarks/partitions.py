"""What it costs in prequential accuracy that each partition's model sees only its own events.

Events go to partitions at random, as unique keys send them. The mean of three seeds, in percent.
"""

import numpy as np

from benchmarks import common
from streamboost.boosters.catalog import parse_model

_MODELS = ("BoostedTrees()", "OSBoost(Perceptron(), n_models=100)")
_STREAMS = ("elec", "weather", "pendigits")
_PARTITIONS = (1, 4, 16)
_SEEDS = (1, 2, 3)


def accuracy(spec: str, X: np.ndarray, y: np.ndarray, partitions: int, seed: int) -> float:
    owner = np.random.default_rng(seed).integers(partitions, size=len(y))
    shares = (owner == number for number in range(partitions))
    hits = sum(
        (parse_model(spec, seed).predict_then_learn(X[s], y[s]) == y[s]).sum() for s in shares
    )
    return 100 * hits / len(y)


def main() -> None:
    folder = common.parser(__doc__).parse_args().data
    rows = []
    for spec in _MODELS:
        for name in _STREAMS:
            X, y = common.read_stream(folder, name)
            means = [np.mean([accuracy(spec, X, y, n, s) for s in _SEEDS]) for n in _PARTITIONS]
            rows.append([f"`{spec}`", f"{name} ({len(y):,})", *(f"{mean:.1f}" for mean in means)])
    common.print_table(
        ["Model", "Stream (events)", "1 partition", *map(str, _PARTITIONS[1:])], rows
    )


if __name__ == "__main__":
    main()
