"""Earlier versions of the models, further apart the older they are, within a size."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import cramjam

from streamboost.core import container
from streamboost.core.errors import FormatError
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import HistorySettings
from streamboost.stream.state.store import Store

SHARED = "shared"  # the owner of a shared pipeline's models
_KIND, _VERSION = "version", 1
_FILE = re.compile(r"(\d{13})-(\d+)(-replaced)?\.version")
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
# Up to each age, one version in each span of so many seconds.
_STEPS = ((10 * _MINUTE, 0.001), (_HOUR, _MINUTE), (2 * _DAY, _HOUR), (30 * _DAY, _DAY))


class Version(NamedTuple):
    time: float
    events: int  # that its owner had learned
    replaced: bool  # set aside by a roll-back
    size: int
    file: str


def owner_of(partition: int) -> str:
    return f"partition-{partition}"


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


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
    """At `history/<owner>/<milliseconds>-<events>.version`. An owner is `SHARED` or `owner_of`."""

    def __init__(self, store: Store, settings: HistorySettings) -> None:
        self._store, self._bytes = store, settings.megabytes * 1e6

    def owners(self) -> list[str]:
        return sorted(self._store.names("history"), key=lambda owner: (len(owner), owner))

    def versions(self, owner: str) -> list[Version]:
        """Oldest first."""
        folder = f"history/{owner}"
        files = ((_FILE.fullmatch(name), size) for name, size in self._store.sizes(folder).items())
        return sorted(
            Version(int(m[1]) / 1000, int(m[2]), bool(m[3]), size, f"{folder}/{m[0]}")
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
        """Add a version, and thin out the others. Each of the `owners` has an equal share."""
        if not self._bytes:
            return
        name = f"{round(time * 1000):013d}-{events}{'-replaced' * replaced}.version"
        self._store.write(f"history/{owner}/{name}", pack_models(models))
        versions = self.versions(owner)
        for version in set(versions) - set(thinned(versions, self._bytes / owners)):
            self._store.remove(version.file)


def thinned(versions: Sequence[Version], size: float) -> list[Version]:
    """Those to keep. Ages count from the newest, so a pipeline that rests loses none.

    The newest stays whatever the size, and so does what the last roll-back has replaced.
    """
    now, spans = versions[-1].time, {}
    for version in reversed(versions):  # so that each span keeps its oldest
        step = next((step for age, step in _STEPS if now - version.time <= age), None)
        if step is not None:
            spans[version if version.replaced else (step, version.time // step)] = version
    kept = sorted({*spans.values(), versions[-1]})
    undo = next((version for version in reversed(kept) if version.replaced), None)
    while sum(version.size for version in kept) > size:
        # The one whose loss leaves the smallest gap for its age. The oldest goes last.
        gaps = {
            version: (after.time - before.time) / (now - version.time + 1) if i else float("inf")
            for i, (before, version, after) in enumerate(
                zip([kept[0], *kept], kept, kept[1:], strict=False)
            )
            if version != undo
        }
        if not gaps:
            break
        kept.remove(min(gaps, key=gaps.__getitem__))
    return kept
