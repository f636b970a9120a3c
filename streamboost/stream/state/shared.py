"""The snapshots of a shared pipeline's models.

During a rolling deploy, workers have different sets of models. Each set has its own series of
snapshots, so that no worker overwrites a model that it does not know.
"""

import time
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress

from streamboost.core.errors import FormatError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.history import SHARED
from streamboost.stream.state.retired import retire
from streamboost.stream.state.snapshot import Snapshot
from streamboost.stream.state.store import Store

# A series that has been behind and unchanged for so long has no worker left.
_ABANDONED_SECONDS = 600.0


class SharedStore(Store):
    """At `shared/partition-<series>/`, for a worker that has the models `names`."""

    def __init__(self, pipeline: Pipeline, names: Collection[str]) -> None:
        super().__init__(pipeline, SHARED)
        self.series = zlib.crc32("/".join(sorted(names)).encode())
        self._names, self._outer = set(names), Store(pipeline)
        self._patience = max(_ABANDONED_SECONDS, 10 * pipeline.snapshot_seconds)
        self._behind: dict[int, tuple[int | None, float]] = {}  # its progress, and since when

    def best(self, usable: Callable[[Snapshot], bool] = lambda _: True) -> Snapshot | None:
        """The newest of those with the most of these models. If none is usable, the newest."""
        found, failure = list[Snapshot](), None
        for series in self.shards():
            try:
                found += filter(None, [self.latest(series)])
            except FormatError as error:
                failure = error
        if failure and not found:
            raise failure

        def merit(snapshot: Snapshot) -> tuple[int, int, float]:
            common = len(self._names & snapshot.models.keys()) if usable(snapshot) else -1
            return common, snapshot.progress, snapshot.time

        return max(found, key=merit, default=None)

    def retire_others(self, snapshot: Snapshot) -> None:
        retire(self._outer, snapshot, keep=self._names, owner=SHARED)

    def remove_abandoned(self, progress: int) -> None:
        """Call it now and then, with how far this worker's series has got."""
        now, before = time.monotonic(), self._behind
        others = {
            series: self.progress(series) for series in self.shards() if series != self.series
        }
        self._behind = {
            series: before[series] if before.get(series, (-1,))[0] == reached else (reached, now)
            for series, reached in others.items()
            if (reached or 0) < progress
        }
        for series, (_, since) in self._behind.items():
            if now - since > self._patience:
                with suppress(FormatError):
                    if snapshot := self.latest(series):
                        self.retire_others(snapshot)
                self.remove_shard(series)
