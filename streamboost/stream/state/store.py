"""Snapshot files in a folder or at any fsspec URL.

fsspec has no portable compare-and-swap. So a file is named by how far its partition had got, and
the highest valid one wins: whatever a stale worker writes, it cannot roll state back.
"""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from streamboost.core.errors import FormatError, InputError, NewerFormatError, StreamboostError
from streamboost.core.files import write_whole
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.snapshot import Snapshot

log = logging.getLogger(__name__)

_KEEP = 3
_FILE = re.compile(r"(\d{20})\.snapshot(\.\w+\.tmp)?")
_FOLDER = re.compile(r"partition-(\d+)")


class StoreError(StreamboostError):
    """The store cannot be read or written. That never means that it is empty."""


class Store:
    """One pipeline's snapshots, at `<state>/<name>/partition-<n>/<progress>.snapshot`."""

    def __init__(self, pipeline: Pipeline) -> None:
        url = f"{pipeline.state.rstrip('/')}/{pipeline.name}"
        self._secrets = re.findall(r"://([^/]*@)", url) + re.findall(r"\?.+", pipeline.state)
        self.location = self._redacted(url)
        try:
            self._fs, self._root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except Exception as error:  # each file system has errors of its own
            hint = "; install streamboost's extra `s3`" if "s3fs" in str(error) else ""
            raise InputError(self._redacted(f"state: cannot open {url}: {error}{hint}")) from None

    def check_writable(self) -> None:
        name = f"probe-{uuid.uuid4().hex}"
        self.write(name, b"")
        with self._errors("write"):
            self._fs.rm_file(f"{self._root}/{name}")

    def partitions(self) -> list[int]:
        folders = map(_FOLDER.fullmatch, self._list(""))
        return sorted(int(match[1]) for match in folders if match)

    def latest(self, partition: int) -> Snapshot | None:
        """The newest valid snapshot, or None if there are no files. All bad is a `FormatError`."""
        names = [name for name, _, partial in self._files(partition) if not partial]
        for name in names:
            with self._errors("read"):
                try:
                    data = self._fs.cat_file(f"{self._root}/{name}")
                except FileNotFoundError:
                    if any(name == other for other, *_ in self._files(partition)):
                        raise
                    return self.latest(partition)  # a worker has pruned it since the listing
            try:
                return Snapshot.from_bytes(data)
            except NewerFormatError as error:
                raise NewerFormatError(f"{self.location}/{name}: {error}") from None
            except FormatError as error:
                log.warning("Skipping the corrupt snapshot %s/%s: %s", self.location, name, error)
        if names:
            raise FormatError(f"every snapshot in {self.location}/partition-{partition} is corrupt")
        return None

    def save(self, snapshot: Snapshot) -> None:
        """Write a snapshot, and prune those well below it."""
        data = snapshot.to_bytes()
        self.write(f"partition-{snapshot.partition}/{snapshot.progress:020d}.snapshot", data)
        older = [file for file in self._files(snapshot.partition) if file[1] < snapshot.progress]
        kept = [name for name, _, partial in older if not partial][: _KEEP - 1]
        for name, *_ in older:
            if name not in kept:
                with self._errors("prune"), suppress(FileNotFoundError):
                    self._fs.rm_file(f"{self._root}/{name}")

    def write(self, name: str, data: bytes) -> None:
        path = f"{self._root}/{name}"
        with self._errors("write"):
            # An object store has no folders, and `makedirs` there would create a missing bucket.
            if not self._fs.async_impl:
                self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            if isinstance(self._fs, LocalFileSystem):
                _write_durably(path, data)
            else:
                self._fs.pipe_file(path, data)

    def _files(self, partition: int) -> list[tuple[str, int, bool]]:
        """Name, progress and whether it is an unfinished write, newest first."""
        folder = f"partition-{partition}"
        matches = map(_FILE.fullmatch, sorted(self._list(folder), reverse=True))
        return [(f"{folder}/{m[0]}", int(m[1]), bool(m[2])) for m in matches if m]

    def _list(self, folder: str) -> list[str]:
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
            raise StoreError(f"cannot {verb} snapshots at {self.location}: {cause}") from None

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "")
        return text


def _write_durably(path: str, data: bytes) -> None:
    write_whole(Path(path), data, Path(f"{path}.{uuid.uuid4().hex}.tmp"))
    if os.name == "posix":  # the new name must be on disk before older files go
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
