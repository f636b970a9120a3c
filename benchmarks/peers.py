"""MOA's classifiers, run prequentially on arrays through CapyMOA.

Needs Java and the `peers` extra. As a command it writes `peers.csv` into the data folder.
"""

import csv
import gc
import hashlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import common

CACHE = Path(__file__).parent.parent / ".cache" / "peers"
WARM_UP_EVENTS = 1000
# MOA's ensembles often give the true class no vote at all. A high floor is the kind one for them.
PROBABILITY_FLOOR = 1e-4
# The rows of `peers.csv`: a class of CapyMOA's, and where it departs from its defaults.
SYSTEMS = {
    **{name: (name, {}) for name in ("HoeffdingTree", "OnlineSmoothBoost")},
    "OzaBoost": ("OzaBoost", {"boosting_iterations": 10}),
    "OzaBoost100": ("OzaBoost", {"boosting_iterations": 100}),
    "AdaptiveRandomForest": ("AdaptiveRandomForestClassifier", {}),
    **{name: (name, {}) for name in ("StreamingRandomPatches", "StreamingGradientBoostedTrees")},
}


class Run(NamedTuple):
    """What a classifier predicted before it learned each event, and what that cost."""

    y: np.ndarray  # (events,) class indices
    proba: np.ndarray  # (events, classes), zeros where it had no answer
    cpu_us: float  # CPU time an event, all threads

    @property
    def hits(self) -> np.ndarray:
        """Whether each event was predicted rightly. No answer counts as wrong."""
        return (self.proba.argmax(axis=1) == self.y) & self.proba.any(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.hits.mean())

    @property
    def log_loss(self) -> float:
        given = self.proba[np.arange(len(self.y)), self.y]
        return float(-np.log(np.maximum(given, PROBABILITY_FLOOR)).mean())


def run_moa(name: str, X: np.ndarray, y: np.ndarray, delay: int = 0, **options: Any) -> Run:
    """Run the class `name` of `capymoa.classifier` with seed 1, built with `options`.

    Labels may be of any sortable type. The label of event i is learned after event i + `delay`
    is predicted. The clock covers only the calls into MOA, after a throw-away model has warmed
    up Java's compiler.
    """
    from capymoa import classifier
    from capymoa.core import LabeledInstance
    from capymoa.stream import Schema

    classes, y = np.unique(y, return_inverse=True)
    schema = Schema.from_custom(
        features=[*(f"x{j}" for j in range(X.shape[1])), "label"],
        target="label",
        categories={"label": [str(k) for k in range(len(classes))]},
    )
    events = [
        LabeledInstance.from_array(schema, row, int(label)).java_instance
        for row, label in zip(np.asarray(X, dtype=float), y, strict=True)
    ]

    def prequential(events: list[Any]) -> tuple[list[Any], float]:
        learner = getattr(classifier, name)(schema=schema, random_seed=1, **options).moa_learner
        predict, learn = learner.getVotesForInstance, learner.trainOnInstance
        votes = []
        start = time.process_time()
        for i, event in enumerate(events):
            votes.append(predict(event).clone())
            if i >= delay:
                learn(events[i - delay])
        return votes, time.process_time() - start

    # JPype runs Python's collector whenever Java's runs. Frozen, our objects cost MOA nothing.
    gc.freeze()
    prequential(events[: min(WARM_UP_EVENTS, len(events) // 4)])
    votes, seconds = prequential(events)
    gc.unfreeze()

    proba = np.zeros((len(y), len(classes)))
    for row, java_array in zip(proba, votes, strict=True):
        vote = np.array(java_array)
        if 0 < vote.sum() < np.inf:
            row[: len(vote)] = vote / vote.sum()
    return Run(y, proba, 1e6 * seconds / len(y))


def cached_moa(name: str, X: np.ndarray, y: np.ndarray, delay: int = 0, **options: Any) -> Run:
    """`run_moa`, kept under .cache/. Its CPU time is from an earlier run: compare none with it."""
    y = np.unique(y, return_inverse=True)[1]
    digest = hashlib.sha256(repr((X.shape, delay, sorted(options.items()))).encode())
    digest.update(np.asarray(X, dtype=float).tobytes() + y.tobytes())
    path = CACHE / f"{name}-{digest.hexdigest()[:16]}.npz"
    if not path.exists():
        run = run_moa(name, X, y, delay, **options)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, proba=run.proba, cpu_us=run.cpu_us)
    with np.load(path) as kept:
        return Run(y, kept["proba"], float(kept["cpu_us"]))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("streams", nargs="*", default=common.STREAMS)
    options = parser.parse_args()
    rows = [["dataset", "system", "accuracy"]]
    for stream in options.streams:
        X, y = common.read_stream(options.data, stream)
        for system, (name, chosen) in SYSTEMS.items():
            run = cached_moa(name, X, y, **chosen)
            hits = run.proba.argmax(axis=1) == run.y  # no vote counts as the first class
            rows.append([stream, system, f"{hits.mean():.4f}"])
            print(*rows[-1], flush=True)
    with (options.data / "peers.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
