"""Writes a file whole or not at all, and by default readable by its owner alone."""

import os
from contextlib import suppress
from pathlib import Path

_PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700  # a model holds much of what it has learned from


def write_whole(
    target: Path,
    data: bytes,
    partial: Path,
    owner: tuple[int, int] | None = None,
    mode: int = _PRIVATE_FILE,
) -> None:
    """The data reaches the disk as `partial`, in the same folder, and is then renamed.

    `owner` is a user and a group for the file, if not the process's own.
    """
    try:
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            if owner:
                with suppress(PermissionError):  # as on a share that gives all files one owner
                    os.fchown(file.fileno(), *owner)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
