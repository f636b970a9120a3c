"""Earlier versions of the models, further apart the older they are, within a size.

A version is a convenience and a snapshot is not, so the history yields its space to all else.
"""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import cramjam

from streamboost.core import container
from streamboost.core.errors import FormatError
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import HistorySettings
from streamboost.stream.state.folder import Folder, StoreFullError

log = logging.getLogger(__name__)

SHARED = "shared"  # the owner of a shared pipeline's models
_KIND, _VERSION = "version", 1
_FILE = re.compile(r"(\d{13})-(\d+)(?:-v(\d+))?(-replaced)?\.version")
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
# Unless a size is set. The least for each owner holds dozens of versions of the default model.
_USUAL_MEGABYTES, _LEAST_MEGABYTES_EACH = 1024, 256
_SHARE_OF_DISK = 1 / 2  # of the space that would be free without the history
# Up to each age, one version in each span of so many seconds.
_STEPS = ((10 * _MINUTE, 0.001), (_HOUR, _MINUTE), (2 * _DAY, _HOUR), (30 * _DAY, _DAY))


class Version(NamedTuple):
    time: float
    events: int  # labelled ones that its owner had met, whether it learned them or not
    replaced: bool  # set aside by a roll-back
    size: int
    file: str
    serial: int = 0  # the `version` in the records that it would write. 0 if its file has none


def owner_of(partition: int) -> str:
    return f"partition-{partition}"


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def serial_of(models: StoredPart) -> int:
    return int(models.header.get("serial", 0))


def pack_models(models: StoredPart) -> bytes:
    header = {"version": models.version, "header": models.header}
    return bytes(cramjam.zstd.compress(container.pack(_KIND, _VERSION, header, models.arrays), 1))


def unpack_models(data: bytes) -> StoredPart:
    try:
        _, fields, arrays = container.unpack(bytes(cramjam.zstd.decompress(data)), _KIND, _VERSION)
    except cramjam.DecompressionError as error:
        raise FormatError(f"the version is torn or corrupt: {error}") from None
    return StoredPart(fields["version"], fields["header"], arrays)


