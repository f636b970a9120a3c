"""`streamboost demo`: the main job, with nothing to set up."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import data_options, open_data
from streamboost.cli.support.tables import json_option, print_scores, say, scores_table

if TYPE_CHECKING:
    from streamboost.scoring import Totals

_CHALLENGERS = {
    "OSBoost": "OSBoost(GaussianNB())",
    "OzaBoost": "OzaBoost(Perceptron())",
    "OGBoost": "OGBoost(Perceptron())",
}
_ADDRESSES = ("127.0.0.1:9464", "127.0.0.1:0")
_SECONDS, _SLOWEST_RATE, _FILE_RATE = 10, 250, 5000
_LINE_SECONDS = 2


@click.command()
@click.option("--events", metavar="N", type=click.IntRange(1), help="Stop after N events.")
@click.option("--data", "file", metavar="FILE", help="Your own file, read as `evaluate` reads it.")
@data_options
@click.option(
    "--rate",
    metavar="R",
    type=click.FloatRange(0.1),
    help="Events a second. [default: slow enough to watch]",
)
@click.option(
    "--metrics",
    metavar="HOST:PORT",
    help=f"Where to serve the metrics. [default: {_ADDRESSES[0]}, or a free port if it is taken]",
)
@json_option
def command(
    events: int | None,
    file: str | None,
    rate: float | None,
    metrics: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Stream real data through an embedded Kafka broker and a Faust worker.

    It needs no Docker, Java or network, shows the scores as they change, and ends by itself.
    """
    size = events
    if file is None:
        file, size = _bundled(events)
    data = open_data(file, **reading)
    if rate is None:
        rate = max(_SLOWEST_RATE, size / _SECONDS) if size else _FILE_RATE
    say("Starting a broker and a worker. The very first run compiles the models: allow a minute.")

    from streamboost.boosters.catalog import DEFAULT_MODELS
    from streamboost.cli.support.embedded import demo_worker, run_demo

    # The libraries log what the embedded broker lacks. A real failure is raised.
    logging.getLogger().addHandler(logging.NullHandler())
    models = {spec.partition("(")[0]: spec for spec in DEFAULT_MODELS} | _CHALLENGERS
    with demo_worker(models, (metrics,) if metrics else _ADDRESSES) as worker:
        assert worker.endpoint is not None
        say(f"Broker: {worker.cluster.broker}   Metrics: {worker.endpoint.url}/metrics")
        with _live_scores() as show:
            data.records = itertools.islice(data.labelled(), events)
            totals = run_demo(worker, data, rate, show)
    if events and (taken := totals.events + totals.rejected) < events:
        say(f"The data ended after {taken:,} events.")
    print_scores(totals.scores(), as_json)


def _bundled(events: int | None) -> tuple[str, int]:
    """The path of a data set that comes with River, and the number of its rows to use."""
    from river import datasets

    dataset: Any = datasets.ImageSegments()
    title = "UCI Image Segmentation, seven classes"
    if events and events > dataset.n_samples:
        dataset, title = datasets.Shuttle(), "UCI Statlog (Shuttle), two classes"
    say(f"Data: {title}, {dataset.n_samples:,} rows")
    return str(dataset.path), min(events or dataset.n_samples, dataset.n_samples)


@contextmanager
def _live_scores() -> Iterator[Callable[["Totals"], None]]:
    """A table that redraws itself on a terminal; elsewhere, a line now and then."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    if console.is_interactive:
        with Live("Joining the consumer group...", console=console, transient=True) as live:
            yield (
                lambda totals: live.update(scores_table(totals.scores())) if totals.events else None
            )
        return
    due = 0.0

    def line(totals: "Totals") -> None:
        nonlocal due
        if totals.events and time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            scores = totals.scores()["models"].items()
            accuracies = ", ".join(f"{name} {values['accuracy']:.1%}" for name, values in scores)
            say(f"{totals.events:,} events, accuracy: {accuracies}")

    yield line
