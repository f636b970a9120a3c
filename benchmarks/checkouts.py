"""This checkout beside another, such as a release: a first call, and `StreamBoost`'s single events.

Each figure is the median of runs that take turns. The first call is timed by the wall clock with an
empty compile cache, so run it on an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks import common

HERE = Path(__file__).parent.parent

# The programs use only the public interface, which both checkouts have. Each prints its figures.
FIRST_CALL = """
import json, os, sys, time
from streamboost import boosters
model = getattr(boosters, sys.argv[1])(seed=1)
wall, cpu = time.perf_counter(), sum(os.times()[:4])
model.learn_one({"shop": "a", "note": "two words", "amount": 1.5}, "fine")
wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
print(json.dumps({f"{sys.argv[1]}, wall s": wall, f"{sys.argv[1]}, CPU s of all processes": cpu}))
"""
SINGLE_EVENTS = """
import itertools, json, sys, time
from pathlib import Path
from streamboost import boosters
def read(name):
    return map(json.loads, Path(sys.argv[1], name).open())
frauds = {label["id"] for label in read("chargebacks.jsonl")}
events = list(itertools.islice(read("payments.jsonl"), 13_000))
labels = [x.pop("id") in frauds for x in events]
model = boosters.StreamBoost(seed=1)
model.learn_many(events[:10_000], labels[:10_000])
model.explain_one(events[0])
def timed(work):
    start = time.process_time()
    for x, y in zip(events[10_000:], labels[10_000:]):
        work(x, y)
    return (time.process_time() - start) / len(events[10_000:]) * 1e6
explaining = timed(lambda x, y: model.explain_one(x))
learning = timed(lambda x, y: (model.predict_proba_one(x), model.learn_one(x, y)))
print(json.dumps({"explain_one, CPU µs": explaining, "predict and learn, CPU µs": learning}))
"""


def run(checkout: Path, command: list[str], settings: Mapping[str, str]) -> dict[str, float]:
    environment = {**os.environ, **settings, "PYTHONPATH": str(checkout.resolve())}
    output = subprocess.check_output([sys.executable, "-P", "-c", *command], env=environment)
    return json.loads(output)


def rows(options: argparse.Namespace, command: list[str], cold: bool) -> Iterator[list[str]]:
    sides: dict[Path, list[dict[str, float]]] = {options.other: [], HERE: []}
    for _ in range(options.repeats):
        for checkout, runs in sides.items():
            with tempfile.TemporaryDirectory() as empty:
                runs.append(run(checkout, command, {"NUMBA_CACHE_DIR": empty} if cold else {}))
    for name in sides[HERE][0]:
        other, ours = (statistics.median(r[name] for r in runs) for runs in sides.values())
        yield [name, f"{other:.1f}", f"{ours:.1f}", f"{other / ours:.2f}"]


def first_call(options: argparse.Namespace) -> None:
    found = (row for model in options.models for row in rows(options, [FIRST_CALL, model], True))
    common.print_table(["First call", "Other", "This", "Times as fast"], found)


def single_events(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if not options.payments:
            subprocess.run(
                [sys.executable, HERE / "pipelines/make_payments.py", folder], check=True
            )
        found = rows(options, [SINGLE_EVENTS, options.payments or folder], False)
        common.print_table(["An event", "Other", "This", "Times as fast"], found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--models", nargs="+", default=["StreamBoost", "BoostedTrees"])
    parser.add_argument(
        "--payments", help="a folder with payments.jsonl and chargebacks.jsonl; else made up"
    )
    common.run_parts(parser, (first_call, single_events), lambda options: options)


if __name__ == "__main__":
    main()
