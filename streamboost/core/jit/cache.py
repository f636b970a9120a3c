"""The disk cache of compiled code, with a file for each unit. No state of it is an error.

Numba's own raises on a file that a crash has left empty or a disk that is full, and passes over a
folder that it cannot write, even if that holds all it needs.
"""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

from streamboost.core.files import write_whole

unsaved: list[str] = []  # why compiled code could not be kept, each time that happened

_DIGEST_BYTES = hashlib.sha256().digest_size
# Code holds no user's data, and an image is often built by one user and run by another.
_READABLE_BY_ALL = 0o644


def read(name: str) -> bytes | None:
    """What was written under this name, or None if that is missing or damaged."""
    for folder in _folders():
        with suppress(OSError):
            content = (folder / f"{name}.nbc").read_bytes()
            digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            # Damaged machine code might load, and then crash the process or compute nonsense.
            if hashlib.sha256(data).digest() == digest:
                return data
    return None


def write(name: str, data: bytes) -> None:
    *_, folder = _folders()
    content = hashlib.sha256(data).digest() + data
    partial = folder / f"{name}.{secrets.token_hex(8)}.tmp"  # others may be writing the same unit
    try:
        write_whole(folder / f"{name}.nbc", content, partial, mode=_READABLE_BY_ALL)
    except OSError as error:
        unsaved.append(f"{folder}: {error.strerror}")


def _folders() -> Iterator[Path]:
    """NUMBA_CACHE_DIR, the package's folder and the user's, as far as one that can be written."""
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    folders = [Path(chosen, "streamboost")] if chosen else []
    folders += Path(__file__).with_name("__pycache__"), Path(user_cache_dir("numba"), "streamboost")
    for folder in folders:
        yield folder
        if _writable(folder):
            return


def _writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)
