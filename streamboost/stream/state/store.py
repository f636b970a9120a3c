"""Snapshot files in a folder or at any fsspec URL.

fsspec has no portable compare-and-swap. So a file is named by how far its partition had got, and
the highest valid one wins: whatever a stale worker writes, it cannot roll state back.
"""

import logging
import re
import uuid
from functools import partial

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.pipeline.parts import Segment
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.folder import Folder, StoreError, StoreFullError
from streamboost.stream.state.history import History
from streamboost.stream.state.snapshot import Snapshot

__all__ = ["Store", "StoreError"]

log = logging.getLogger(__name__)

_KEEP = 3
_FILE = re.compile(r"(\d{20})\.snapshot(\.\w+\.tmp)?")
_FOLDER = re.compile(r"partition-(\d+)")


class Store(Folder):
    """One pipeline's snapshots, at `<state>/<name>/partition-<n>/<progress>.snapshot`."""

    def __init__(self, pipeline: Pipeline, inner: str = "") -> None:
        super().__init__(pipeline, inner)
        self._history = History(Folder(pipeline) if inner else self, pipeline.history)
        # By partition's folder and snapshot, the segments of the snapshots written from here.
        self._needed: dict[str, dict[str, set[str]]] = {}
        self._corrupt: set[str] = set()  # segments that must be written again if they are needed

    def write(self, name: str, data: bytes) -> None:
        """If there is no room, versions are deleted from the history until there is."""
        while True:
            try:
                return self.write_if_room(name, data)
            except StoreFullError:
                if not self._history.give_way(len(data)):
                    raise

    def check_writable(self) -> None:
        name = f"probe-{uuid.uuid4().hex}"
        self.write(name, b"")
        with self._errors("write"):
            self._fs.rm_file(f"{self._root}/{name}")

    def partitions(self) -> list[int]:
        folders = map(_FOLDER.fullmatch, self.names(""))
        return sorted(int(match[1]) for match in folders if match)

    def latest(self, partition: int, segments: bool = True) -> Snapshot | None:
        """The newest valid snapshot, or None if there are no files. All bad is a `FormatError`.

        Without its `segments` it can be looked at, but not resumed.
        """
        read = partial(self._read_segments, partition) if segments else lambda names: ()
        names = [name for name, _, unfinished in self._files(partition) if not unfinished]
        for name in names:
            try:
                with self._errors("read"):
                    try:
                        return Snapshot.from_bytes(self._fs.cat_file(f"{self._root}/{name}"), read)
                    except FileNotFoundError as error:
                        if any(name == other for other, *_ in self._files(partition)):
                            raise FormatError(f"a part of it is missing: {error}") from None
                        return self.latest(partition, segments)  # pruned since the listing
            except NewerFormatError as error:
                raise NewerFormatError(f"{self.location}/{name}: {error}") from None
            except FormatError as error:
                log.warning("Skipping the corrupt snapshot %s/%s: %s", self.location, name, error)
        if names:
            raise FormatError(f"every snapshot in {self.location}/partition-{partition} is corrupt")
        return None

    def save(self, snapshot: Snapshot) -> int:
        """Write a snapshot, and prune those well below it. Returns the number of bytes written."""
        folder, segments = f"partition-{snapshot.partition}", snapshot.segments
        # Listed anew each time, so that whatever a stale worker has pruned is written again.
        present = (
            set(self.names(f"{folder}/segments")) if segments or folder in self._needed else set()
        )
        files = {
            f"segments/{name}": segments[name]
            for name in segments.keys() - (present - self._corrupt)
        }
        files[own := f"{snapshot.progress:020d}.snapshot"] = snapshot.to_bytes()
        for name, data in files.items():
            self.write(f"{folder}/{name}", data)
        self._corrupt -= segments.keys()

        found = self._files(snapshot.partition)
        older = [file for file in found if file[1] < snapshot.progress]
        spared = [name for name, _, unfinished in older if not unfinished][: _KEEP - 1]
        pruned = [name for name, *_ in older if name not in spared]
        if segments or folder in self._needed:
            kept = [name for name, _, unfinished in found if not unfinished and name not in pruned]
            known = self._needed.get(folder, {}) | {f"{folder}/{own}": set(segments)}
            self._needed[folder] = needed = {name: known[name] for name in kept if name in known}
            if len(needed) == len(kept):  # else another worker's snapshot may need any of them
                pruned += [f"{folder}/segments/{s}" for s in present.difference(*needed.values())]
        for name in pruned:
            self.remove(name)
        return sum(map(len, files.values()))

    def _read_segments(self, partition: int, names: list[str]) -> list[Segment]:
        paths = [f"{self._root}/partition-{partition}/segments/{name}" for name in names]
        blobs = self._fs.cat_ranges(paths, None, None, on_error="raise") if paths else []
        for blob in blobs:
            if isinstance(blob, Exception):  # object stores return theirs
                raise blob
        segments = list(map(Segment.of, blobs))
        if corrupt := set(names) - {segment.name for segment in segments}:
            self._corrupt |= corrupt
            raise FormatError("one of its segments is torn or corrupt")
        return segments

    def _files(self, partition: int) -> list[tuple[str, int, bool]]:
        """Name, progress and whether it is an unfinished write, newest first."""
        folder = f"partition-{partition}"
        matches = map(_FILE.fullmatch, sorted(self.names(folder), reverse=True))
        return [(f"{folder}/{m[0]}", int(m[1]), bool(m[2])) for m in matches if m]
