"""Writes a file whole or not at all."""

import os
from pathlib import Path


def write_whole(target: Path, data: bytes, partial: Path) -> None:
    """The data reaches the disk as `partial`, in the same folder, and is then renamed."""
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
