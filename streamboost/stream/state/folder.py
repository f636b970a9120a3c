"""A pipeline's files, in a folder or at any fsspec URL, with errors that hold no secret."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamboost.core.errors import InputError, StreamboostError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.backends import FullError, open_backend

log = logging.getLogger(__name__)


class StoreError(StreamboostError):
    """The store cannot be read or written. That never means that it is empty."""


class StoreFullError(StoreError):
    """The store has no room for a file."""


class _MissingError(StoreError, FileNotFoundError):
    pass


class Folder:
    """`<state>/<name>`, or the folder `inner` in it."""

    def __init__(self, pipeline: Pipeline, inner: str = "") -> None:
        url = f"{pipeline.state.rstrip('/')}/{pipeline.name}/{inner}".rstrip("/")
        self._secrets = re.findall(r"://([^/]*@)", url) + re.findall(r"\?.+", pipeline.state)
        self.location = self._redacted(url)
        try:
            self._backend = open_backend(url)
        except Exception as error:  # each file system has errors of its own
            extra = "s3" if "s3fs" in str(error) else "sftp" if "paramiko" in str(error) else None
            hint = f"; install streamboost's extra `{extra}`" if extra else ""
            raise InputError(self._redacted(f"state: cannot open {url}: {error}{hint}")) from None
        self._fs, self._root = self._backend.fs, self._backend.root

    def write_if_room(self, name: str, data: bytes) -> None:
        """Whole or not at all. Without room it raises `StoreFullError`."""
        with self._errors("write"):
            self._backend.write(f"{self._root}/{name}", data)

    def free_bytes(self) -> float:
        with self._errors("read"):
            return self._backend.free_bytes()

    def make_private(self) -> None:
        """For a folder that was made by hand, or by a release that left it open to all users."""
        try:
            with self._errors("protect"):
                self._backend.make_private()
        except StoreError as error:
            log.warning("Other users may be able to read the state: %s", error)

    def read(self, name: str) -> bytes:
        """A file that is not there is a `StoreError` and a `FileNotFoundError`."""
        with self._errors("read"):
            try:
                data: bytes = self._fs.cat_file(f"{self._root}/{name}")
            except FileNotFoundError:
                raise _MissingError(f"there is no {self.location}/{name}") from None
        return data

    def remove(self, name: str) -> None:
        with self._errors("prune"), suppress(FileNotFoundError):
            self._fs.rm_file(f"{self._root}/{name}")

    def remove_folder(self, name: str) -> None:
        with self._errors("prune"), suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{name}", recursive=True)

    def sizes(self, folder: str) -> dict[str, int]:
        """Of each file in a folder, by name."""
        with self._errors("read"), suppress(FileNotFoundError):
            entries = self._fs.ls(f"{self._root}/{folder}", detail=True)
            return {entry["name"].rpartition("/")[2]: entry["size"] or 0 for entry in entries}
        return {}

    def names(self, folder: str) -> list[str]:
        with self._errors("read"), suppress(FileNotFoundError):
            paths = self._fs.ls(f"{self._root}/{folder}".rstrip("/"), detail=False)
            return [path.rstrip("/").rpartition("/")[2] for path in paths]
        return []

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except StreamboostError:
            raise
        except Exception as error:  # each file system has errors of its own
            cause = self._redacted(str(error) or type(error).__name__)
            kind = StoreFullError if isinstance(error, FullError) else StoreError
            raise kind(f"cannot {verb} snapshots at {self.location}: {cause}") from None

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "")
        return text
