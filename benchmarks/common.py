"""What the benchmarks share: the data folder, CPU timing and Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The streams of the accuracy comparisons. The first two are in time order.
STREAMS = ("elec", "weather", "ctg", "pendigits", "segmentation")


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line whose first argument is the data folder."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder with the benchmark CSV files")
    return result


def run_parts(
    command: argparse.ArgumentParser,
    parts: Sequence[Callable[[Any], None]],
    argument: Callable[[argparse.Namespace], Any] = lambda options: options.data,
) -> None:
    """Run the functions that `--parts` names, or all, each on one argument made of the options."""
    by_name = {part.__name__: part for part in parts}
    command.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    options = command.parse_args()
    given = argument(options)
    for name in options.parts:
        by_name[name](given)


def read_csv(folder: Path, name: str) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """The features and labels of `folder/name.csv`, in file order."""
    frame = pd.read_csv(folder / f"{name}.csv")
    labels = np.asarray(frame.pop("label"))
    return np.ascontiguousarray(frame.to_numpy(float)), labels


def read_stream(folder: Path, name: str) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """One of `STREAMS`: in time order if it has one, else its training file shuffled."""
    if name in STREAMS[:2]:
        return read_csv(folder, name)
    X, y = read_csv(folder, f"{name}-train")
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """The CPU time of `work` in all threads of this process, and its result."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
