"""Prequential accuracy of Hoeffding trees, alone and boosted, beside MOA's in `peers.csv`."""

import numpy as np
import pandas as pd

from benchmarks import common
from streamboost.boosters.catalog import parse_model

SEEDS = 3
PEERS = {
    "HoeffdingTree()": "HoeffdingTree",
    "OzaBoost(HoeffdingTree(), n_models=10)": "OzaBoost",
    "OzaBoost(HoeffdingTree(), n_models=100)": "OzaBoost100",
    "OSBoost(HoeffdingTree(), n_models=100)": "OnlineSmoothBoost",
}


def main() -> None:
    folder = common.parser(__doc__).parse_args().data
    moa = pd.read_csv(folder / "peers.csv", index_col=["system", "dataset"])["accuracy"]

    def cell(spec: str, stream: str) -> str:
        X, y = common.read_stream(folder, stream)
        hits = [parse_model(spec, seed).predict_then_learn(X, y) == y for seed in range(SEEDS)]
        return f"{np.mean(hits):.3f} ({moa[PEERS[spec], stream]:.3f})"

    rows = ([f"`{spec}`", *(cell(spec, stream) for stream in common.STREAMS)] for spec in PEERS)
    common.print_table(["Ours (MOA's)", *common.STREAMS], rows)


if __name__ == "__main__":
    main()
