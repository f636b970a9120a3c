"""The files that a command writes, checked before it starts its work."""

from collections.abc import Sequence
from pathlib import Path

import click

from streamboost.core.errors import InputError

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def check_outputs(inputs: Sequence[str], *outputs: Path | None, called: str = "an input") -> None:
    """Each output that is given needs a folder, and must overwrite no input or other output.

    `called` is what the refusal calls an input.
    """
    taken = {Path(name).resolve() for name in inputs}
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: that is {called} or the other output")
        taken.add(path.resolve())
