"""A window's rows do not say which partition they came from, so every new shard gets them all.

That is exact for a window by the record's key. Any other starts from the whole stream's count, and
comes down to the shard's share as the rows expire.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.pipeline.features import sliding
from streamboost.pipeline.parts import Segment, StoredPart, as_array
from streamboost.pipeline.store.log import Log, LogArchive, rows_of


def merged_windows(parts: Sequence[StoredPart], copied_until: float) -> tuple[StoredPart, float]:
    """The part "windows" for every new shard, and the time of its latest row.

    Rows up to `copied_until` may be copies that an earlier change gave to all of these shards.
    """
    header, arrays, segments, latest = {}, {}, list[Segment](), copied_until
    for name in parts[0].header:
        rows = _without_copies([_rows(part, name) for part in parts], copied_until)
        rows = rows[rows["time"].argsort(kind="stable")]
        latest = float(rows["time"].max(initial=latest))
        skipped, newest, sealed = LogArchive(sliding.STORED_ROW).dump(Log.of(rows))
        slowest = min((part.header[name] for part in parts), key=lambda h: h["watermark"][0])
        place = [len(segments), len(segments) + len(sealed)]
        header[name] = slowest | {"skipped": skipped, "segments": place}
        arrays[name] = as_array(newest)
        segments += sealed
    return StoredPart(parts[0].version, header, arrays, segments), latest


def _rows(part: StoredPart, name: str) -> NDArray[Any]:
    header, dtype = part.header[name], sliding.STORED_ROW
    stored = part.arrays[name].tobytes(), part.segments[slice(*header["segments"])]
    return rows_of(LogArchive(dtype).restore(header["skipped"], *stored, dtype))


def _without_copies(logs: list[NDArray[Any]], copied_until: float) -> NDArray[Any]:
    """Of equal rows up to that time, as many stay as any one log has."""
    rows = np.concatenate(logs)
    owners = np.repeat(np.arange(len(logs)), list(map(len, logs)))
    old = rows["time"] <= copied_until
    distinct, kinds = np.unique(rows[old], return_inverse=True)
    counts = np.zeros(len(distinct), np.int64)
    for owner in range(len(logs)):
        counts = np.maximum(counts, np.bincount(kinds[owners[old] == owner], minlength=len(counts)))
    return np.concatenate([distinct.repeat(counts), rows[~old]])
