"""Three gossip sites on Apache Kafka, each with a third of PenDigits that lacks some classes.

One site is killed half way and comes back. Needs Java and Maven, as the tests do.
"""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import common
from streamboost.boosters import FilterBoost
from streamboost.core import container
from streamboost.gossip import messages
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.stored import stored_model
from tests.servers.kafka import Kafka
from tests.servers.worker import Worker, write_pipeline

SITES = 3
_ALONE_EXAMPLES = 200_000
_PATIENCE = 1500


@dataclass
class Run:
    alone: list[float]  # each site's accuracy without gossip
    together: list[float]
    models: int  # on the gossip topic
    leaks: int  # records found in those


def split(train: pd.DataFrame) -> list[pd.DataFrame]:
    """Site i has no record of every third class, from class i on."""
    lacking = pd.factorize(train["label"], sort=True)[0] % SITES
    site = (lacking + np.random.default_rng(0).integers(1, SITES, len(train))) % SITES
    return [train[site == i] for i in range(SITES)]


def accuracy(model: Any, test: pd.DataFrame) -> float:
    return float((model.predict_many(test.drop(columns="label")) == test["label"]).mean())


def learn_alone(part: pd.DataFrame) -> FilterBoost:
    model, drawn = FilterBoost(seed=1), part.sample(_ALONE_EXAMPLES, replace=True, random_state=1)
    model.learn_many(drawn.drop(columns="label"), drawn["label"])
    return model


def count_leaks(model: bytes, train: pd.DataFrame) -> int:
    """How many records lie in a saved model's arrays, along a row or down a column."""
    _, header, arrays = container.unpack(model, "model", sys.maxsize)
    names = [name for name, _ in header["features"]]
    records = train[names].to_numpy(np.float32)
    flat = [a.ravel(order) for a in arrays.values() for order in "CF"[: max(a.ndim, 1)]]
    with np.errstate(over="ignore"):
        values = np.concatenate(flat).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(values, len(names))
    suspects = windows[np.isin(windows[:, 0], records[:, 0]) & windows.any(axis=1)]
    return len({row.tobytes() for row in suspects} & {row.tobytes() for row in records})


def run_sites(
    kafka: Kafka, folder: Path, train: pd.DataFrame, test: pd.DataFrame, examples: int
) -> Run:
    """Gossip until every site predicts with a model that has learned `examples`."""
    parts, topic = split(train), kafka.topic()
    alone = [accuracy(learn_alone(part), test) for part in parts]
    gossip = {"topic": topic, "cycle_seconds": 0.05, "walkers": 2, "examples_per_visit": 16}
    files = []
    for part in parts:
        name = kafka.topic()
        kafka.send(name, part.to_dict("records"))
        settings = {"name": name, "topic": name, "broker": kafka.address, "gossip": gossip}
        files.append(write_pipeline(folder / f"{name}.toml", session_seconds=6, **settings))

    with ExitStack() as stack:
        sites = [stack.enter_context(Worker(file)) for file in files]
        _wait(sites, "gossip_peers", SITES - 1)
        _wait(sites, "gossip_best_examples", examples // 3)
        sites[0].kill()
        received = sites[1].scrape().sum("gossip_models_received_total")
        sites[1].wait_until(lambda: sites[1].scrape().sum("gossip_peers") == 1, "one peer less")
        _wait(sites[1:2], "gossip_models_received_total", received + 20)
        sites[0] = stack.enter_context(Worker(files[0]))
        _wait(sites[:1], "gossip_reservoir_events", len(parts[0]))
        _wait(sites[:1], "gossip_models_received_total", 20)
        so_far = sites[1].scrape().sum("gossip_best_examples")
        _wait(sites, "gossip_best_examples", max(examples, so_far + examples // 3))
        for site in sites:
            site.stop()

    final = [stored_model(Pipeline.from_file(file), None, None)[0] for file in files]
    models = [w.model for m in kafka.read(topic) for w in messages.decode(m.value())[1]]
    leaks = sum(count_leaks(model, train) for model in models)
    return Run(alone, [accuracy(model, test) for model in final], len(models), leaks)


def _wait(sites: Sequence[Worker], metric: str, at_least: float) -> None:
    for site in sites:
        site.wait_for(metric, at_least, _PATIENCE)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--examples", type=int, default=12_000, help="for each model to learn")
    options = parser.parse_args()
    train, test = (pd.read_csv(options.data / f"pendigits-{p}.csv") for p in ("train", "test"))
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name)) as kafka:
        run = run_sites(kafka, Path(name), train, test, options.examples)
    rows = [
        (i + 1, f"{len(part):,}", part["label"].nunique(), f"{alone:.3f}", f"{together:.3f}")
        for i, (part, alone, together) in enumerate(
            zip(split(train), run.alone, run.together, strict=True)
        )
    ]
    common.print_table(["Site", "Events", "Classes", "Accuracy alone", "With gossip"], rows)
    print(f"Records found in the {run.models:,} models on the gossip topic: {run.leaks}")


if __name__ == "__main__":
    main()
