"""Tables 1 to 6 of Marsh's "Boosting in the Online Setting", beside the published figures.

Each cell is the mean prequential accuracy over shuffles of the file, with features scaled to
[-1, 1] as in the LIBSVM copies that the paper used. Needs the `plot` extra.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.survey_published import BOOSTERS, BY_LEARNER, BY_SIZE, SIZES
from streamboost.boosters.catalog import parse_model

NOTABLE_GAP = 0.03


class Experiment:
    def __init__(self, folder: Path, shuffles: int) -> None:
        self.shuffles = shuffles
        self.data = {name: common.read_csv(folder, name) for name in BY_LEARNER}
        for X, _ in self.data.values():
            X[:] = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1
        self.accuracy = functools.cache(self._accuracy)

    def _accuracy(self, name: str, spec: str) -> float:
        X, y = self.data[name]
        hits = []
        for seed in range(self.shuffles):
            order = np.random.default_rng(seed).permutation(len(y))
            hits.append(parse_model(spec, seed).predict_then_learn(X[order], y[order]) == y[order])
        return float(np.mean(hits))

    def boosted(self, name: str, learner: str, size: int) -> list[float]:
        return [self.accuracy(name, f"{b}({learner}(), n_models={size})") for b in BOOSTERS]


def cells(ours: list[float], published: tuple[float | None, ...]) -> Iterator[str]:
    for value, theirs in zip(ours, published, strict=True):
        mark = "**" if theirs is not None and value < theirs - NOTABLE_GAP else ""
        yield f"{mark}{value:.3f}{mark} ({'–' if theirs is None else f'{theirs:.3f}'})"


def print_tables(experiment: Experiment) -> None:
    for number, (learner, table) in enumerate(BY_SIZE.items(), 1):
        print(f"Table {number}: {learner} on breast-cancer\n")
        rows = (
            [size, *cells(experiment.boosted("breast-cancer", learner, size), published)]
            for size, published in zip(SIZES, table, strict=True)
        )
        common.print_table(["Members", *BOOSTERS], rows)
    ours, theirs = [], []
    for number, (name, learners) in enumerate(BY_LEARNER.items(), 4):
        print(f"Table {number}: {name}, 100 members\n")
        lines = []
        for learner, row in learners.items():
            alone = experiment.accuracy(name, f"{learner}()")
            ours.append([alone, *experiment.boosted(name, learner, 100)])
            theirs.append(row)
            lines.append([learner, *cells(ours[-1], row)])
        common.print_table(["Learner", "Alone", *BOOSTERS], lines)
    print("Mean of Tables 4 to 6, over the cells that the paper has\n")
    published = np.array(theirs, float)
    means = np.nanmean(np.where(np.isnan(published), np.nan, ours), axis=0)
    common.print_table(["Alone", *BOOSTERS], [list(cells(means, np.nanmean(published, axis=0)))])


def plot(experiment: Experiment, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    axes: Any = figure.subplots(1, len(BY_SIZE), sharey=True)
    for ax, (learner, table) in zip(axes, BY_SIZE.items(), strict=True):
        ours = np.array([experiment.boosted("breast-cancer", learner, size) for size in SIZES])
        for i, booster in enumerate(BOOSTERS):
            ax.plot(SIZES, ours[:, i], color=f"C{i}", marker=".", label=booster)
            ax.plot(SIZES, np.array(table, float)[:, i], color=f"C{i}", linestyle=":")
        ax.set(title=learner, xscale="log", xlabel="members")
    axes[0].set_ylabel("accuracy on breast-cancer")
    axes[0].legend(title="solid: streamboost\ndotted: published", fontsize="small")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--shuffles", type=int, default=10)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/members.png"))
    args = parser.parse_args()
    experiment = Experiment(args.data, args.shuffles)
    print_tables(experiment)
    plot(experiment, args.plot)


if __name__ == "__main__":
    main()
