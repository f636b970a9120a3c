"""The options, remarks and progress bar of the commands that read a data file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.tables import say

if TYPE_CHECKING:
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


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `open_data` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_data(path: str, *, no_header: bool = False, **options: Any) -> "DataFile":
    """Opens a file, and tells the user which label it took and what looks wrong."""
    from streamboost.readers import DataFile

    data = DataFile(
        path, header=not no_header, warn=lambda text: say(f"Warning: {text}"), **options
    )
    say(f"Label: the column {data.label!r}")
    return data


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
