"""The options, remarks and progress bar of the commands that read a data file."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.tables import say

if TYPE_CHECKING:
    from streamboost.cli.support.replay import Replay
    from streamboost.pipeline.settings import Pipeline
    from streamboost.readers import DataFile


def _delimiter(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space")
    return value


# How a file is written. These hold for a file of labels too.
_SPELLING: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "The text's encoding, such as cp1250."},
    "delimiter": {"metavar": "CHAR", "callback": _delimiter, "help": "What is between cells."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "dates": {"type": click.Choice(["dmy", "mdy"]), "help": "The order of day and month."},
}
_OPTIONS = (
    click.option(
        "--label",
        metavar="COL",
        help="The label's column. [default: label, class, target or y, else the last one]",
    ),
    click.option(
        "--ignore",
        metavar="COL",
        multiple=True,
        help="Leave out a column, a nested object or a pattern with * and ? (repeatable).",
    ),
    click.option(
        "--categories",
        metavar="COL",
        multiple=True,
        help="Read a column of numbers as categories (repeatable).",
    ),
    click.option("--no-header", is_flag=True, help="The file has no header: columns are 1, 2, ..."),
    *(click.option(f"--{name}", **details) for name, details in _SPELLING.items()),
    click.option(
        "--shuffle", metavar="SEED", type=click.IntRange(0), help="Take the rows in random order."
    ),
)
_LABEL_OPTIONS = (
    click.option(
        "--labels", metavar="FILE", help="The labels, each with its event's id and its own time."
    ),
    click.option("--known-at", metavar="COL", help="The column that says when a label was known."),
)
_REPLAY_OPTIONS = (
    *_LABEL_OPTIONS,
    click.option(
        "--delay",
        metavar="N",
        type=click.IntRange(0),
        help="Give each label only after N more events.",
    ),
    click.option("--time", metavar="COL", help="The events' times. [default: the pipeline's]"),
)


def _adding(options: Sequence[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return functools.partial(functools.reduce, lambda command, add: add(command), options[::-1])


data_options = _adding(_OPTIONS)  # those of `open_data`
replay_options = _adding(_REPLAY_OPTIONS)  # those that `open_replay` takes beside them
label_options = _adding(_LABEL_OPTIONS)  # of those, the two that say when labels truly came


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
    models: Sequence[str] = (),
    task: str | None = None,
    **options: Any,
) -> "Replay":
    """Opens a file and its labels. With `late`, labels leave their rows even without a delay.

    What the pipeline and the written `models` say of fields goes to the reader. Without a
    pipeline or a `task`, the labels show whether they are amounts.
    """
    import msgspec

    from streamboost.cli.support.replay import Replay
    from streamboost.features.patterns import FieldPatterns
    from streamboost.pipeline.features.named import written_kinds
    from streamboost.pipeline.settings import EventSettings

    names = pipeline.events if pipeline else EventSettings()
    names = msgspec.structs.replace(names, time=time or names.time)
    topic: dict[str, Any] = {"fields": (names.id, names.label), "verbatim": pipeline is not None}
    topic["task"] = pipeline.task if pipeline else task
    kinds = written_kinds(pipeline.models.values() if pipeline else models)
    codes = FieldPatterns(names.categories, exact=kinds.categories | kinds.texts)
    options |= {"codes": codes, "times": kinds.times, "numbers": kinds.numbers}
    data = open_data(path, holds="events" if labels else "examples", **topic, **options)
    spelling: dict[str, Any] = {name: options.get(name) for name in _SPELLING}
    label_file = open_data(labels, holds="labels", **topic, **spelling) if labels else None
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
