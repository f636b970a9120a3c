"""The library in this checkout beside another, such as a release: each event, and a first call.

For the time of an event, the two sides take turns on a few hundred events each, so that a busy
machine slows both alike. A first call is timed by the wall clock with an empty compile cache, so it
needs an idle machine.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import common, speed
from benchmarks.checkouts_side import CALLS

HERE = Path(__file__).parent.parent
ONE_BY_ONE, IN_BATCHES, EXPLAINED = CALLS
# Events that a model has learned when the clock starts.
WARM_UP = 10_000
# For each call: the events of one turn, and the most turns.
TURNS = {ONE_BY_ONE: (250, 60), IN_BATCHES: (1000, 90), EXPLAINED: (50, 40)}
ON_ELEC = (
    *("StreamBoost()", "BoostedTrees()", "FilterBoost()"),
    *(speed.OZA_PERCEPTRON, speed.OZA_TREE, speed.SMOOTH_PERCEPTRON, speed.SMOOTH_TREE),
)


def start_side(checkout: Path, arguments: list[Any], **settings: str) -> Any:
    return subprocess.Popen(
        [sys.executable, "-P", HERE / "benchmarks/checkouts_side.py", *map(str, arguments)],
        env={**os.environ, **settings, "PYTHONPATH": str(checkout.resolve())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(side: Any, events: int) -> tuple[float, int]:
    """CPU seconds, and the events done, which are fewer at the end of the stream."""
    print(events, file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def compared(other: float, ours: float) -> list[str]:
    return [f"{other:.1f}", f"{ours:.1f}", f"{other / ours:.2f}"]


def time_events(other: Path, spec: str, call: str, stream: Path) -> list[str]:
    size, turns = TURNS[call]
    with contextlib.ExitStack() as stack:
        sides = []
        for checkout in other, HERE:
            sides.append(stack.enter_context(start_side(checkout, [spec, call, stream, WARM_UP])))
            take_turn(sides[-1], size)  # which may compile
        seconds, events = [0.0, 0.0], 0
        for _ in range(turns):
            taken, done = zip(*(take_turn(side, size) for side in sides), strict=True)
            seconds, events = [a + b for a, b in zip(seconds, taken, strict=True)], events + done[0]
            if done[0] < size:
                break
    return compared(*(1e6 * total / events for total in seconds))


def print_events(options: argparse.Namespace, stream: Path, cases: list[tuple[str, str]]) -> None:
    common.print_table(
        [f"Model, on {stream.stem}", "Call", "Other, CPU µs", "This, CPU µs", "Times as fast"],
        (
            [f"`{spec}`", call, *time_events(options.other, spec, call, stream)]
            for spec, call in cases
        ),
    )


def payments(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        stream = options.payments or Path(folder, "payments")
        if not options.payments:
            subprocess.check_call([sys.executable, HERE / "pipelines/make_payments.py", stream])
        print_events(options, stream, [("StreamBoost()", call) for call in CALLS])


def elec(options: argparse.Namespace) -> None:
    cases = [(spec, call) for spec in options.models for call in (ONE_BY_ONE, IN_BATCHES)]
    print_events(options, options.data / "elec.csv", cases)


def time_first_calls(options: argparse.Namespace, spec: str) -> Iterator[list[str]]:
    runs: list[list[Any]] = [[], []]
    for _ in range(options.repeats):
        for checkout, figures in zip((options.other, HERE), runs, strict=True):
            with tempfile.TemporaryDirectory() as empty:
                side = start_side(checkout, [spec], NUMBA_CACHE_DIR=empty)
                figures.append(json.loads(side.communicate()[0]))
    for i, clock in enumerate(("wall", "CPU, of all processes")):
        medians = (statistics.median(run[i] for run in figures) for figures in runs)
        yield [f"`{spec}`", clock, *compared(*medians)]


def first_call(options: argparse.Namespace) -> None:
    common.print_table(
        ["First call", "Clock", "Other, s", "This, s", "Times as fast"],
        (row for spec in ON_ELEC[:2] for row in time_first_calls(options, spec)),
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--repeats", type=int, default=3, help="of a first call")
    parser.add_argument("--models", nargs="+", default=ON_ELEC, help="to run on elec")
    parser.add_argument(
        "--payments",
        type=Path,
        help="a folder with payments.jsonl and chargebacks.jsonl; by default they are made up",
    )
    common.run_parts(parser, (payments, elec, first_call), lambda options: options)


if __name__ == "__main__":
    main()
