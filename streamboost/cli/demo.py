"""`streamboost demo`: the main job, with nothing to set up."""

import itertools
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import data_options, open_data
from streamboost.cli.support.precompile import precompiling
from streamboost.cli.support.tables import json_option, print_scores, say

if TYPE_CHECKING:
    from streamboost.cli.support.live import LiveScores
    from streamboost.readers import DataFile
    from streamboost.scoring import Totals

_CHALLENGERS = {
    "OSBoost": "OSBoost(GaussianNB())",
    "OzaBoost": "OzaBoost(Perceptron())",
    "OGBoost": "OGBoost(Perceptron())",
}
_ADDRESSES = ("127.0.0.1:9464", "127.0.0.1:0")
_SECONDS, _SLOWEST_RATE, _FILE_RATE = 10, 250, 5000
_POLL_SECONDS = 0.1
_CACHED_SECONDS = 3  # models that are in the cache are ready within this time of each other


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

    from streamboost.boosters.catalog import DEFAULT_MODELS
    from streamboost.cli.support.live import LiveScores

    # The libraries log what the embedded broker lacks. A real failure is raised.
    logging.getLogger().addHandler(logging.NullHandler())
    defaults = {spec.partition("(")[0]: spec for spec in DEFAULT_MODELS}
    # The defaults share much of their code, and the challengers are quick to compile.
    with precompiling([defaults, _CHALLENGERS]) as pending, LiveScores() as screen:
        addresses = (metrics,) if metrics else _ADDRESSES
        demo = _Demo(defaults | _CHALLENGERS, pending, data, rate, addresses, screen)
        totals = demo.run(itertools.islice(data.labelled(), events))
    if events and (taken := totals.events + totals.rejected) < events:
        say(f"The data ended after {taken:,} events.")
    print_scores(totals.scores(), as_json)


@dataclass
class _Demo:
    """Previews the models that are ready while others compile, and then runs all from the start."""

    models: Mapping[str, str]
    pending: set[str]  # of the models; other threads take names out of it
    data: "DataFile"
    rate: float
    addresses: Sequence[str]
    screen: "LiveScores"
    _url: str | None = None

    def run(self, records: Iterable[Any]) -> "Totals":
        self._show_status()
        # Imported while the other processes start.
        import streamboost.cli.support.embedded  # noqa: F401

        shown: Mapping[str, str] = {}
        while len(ready := self._more_than(shown)) < len(self.models):
            records, preview = itertools.tee(records)
            self._stream(shown := ready, itertools.islice(preview, round(self.rate * _SECONDS)))
        return self._stream(self.models, records)

    def _more_than(self, shown: Mapping[str, str]) -> dict[str, str]:
        """Waits until more models are ready than these, and returns all that are."""
        while self.pending and len(self.models) - len(self.pending) == len(shown):
            self._wait()
        deadline = time.monotonic() + _CACHED_SECONDS
        while self.pending and not shown and time.monotonic() < deadline:
            self._wait()
        return {name: spec for name, spec in self.models.items() if name not in self.pending}

    def _wait(self) -> None:
        self._show_status()
        time.sleep(_POLL_SECONDS)

    def _show_status(self) -> None:
        names = ", ".join(name for name in self.models if name in self.pending)
        self.screen.status(
            f"Compiling {names}; slow only the first time" if names else "Running all models"
        )

    def _stream(self, models: Mapping[str, str], records: Iterable[Any]) -> "Totals":
        from streamboost.cli.support.embedded import demo_worker, run_demo

        is_preview = len(models) < len(self.models)

        def show(totals: "Totals") -> bool:
            self.screen.scores(totals)
            self._show_status()
            return bool(self.pending) or not is_preview

        self._show_status()
        with demo_worker(models, self.addresses) as worker:
            assert worker.endpoint is not None
            if self._url != worker.endpoint.url:
                self._url = worker.endpoint.url
                self.addresses = (self._url.removeprefix("http://"), *self.addresses)
                self.screen.note(f"Metrics: {self._url}/metrics")
            what = f"A preview with {', '.join(models)}" if is_preview else "All models"
            self.screen.note(f"{what}, from the first event. Broker: {worker.cluster.broker}")
            self.data.records = iter(records)
            return run_demo(worker, self.data, self.rate, show)


def _bundled(events: int | None) -> tuple[str, int]:
    """The path of a data set that comes with River, and the number of its rows to use."""
    from river import datasets

    dataset: Any = datasets.ImageSegments()
    title = "UCI Image Segmentation, seven classes"
    if events and events > dataset.n_samples:
        dataset, title = datasets.Shuttle(), "UCI Statlog (Shuttle), two classes"
    say(f"Data: {title}, {dataset.n_samples:,} rows")
    return str(dataset.path), min(events or dataset.n_samples, dataset.n_samples)
