"""The experiments of the P2P paper. Each gives named curves of test error, as JSON-able lists."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.p2p_baselines import adaboost_mh, original_filterboost
from streamboost import readers
from streamboost.boosters import FilterBoost
from streamboost.boosters.catalog import parse_model
from streamboost.gossip.simulation.failures import Failures, all_failures
from streamboost.gossip.simulation.lineage import LineageTrainer
from streamboost.gossip.simulation.records import Records
from streamboost.gossip.simulation.simulator import Simulation, checkpoints

Curve = dict[str, list[Any]]  # "cycle", "mean_error" and perhaps more, as in the simulator


def load(folder: Path, name: str) -> Records:
    files = (folder / f"{name}-{part}.csv" for part in ("train", "test"))
    train, test = (readers.read(file, order_matters=False) for file in files)
    return Records.encode(train, test, FilterBoost())


def sequential(records: Records, spec: str, examples: int, runs: int) -> Curve:
    """Independent runs on examples drawn with replacement, with the seeds 1, 2, ...

    Their `best_error` is that of the run with the best running score.
    """
    trainer, stops = LineageTrainer(parse_model(spec), records), checkpoints(examples)
    errors, scores = np.zeros((2, runs, len(stops)))
    for run in range(runs):
        model, generator = trainer.blank_models([run + 1]), np.random.default_rng(run + 1)
        for i, steps in enumerate(np.diff(stops, prepend=0)):
            chain = np.arange(-1, steps, dtype=np.int32)
            rows = generator.integers(len(records.y), size=steps + 1, dtype=np.int32)
            model, running = trainer.train(
                chain, rows, model, np.zeros(1, np.int32), chain[-1:] + 1
            )
            errors[run, i] = np.mean(trainer.predict_test(model[0]) != records.test_y)
            scores[run, i] = running[-1]
    best = errors[scores.argmax(axis=0), np.arange(len(stops))]
    return {"cycle": stops, "mean_error": errors.mean(axis=0).tolist(), "best_error": best.tolist()}


def adaboost(records: Records, rounds: int) -> Curve:
    used, errors = zip(*itertools.islice(adaboost_mh(records), rounds), strict=True)
    shown = [t - 1 for t in (1, 2, 3, 5, 7, *checkpoints(rounds)) if t <= rounds]
    return {"cycle": [used[t] for t in shown], "mean_error": [errors[t] for t in shown]}


def batch_filterboost(records: Records, examples: int, runs: int) -> Curve:
    stops = [stop for stop in checkpoints(examples) if stop >= 100]

    def errors(seed: int) -> Iterator[float]:
        rounds = original_filterboost(records, 30, seed)
        last, following = next(rounds), next(rounds)
        for stop in stops:
            while following[0] <= stop:
                last, following = following, next(rounds)
            yield last[1]

    mean = np.mean([list(errors(run + 1)) for run in range(runs)], axis=0)
    return {"cycle": stops, "mean_error": mean.tolist()}


def network(records: Records, cycles: int, failing: bool = False, **options: Any) -> Curve:
    failures = all_failures() if failing else Failures()
    reports = list(
        Simulation(FilterBoost(seed=1), records, cycles, failures=failures, **options).run()
    )
    return dict(zip(reports[0]._fields, map(list, zip(*reports, strict=True)), strict=True))
