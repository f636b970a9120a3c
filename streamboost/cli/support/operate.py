"""What `pause`, `resume` and `rollback` share: giving a command, and seeing it obeyed."""

import time
from typing import TYPE_CHECKING

import click

from streamboost.cli.support.tables import say

if TYPE_CHECKING:
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.commands import Command, Kind
    from streamboost.stream.state.history import Version

pipeline_argument = click.argument("pipeline_file", metavar="PIPELINE.toml")
wait_option = click.option(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(0),
    default=15,
    show_default=True,
    help="How long to wait for the workers to confirm.",
)


def give(
    pipeline: "Pipeline", kind: "Kind", wait: float, versions: "dict[str, Version] | None" = None
) -> "Command":
    from streamboost.stream.state.commands import Commands
    from streamboost.stream.state.store import Store
    from streamboost.stream.state.stored import model_snapshots

    waiting = set(model_snapshots(pipeline))
    command = Commands(Store(pipeline)).give(kind, versions)
    deadline = time.monotonic() + wait
    while waiting and time.monotonic() < deadline:
        time.sleep(0.25)
        stored = model_snapshots(pipeline).items()
        waiting = {o for o, s in stored if s.parts["models"].header.get("command", 0) < command.id}
    if waiting:
        say(
            f"Not confirmed yet for {', '.join(sorted(waiting))}. The command is stored, "
            "and a worker obeys it before it learns there."
        )
    else:
        say("Confirmed by the workers.")
    return command
