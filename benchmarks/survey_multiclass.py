"""The survey's study of the number and kind of members on multi-class data, and label noise.

Each figure is a mean prequential accuracy over shuffles of the training files.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.survey_published import BOOSTERS, BY_LEARNER, BY_SIZE
from streamboost.boosters.catalog import parse_model

SETS = common.STREAMS[2:]
EVERY_BOOSTER = (*BOOSTERS, "OnlineBBM", "AdaBoostOL")
SIZES = (10, 100, 300)
NOISE = (0.0, 0.1, 0.3)
NOISE_MEMBERS = 50


class Study:
    def __init__(self, folder: Path, shuffles: int, learners: Sequence[str]) -> None:
        self.learners = learners
        self._data = [common.read_csv(folder, f"{name}-train") for name in SETS]
        self._shuffles = shuffles
        self._done: dict[tuple[str, float], np.ndarray] = {}

    def accuracies(self, spec: str, noise: float = 0.0) -> np.ndarray:
        """One for each set. The share `noise` of the labels is taught as another class, at
        random, and predictions are judged by the true ones."""
        if (spec, noise) not in self._done:
            runs = [
                [_accuracy(spec, X, y, noise, seed) for X, y in self._data]
                for seed in range(self._shuffles)
            ]
            self._done[spec, noise] = np.mean(runs, axis=0)
        return self._done[spec, noise]

    def boosted(self, learner: str, size: int) -> np.ndarray:
        """(boosters, sets)"""
        specs = (f"{booster}({learner}(), n_models={size})" for booster in EVERY_BOOSTER)
        return np.array([self.accuracies(spec) for spec in specs])


def _accuracy(spec: str, X: np.ndarray, labels: np.ndarray, noise: float, seed: int) -> float:
    random = np.random.default_rng(seed)
    order = random.permutation(len(labels))
    classes, y = np.unique(labels[order], return_inverse=True)
    shift = random.integers(1, len(classes), len(y)) * (random.random(len(y)) < noise)
    predicted = parse_model(spec, seed).predict_then_learn(X[order], (y + shift) % len(classes))
    return float(np.mean(predicted == y))


def kinds(study: Study) -> None:
    rows, wins = [], np.zeros(len(EVERY_BOOSTER), int)
    for learner in study.learners:
        alone, boosted = study.accuracies(f"{learner}()"), study.boosted(learner, 100)
        won = (boosted > alone).sum(axis=1)
        cells = (f"{mean:.3f} ({n})" for mean, n in zip(boosted.mean(axis=1), won, strict=True))
        rows.append([learner, f"{alone.mean():.3f}", *cells])
        wins += won
    total = [f"Wins, of {len(rows) * len(SETS)}", "", *wins]
    common.print_table(["Learner", "Alone", *EVERY_BOOSTER], [*rows, total])


def sizes(study: Study) -> None:
    rows = (
        [learner, size, *(f"{mean:.3f}" for mean in study.boosted(learner, size).mean(axis=1))]
        for learner in BY_SIZE
        if learner in study.learners
        for size in SIZES
    )
    common.print_table(["Learner", "Members", *EVERY_BOOSTER], rows)


def noise(study: Study) -> None:
    members = f"HoeffdingTree(), n_models={NOISE_MEMBERS}"
    specs = {"HoeffdingTree alone": "HoeffdingTree()"}
    specs |= {booster: f"{booster}({members})" for booster in EVERY_BOOSTER}
    specs["OGBoost, savage"] = f"OGBoost({members}, loss='savage')"
    rows = (
        [title, *(f"{study.accuracies(spec, share).mean():.3f}" for share in NOISE)]
        for title, spec in specs.items()
    )
    common.print_table(["Wrong labels", *(f"{share:.0%}" for share in NOISE)], rows)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--shuffles", type=int, default=3)
    parser.add_argument("--learners", nargs="+", default=list(BY_LEARNER["heart"]))
    common.run_parts(parser, (noise, kinds, sizes), lambda o: Study(o.data, o.shuffles, o.learners))


if __name__ == "__main__":
    main()
