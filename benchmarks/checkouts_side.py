"""One side of `checkouts`: runs on whichever checkout is first on the path, by its public names.

Given a model alone, it times a first call. Given also a call, a stream and how many events to learn
beforehand, it reads a number from each line of its input and times that many further events.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from streamboost.boosters.catalog import parse_model


def one_by_one(model: Any, events: Any, labels: Any) -> None:
    for x, y in zip(events, labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)


def in_batches(model: Any, events: Any, labels: Any) -> None:
    model.predict_then_learn(events, labels)


def explained(model: Any, events: Any, labels: Any) -> None:
    for x in events:
        model.explain_one(x)


CALLS: dict[str, Callable[[Any, Any, Any], None]] = {
    "`predict_proba_one`, `learn_one`": one_by_one,
    "`predict_then_learn`": in_batches,
    "`explain_one`": explained,
}


def read_stream(path: Path) -> tuple[Any, list[Any]]:
    """A CSV file of numbers as an array, or a folder of payments as dictionaries; and labels."""
    if path.is_file():
        frame = pd.read_csv(path)
        labels = frame.pop("label").tolist()
        return frame.to_numpy(float), labels
    payments, chargebacks = (
        list(map(json.loads, (path / name).read_text().splitlines()))
        for name in ("payments.jsonl", "chargebacks.jsonl")
    )
    frauds = {label["id"] for label in chargebacks}
    return payments, [x.pop("id") in frauds for x in payments]


def first_call(spec: str) -> list[float]:
    """Wall seconds, and CPU seconds of this process and its children."""
    model = parse_model(spec, seed=1)
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    model.learn_one({"shop": "a", "note": "two words", "amount": 1.5}, "fine")
    return [time.perf_counter() - wall, sum(os.times()[:4]) - cpu]


def take_turns(spec: str, call: str, path: str, warm_up: str) -> None:
    model, work, start = parse_model(spec, seed=1), CALLS[call], int(warm_up)
    events, labels = read_stream(Path(path))
    model.learn_many(events[:start], labels[:start])
    for line in sys.stdin:
        part = slice(start, start + int(line))
        rows, y, start = events[part], labels[part], part.stop
        if work is not in_batches and not isinstance(rows, list):
            rows = [dict(enumerate(row)) for row in rows.tolist()]
        before = time.process_time()
        if y:
            work(model, rows, y)
        print(json.dumps([time.process_time() - before, len(y)]), flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        print(json.dumps(first_call(sys.argv[1])))
    else:
        take_turns(*sys.argv[1:])
