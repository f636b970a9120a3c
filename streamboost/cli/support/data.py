"""The options, remarks and progress bar of the commands that read a data file."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.tables import say

if TYPE_CHECKING:
    from streamboost.cli.support.replay import Replay
    from streamboost.pipeline.settings import Pipeline
    from streamboost.readers import DataFile

_OPTIONS = (
    click.option(
        "--label",
        metavar="COL",
        help="The label's column. [default: label, class, target or y, else the last one]",
    ),
    click.option("--ignore", metavar="COL", multiple=True, help="Leave a column out (repeatable)."),
    click.option(
        "--text", metavar="COL", multiple=True, help="Read a column as categories (repeatable)."
    ),
    click.option("--no-header", is_flag=True, help="The file has no header: columns are 1, 2, ..."),
    click.option(
        "--shuffle", metavar="SEED", type=click.IntRange(0), help="Take the rows in random order."
    ),
)
_REPLAY_OPTIONS = (
    click.option(
        "--labels", metavar="FILE", help="The labels, each with its event's id and its own time."
    ),
    click.option("--known-at", metavar="COL", help="The column that says when a label was known."),
    click.option(
        "--delay",
        metavar="N",
        type=click.IntRange(0),
        help="Give each label only after N more events.",
    ),
    click.option("--time", metavar="COL", help="The events' times. [default: the pipeline's]"),
)


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `open_data` takes."""
    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_OPTIONS), command)


def replay_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `open_replay` takes beside those."""
    options = reversed(_REPLAY_OPTIONS)
    return functools.reduce(lambda wrapped, option: option(wrapped), options, command)


def open_data(path: str, *, no_header: bool = False, **options: Any) -> "DataFile":
    """Opens a file, and tells the user which label it took and what looks wrong."""
    from streamboost.readers import DataFile

    data = DataFile(
        path, header=not no_header, warn=lambda text: say(f"Warning: {text}"), **options
    )
    if data.label is not None:
        say(f"Label: the column {data.label!r}")
    return data


def open_replay(
    path: str,
    pipeline: "Pipeline | None",
    *,
    labels: str | None,
    known_at: str | None,
    delay: int | None,
    time: str | None,
    late: bool = False,
    **options: Any,
) -> "Replay":
    """Opens a file and its labels. With `late`, labels leave their rows even without a delay."""
    import msgspec

    from streamboost.cli.support.replay import Replay
    from streamboost.pipeline.settings import Events

    names = pipeline.events if pipeline else Events()
    names = msgspec.structs.replace(names, time=time or names.time)
    topic: dict[str, Any] = {"fields": (names.id, names.label), "verbatim": pipeline is not None}
    data = open_data(path, holds="events" if labels else "examples", **topic, **options)
    label_file = open_data(labels, holds="labels", **topic) if labels else None
    if not delay:
        delay = 0 if late and not (labels or known_at) else None
    return Replay(data, names, label_file, known_at, delay)


@contextmanager
def progress_bar(data: "DataFile") -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the number of events so far. Draws only on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[events]:,} events"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None if data.progress() is None else 1, events=0)
        yield lambda events: bar.update(task, completed=data.progress(), events=events)
