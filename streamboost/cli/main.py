"""The entry point: finds a subcommand, runs it and turns failures into short messages."""

import importlib
import warnings
from typing import Any

import click

from streamboost.cli.support.interrupts import no_lost_interrupt
from streamboost.core.errors import StreamboostError

# Each is the `command` of the module with its name. Those modules import Numba, River and Faust
# inside their functions only, which keeps `--help` quick.
_COMMANDS = (
    "bootstrap",
    "compile",
    "demo",
    "evaluate",
    "export",
    "gossip",
    "history",
    "inspect",
    "models",
    "pause",
    "produce",
    "redrive",
    "resume",
    "rollback",
    "run",
)
_INTERRUPTED = 130
_OUT_OF_MEMORY = (
    "ran out of memory. A model's size follows its parameters, so lower those that apply, such as "
    "n_models, window, max_features or max_classes. A worker has each model once for each of its "
    "partitions."
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"streamboost.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with no_lost_interrupt():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe goes away
        except (StreamboostError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except EOFError as error:  # or click would take it for Ctrl-D, and say only "Aborted!"
            raise click.ClickException(f"a file ends too soon: {error}") from None
        except MemoryError:
            raise click.ClickException(_OUT_OF_MEMORY) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamboost")
def main() -> None:
    """Online boosting for live event streams."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
