"""What has become of each id: its event waits, or has left lately."""

import numpy as np
from numpy.typing import NDArray

from streamboost.pipeline.join.index import Index
from streamboost.pipeline.log import Log

# In place of a waiting event's number.
LABELLED, EXPIRED = -1, -2
_ROW = np.dtype([("key", "<u8"), ("fate", "i1")])


class Ids:
    """By fingerprint. Of those that have left, the last `limit` are remembered."""

    def __init__(self, limit: int) -> None:
        self.departed = Log("<Qb")
        self._index, self._limit = Index(), limit
        self.get, self.wait = self._index.get, self._index.set

    def leave(self, key: int, fate: int) -> None:
        self._index.set(key, fate)
        self.departed.append(key, fate)
        while len(self.departed) > self._limit:
            oldest, _ = self.departed.popleft()
            if self._index.get(oldest) in (LABELLED, EXPIRED):
                self._index.remove(oldest)

    def rebuild(self, keys: NDArray[np.uint64], numbers: NDArray[np.int64]) -> None:
        """From `departed`, and the keys and numbers of the events that wait."""
        rows = np.frombuffer(self.departed.to_bytes(), _ROW)
        named = keys != 0
        fates = np.concatenate([rows["fate"], numbers[named]])[::-1]
        keys, latest = np.unique(
            np.concatenate([rows["key"], keys[named]])[::-1], return_index=True
        )
        self._index.fill(keys, fates[latest])
