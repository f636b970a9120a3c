"""What differs between a local folder, an SFTP server and an object store."""

import errno
import math
import os
import re
import shutil
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streamboost.core.files import PRIVATE_FOLDER, write_whole

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
# SFTP 3 has no code for a full disk. OpenSSH says only "Failure"; others use the system's words.
_SFTP_FULL = re.compile(r"^Failure$|no space|quota|did not take all", re.IGNORECASE)


class FullError(OSError):
    """A file was refused for lack of space."""


class Backend:
    """Any fsspec file system. `root` is the pipeline's folder in it.

    An object store has no size, and its own policy says who may read it.
    """

    def __init__(self, fs: Any, root: str) -> None:
        self.fs, self.root = fs, root

    def write(self, path: str, data: bytes) -> None:
        # An object store has no folders, and `makedirs` there would create a missing bucket.
        if not self.fs.async_impl:
            self.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        self.fs.pipe_file(path, data)

    def free_bytes(self) -> float:
        """Infinite if the store does not tell."""
        return math.inf

    def make_private(self) -> None:
        """Close the folder and all in it to other users, if it is open to them."""


class _LocalBackend(Backend):
    def write(self, path: str, data: bytes) -> None:
        target, owner = Path(path), self._other_owner()
        try:
            _make_folder(target.parent, owner)
            write_whole(target, data, Path(f"{path}.{uuid.uuid4().hex}.tmp"), owner)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise FullError(*error.args) from None
            raise
        if os.name == "posix":  # the new name must be on disk before older files go
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _other_owner(self) -> tuple[int, int] | None:
        """Whose the folder is, if root writes in another's: workers must read `sudo`'s commands."""
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            with suppress(FileNotFoundError):
                folder = os.stat(self.root)
                if folder.st_uid:
                    return folder.st_uid, folder.st_gid
        return None

    def free_bytes(self) -> float:
        with suppress(FileNotFoundError):
            return shutil.disk_usage(self.root).free
        return math.inf

    def make_private(self) -> None:
        root = Path(self.root)
        if root.stat().st_mode & _OTHERS:
            root.chmod(PRIVATE_FOLDER)
            for path in root.rglob("*"):
                # The folder is closed by now, so one that is gone or another's leaks nothing.
                with suppress(FileNotFoundError, PermissionError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS)


def _make_folder(folder: Path, owner: tuple[int, int] | None) -> None:
    """`Path.mkdir` would give its mode to the last folder only."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        with suppress(FileExistsError):  # another worker was quicker
            missing.mkdir(PRIVATE_FOLDER)
            if owner:
                with suppress(PermissionError):
                    os.chown(missing, *owner, follow_symlinks=False)


class _SFTPBackend(Backend):
    def write(self, path: str, data: bytes) -> None:
        folder = path.rpartition("/")[0]
        self.fs.makedirs(folder, exist_ok=True, mode=PRIVATE_FOLDER)
        try:
            self.fs.pipe_file(path, data)
        except OSError as error:
            if not _SFTP_FULL.search(str(error)):
                raise
            for other in self.fs.ls(folder, detail=False):
                if other.startswith(f"{path}.") and other.endswith(".tmp"):  # it took what was left
                    self.fs.rm_file(other)
            raise FullError(f"the server may be full: {error}") from None

    def make_private(self) -> None:
        ftp = self.fs.ftp
        if (ftp.stat(self.root).st_mode or 0) & _OTHERS:
            ftp.chmod(self.root, PRIVATE_FOLDER)
            for path, entry in self.fs.find(self.root, withdirs=True, detail=True).items():
                with suppress(FileNotFoundError, PermissionError):
                    if entry["type"] != "link":
                        ftp.chmod(path, stat.S_IMODE(ftp.stat(path).st_mode) & ~_OTHERS)


def open_backend(url: str) -> Backend:
    if url.startswith(("sftp://", "ssh://")):
        from streamboost.stream.state.sftp import SFTP

        return _SFTPBackend(*SFTP.from_url(url))
    fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False)
    return (_LocalBackend if isinstance(fs, LocalFileSystem) else Backend)(fs, root)