class History:
    """At `history/<owner>/<ms>-<events>-v<serial>.version`. An owner is `SHARED` or `owner_of`."""

    def __init__(self, store: Folder, settings: HistorySettings) -> None:
        self._store, self._megabytes = store, settings.megabytes

    def owners(self) -> list[str]:
        return sorted(self._store.names("history"), key=lambda owner: (len(owner), owner))

    def versions(self, owner: str) -> list[Version]:
        """Oldest first."""
        folder = f"history/{owner}"
        files = ((_FILE.fullmatch(name), size) for name, size in self._store.sizes(folder).items())
        return sorted(
            Version(
                int(m[1]) / 1000, int(m[2]), bool(m[4]), size, f"{folder}/{m[0]}", int(m[3] or 0)
            )
            for m, size in files
            if m
        )

    def at(self, owner: str, time: float) -> Version | None:
        """The newest version at or before a time."""
        earlier = [v for v in self.versions(owner) if round(v.time, 3) <= round(time, 3)]
        return earlier[-1] if earlier else None

    def keep(
        self,
        owner: str,
        owners: int,
        time: float,
        events: int,
        models: StoredPart,
        replaced: bool = False,
    ) -> None:
        """Thin out the versions, and add one if there is room. The `owners` have equal shares."""
        if self._megabytes == 0:
            return
        serial = serial_of(models)
        name = f"{round(time * 1000):013d}-{events}-v{serial}{'-replaced' * replaced}.version"
        data, file = pack_models(models), f"history/{owner}/{name}"
        new = Version(round(time * 1000) / 1000, events, replaced, len(data), file, serial)
        old = [version for version in self.versions(owner) if version.file != file]
        room = _SHARE_OF_DISK * (self._store.free_bytes() / owners + _size(old))
        fits = replaced or new.size <= room  # nothing else could undo a roll-back
        kept = thinned(sorted([*old, new]) if fits else old, min(room, self._share(owner, owners)))
        # The last one stays until the new one is written, in case that fails.
        self._remove(set(old[:-1]) - set(kept))
        if new in kept:
            try:
                self._store.write_if_room(file, data)
            except StoreFullError:  # a store that does not tell its size, or a quota
                fits = self._write_in_place_of_others(
                    file, data, sorted({*kept, *old[-1:]} - {new})
                )
        if not fits:
            log.warning("No room for a version of %s in %s", owner, self._store.location)
            return
        self._remove(set(old[-1:]) - set(kept))
        for other in self._store.names(f"history/{owner}"):
            if other.endswith(".tmp") and other < name:  # a crash has left it unfinished
                self._store.remove(f"history/{owner}/{other}")

    def trim(self) -> None:
        """Bring all owners within the size, also those that will never add a version."""
        owners = self.owners()
        for owner in owners:
            versions, peers = self.versions(owner), len(_alike(owner, owners))
            kept = thinned(versions, self._share(owner, peers)) if self._megabytes != 0 else []
            self._remove(set(versions) - set(kept))

    def give_way(self, size: int) -> bool:
        """Delete versions for a file of `size` bytes. False if none is left, or all are too few."""
        left = [self.versions(owner) for owner in self.owners()]
        if self._store.free_bytes() + sum(map(_size, left)) < size:
            return False
        removed: list[Version] = []
        while any(left) and _size(removed) <= size:
            versions = max(filter(None, left), key=lambda v: (bool(_least_useful(v)), _size(v)))
            removed.append(_least_useful(versions) or min(versions, key=lambda v: v.replaced))
            versions.remove(removed[-1])
        self._remove(removed)
        if removed:
            log.warning(
                "%s is full, so versions are deleted from its history", self._store.location
            )
        return bool(removed)

    def _write_in_place_of_others(self, file: str, data: bytes, others: list[Version]) -> bool:
        while spare := _least_useful(others):
            self._store.remove(spare.file)
            others.remove(spare)
            with suppress(StoreFullError):
                self._store.write_if_room(file, data)
                return True
        return False

    def _share(self, owner: str, owners: int) -> float:
        """After a switch of `learning`, the other kind of owner keeps up to half of the size."""
        others = set(everyone := self.owners()) - _alike(owner, everyone)
        taken = sum(_size(self.versions(other)) for other in others)
        size = 1e6 * (self._megabytes or max(_USUAL_MEGABYTES, owners * _LEAST_MEGABYTES_EACH))
        return (size - min(taken, size / 2)) / owners

    def _remove(self, versions: Iterable[Version]) -> None:
        for version in versions:
            self._store.remove(version.file)


def _alike(owner: str, owners: Iterable[str]) -> set[str]:
    return {other for other in owners if (other == SHARED) == (owner == SHARED)}


def _size(versions: Iterable[Version]) -> int:
    return sum(version.size for version in versions)


def nearest(versions: Sequence[Version], serial: int) -> Version:
    """The one that is most like the models that wrote `serial` in a record.

    One from the other side of a roll-back is the last resort, however near its number is.
    """
    replaced = [version.serial for version in versions if version.replaced]

    def distance(version: Version) -> tuple[bool, int, int, float]:
        low, high = sorted((serial, version.serial))
        crosses = any(low <= end < high for end in replaced)
        return crosses, high - low, version.serial, -version.time

    return min(versions, key=distance)


def thinned(versions: Sequence[Version], size: float) -> list[Version]:
    """Those to keep. Ages count from the newest, so a pipeline that rests loses none.

    The newest stays whatever the size, and so does what the last roll-back has replaced.
    """
    spans = {}
    for version in reversed(versions):  # so that each span keeps its oldest
        step = next((step for age, step in _STEPS if versions[-1].time - version.time <= age), None)
        if step is not None:
            spans[version if version.replaced else (step, version.time // step)] = version
    kept = sorted({*spans.values(), *versions[-1:]})
    while _size(kept) > size and (spare := _least_useful(kept)):
        kept.remove(spare)
    return kept


def _least_useful(versions: Sequence[Version]) -> Version | None:
    """The one whose loss leaves the smallest gap for its age. The oldest goes last.

    Never the newest, nor what the last roll-back has replaced.
    """
    undo = next((version for version in reversed(versions) if version.replaced), None)
    times = [version.time for version in versions]
    gaps = {
        version: (times[i + 1] - times[i - 1]) / (times[-1] - times[i] + 1) if i else math.inf
        for i, version in enumerate(versions[:-1])
        if version != undo
    }
    return min(gaps, key=gaps.__getitem__, default=None)
