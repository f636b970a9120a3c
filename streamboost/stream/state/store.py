"""Snapshot files in a folder or at any fsspec URL.

fsspec has no portable compare-and-swap. So a file is named by how far its shard had got, and
the highest valid one wins: whatever a stale worker writes, it cannot roll state back.
"""

import logging
import re
import threading
import time
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from streamboost.core.errors import FormatError, NewerFormatError, StreamboostError
from streamboost.pipeline.parts import Segment, digest
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.folder import Folder, StoreError, StoreFullError
from streamboost.stream.state.history import History
from streamboost.stream.state.snapshot import Snapshot

__all__ = ["Store", "StoreError"]

log = logging.getLogger(__name__)

_KEEP = 3
_LOADED_AT_START_BYTES = 256 * 2**20  # of a part: a few seconds' work, also from an object store
_FETCHED_AT_ONCE = 8
_LOADING_DELAY_SECONDS, _RETRY_SECONDS = 30.0, 10.0  # the delay leaves the start its processor
_FILE = re.compile(r"(\d{20})\.snapshot(\.\w+\.tmp)?")
_FOLDER = re.compile(r"partition-(\d+)(?:\.(\d+))?")


def _folder(shard: int, generation: int) -> str:
    return f"partition-{shard}.{generation}" if generation else f"partition-{shard}"


def _load_in_background(segments: list[weakref.ref[Segment]]) -> None:
    """So that the worker soon does without the store again. Those it has dropped are left out."""
    time.sleep(_LOADING_DELAY_SECONDS)
    while segments:
        try:
            if segment := segments[-1]():
                segment.load()
            segments.pop()
        except StreamboostError as error:
            log.warning("Cannot load waiting events ahead of their use: %s", error)
            if isinstance(error, FormatError | FileNotFoundError):
                return
            time.sleep(_RETRY_SECONDS)


class Store(Folder):
    """One pipeline's snapshots, at `<state>/<name>/partition-<shard>/<progress>.snapshot`.

    Each change of the number of shards starts a generation of folders, `partition-<shard>.<g>`. It
    takes the place of the one before as soon as its shard 0, which is written last, has a snapshot.
    """

    def __init__(self, pipeline: Pipeline, inner: str = "") -> None:
        super().__init__(pipeline, inner)
        self._history = History(Folder(pipeline) if inner else self, pipeline.history)
        # By shard's folder and snapshot, the segments of the snapshots written from here.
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

    def generation(self) -> int:
        later = sorted((g for shard, g in self._folders() if g and not shard), reverse=True)
        return next((g for g in later if self._finished_files(_folder(0, g))), 0)

    def shards(self) -> list[int]:
        current = self.generation()
        return sorted(shard for shard, generation in self._folders() if generation == current)

    def remove_other_generations(self, current: int) -> None:
        for shard, generation in self._folders():
            if generation != current:
                self.remove_folder(_folder(shard, generation))

    def remove_shard(self, shard: int) -> None:
        self.remove_folder(_folder(shard, self.generation()))

    def progress(self, shard: int) -> int | None:
        """Of its newest file, which is not opened."""
        files = self._files(_folder(shard, self.generation()))
        return next((progress for _, progress, unfinished in files if not unfinished), None)

    def latest(self, shard: int, segments: bool = True) -> Snapshot | None:
        """The newest valid snapshot, or None if there are no files. All bad is a `FormatError`.

        Without its `segments` it can be looked at, but not resumed.
        """
        folder = _folder(shard, self.generation())
        read = partial(self._read_segments, folder) if segments else lambda names: ()
        names = self._finished_files(folder)
        for name in names:
            try:
                with self._errors("read"):
                    try:
                        return Snapshot.from_bytes(self._fs.cat_file(f"{self._root}/{name}"), read)
                    except FileNotFoundError as error:
                        if any(name == other for other, *_ in self._files(folder)):
                            raise FormatError(f"a part of it is missing: {error}") from None
                        return self.latest(shard, segments)  # pruned since the listing
            except NewerFormatError as error:
                raise NewerFormatError(f"{self.location}/{name}: {error}") from None
            except FormatError as error:
                log.warning("Skipping the corrupt snapshot %s/%s: %s", self.location, name, error)
        if names:
            raise FormatError(f"every snapshot in {self.location}/{folder} is corrupt")
        return None

    def save(self, snapshot: Snapshot) -> int:
        """Write a snapshot, and prune those well below it. Returns the number of bytes written."""
        folder, segments = (
            _folder(snapshot.partition, snapshot.origin.generation),
            snapshot.segments,
        )
        # Listed anew each time, so that whatever a stale worker has pruned is written again.
        present = (
            set(self.names(f"{folder}/segments")) if segments or folder in self._needed else set()
        )
        new = [segments[name] for name in segments.keys() - (present - self._corrupt)]
        for segment in new:
            self.write(f"{folder}/segments/{segment.name}", segment.data)
        own, data = f"{snapshot.progress:020d}.snapshot", snapshot.to_bytes()
        self.write(f"{folder}/{own}", data)
        self._corrupt -= segments.keys()

        found = self._files(folder)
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
        return len(data) + sum(segment.size for segment in new)

    def _read_segments(self, folder: str, names: list[str]) -> list[Segment]:
        """A large part's segments are fetched behind its back, so that a worker starts soon."""
        sizes = self.sizes(f"{folder}/segments") if names else {}
        if missing := set(names) - sizes.keys():
            raise FileNotFoundError(f"the segment {missing.pop()}")
        later = sum(map(sizes.__getitem__, names)) > _LOADED_AT_START_BYTES
        segments = [
            Segment(name, sizes[name], partial(self._fetch_segment, folder, name, later))
            for name in names
        ]
        if later:
            references = list(map(weakref.ref, segments))
            threading.Thread(target=_load_in_background, args=[references], daemon=True).start()
        elif segments:
            with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
                list(pool.map(Segment.load, segments))
        return segments

    def _fetch_segment(self, folder: str, name: str, in_use: bool) -> bytes:
        """A corrupt one that is in use is removed, or every start would come upon it again."""
        data = self.read(path := f"{folder}/segments/{name}")
        if digest(data) != name:
            self._corrupt.add(name)
            if in_use:
                self.remove(path)
            raise FormatError(f"the segment {self.location}/{path} is torn or corrupt")
        return data

    def _folders(self) -> list[tuple[int, int]]:
        """The shard and the generation of each."""
        matches = map(_FOLDER.fullmatch, self.names(""))
        return [(int(match[1]), int(match[2] or 0)) for match in matches if match]

    def _finished_files(self, folder: str) -> list[str]:
        return [name for name, _, unfinished in self._files(folder) if not unfinished]

    def _files(self, folder: str) -> list[tuple[str, int, bool]]:
        """Name, progress and whether it is an unfinished write, newest first."""
        matches = map(_FILE.fullmatch, sorted(self.names(folder), reverse=True))
        return [(f"{folder}/{m[0]}", int(m[1]), bool(m[2])) for m in matches if m]
