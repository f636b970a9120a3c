"""Hands each waiting event to the new shard of its partition, with its row and its predictions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cramjam
import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Flags, Ints
from streamboost.core.labels import ClassIndex
from streamboost.pipeline.inputs.numbering import partitions_and_offsets
from streamboost.pipeline.join import queues
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.join.matcher import Matcher
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.join.stored import JoinArchive
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.store.log import Log, rows_of
from streamboost.pipeline.tasks import Task

_CHUNK_ROWS = 8192  # unpacked at a time


class OldJoin:
    """One old shard's join. Its labels are renumbered by `labels`, which all of them share."""

    def __init__(self, shard: Processor, stored: StoredPart, labels: ClassIndex) -> None:
        assert shard.pipeline.labels
        self.stored, self.task = stored, shard.task
        self.rows = WaitingRows(shard.board.names)
        settings, default = shard.pipeline.labels, labels.add(shard.pipeline.default_label)
        self.teacher = Matcher.blank(settings, default).teacher
        self.matcher = JoinArchive().restore(stored, Matcher.blank(settings, default), self.rows)
        events = rows_of(self.matcher.events.log)
        self.events, self.early = events[events["label"] != queues.GONE], self.matcher.early.rows()
        renumbered = labels.encode(stored.header["labels"])
        for column in (self.events["label"], self.events["learned"], self.early["label"]):
            column[column >= 0] = renumbered[column[column >= 0]]
        self.places = shard.numbering.places(self.events["number"])


def join_of(
    shard: Processor,
    olds: Sequence[OldJoin],
    labels: ClassIndex,
    owns: Callable[[Ints], Flags],
    ancestors: Sequence[OldJoin],
    shards: int,
) -> StoredPart:
    """The part "join" of one of so many new shards, whose numbering and classes are added to.

    It `owns` some partitions, and goes on with the counts of its `ancestors`.
    """
    chosen = [owns(partitions_and_offsets(old.places)[0]) for old in olds]
    own = [old.events[flags] for old, flags in zip(olds, chosen, strict=True)]
    # By time, but each old queue keeps its order, which is that of its partitions' offsets.
    order = np.concatenate([np.maximum.accumulate(e["since"]) for e in own]).argsort(kind="stable")
    events = np.concatenate(own)[order]
    sources = np.repeat(np.arange(len(olds)), list(map(len, own)))[order]
    places = np.concatenate([old.places[flags] for old, flags in zip(olds, chosen, strict=True)])
    numbers, rows = shard.numbering.assign_places(places[order]), WaitingRows(shard.board.names)
    for start in range(0, len(events), _CHUNK_ROWS):
        part = slice(start, start + _CHUNK_ROWS)
        moved = _read(olds, sources[part], events["number"][part], shard.task)
        moved.numbers = numbers[part]
        rows.append(moved)
    events["number"] = numbers

    # No label that the slowest has yet to read may find its event expired.
    started = [old for old in olds if np.isfinite(old.matcher.clock.time())]
    slowest = min(started or olds, key=lambda old: old.matcher.clock.time())
    early = _first_of_each_key(np.concatenate([old.early for old in olds]))
    # A label that one shard has matched is an early one to all the others.
    departed = _first_of_each_key(_latest_last([rows_of(o.matcher.ids.departed) for o in olds]))
    known = np.concatenate([departed["key"], *(old.events["key"] for old in olds)])
    early = early[~np.isin(early["key"], known)]
    matcher = slowest.matcher._replace(
        teacher=slowest.teacher,  # a new one, since passes went by the old numbers
        events=queues.EventQueue.of(Log.of(events)),
        early=queues.EarlyLabels.of(early[early["since"].argsort(kind="stable")]),
        ids=slowest.matcher.ids._replace(departed=Log.of(departed)),
    )
    stored = JoinArchive().dump(slowest.stored.version, matcher, rows)
    counts = sum((Counter(old.stored.header["counts"]) for old in ancestors), Counter[str]())
    header = slowest.stored.header | stored.header | {"counts": counts, "labels": labels.labels[:]}
    if "rates" in slowest.stored.arrays:
        stored.arrays["rates"] = _share_of_rates(olds, shards)
    return StoredPart(stored.version, header, stored.arrays, stored.segments)


def _read(olds: Sequence[OldJoin], sources: Ints, numbers: Ints, task: Task[Any]) -> EventRows:
    """The rows with these numbers in these old joins, with predictions laid out for `task`."""
    pieces = []
    for source in np.unique(sources).tolist():
        rows = EventRows.concatenate(olds[source].rows.read(numbers[sources == source]))
        predictions = task.adopt(rows.predictions, olds[source].task)
        pieces.append(replace(rows, predictions=predictions))
    return EventRows.concatenate(pieces).take(sources.argsort(kind="stable").argsort())


def _latest_last(logs: list[NDArray[Any]]) -> NDArray[Any]:
    """Logs without times as one, in which the last rows of each are at the end."""
    ages = np.concatenate([np.arange(-len(log), 0) for log in logs])
    return np.concatenate(logs)[ages.argsort(kind="stable")]


def _first_of_each_key(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[np.sort(np.unique(rows["key"], return_index=True)[1])]


def _share_of_rates(olds: Sequence[OldJoin], shards: int) -> NDArray[np.uint8]:
    """The sum of their sketches, in equal shares. A sketch ends with its time and its unit."""
    sketches = [
        np.frombuffer(bytes(cramjam.zstd.decompress(old.stored.arrays["rates"].tobytes())))
        for old in olds
    ]
    newest = max(sketches, key=lambda sketch: sketch[-2])
    counts = np.sum([sketch[:-2] / sketch[-1] for sketch in sketches], axis=0) * newest[-1] / shards
    return as_array(bytes(cramjam.zstd.compress(np.append(counts, newest[-2:]).tobytes(), level=1)))
