"""Learns from a shard's records how producers choose a partition, so that a request can too.

Kafka does not say which field became a record's key, nor which hash then picked the partition.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from kafka.partitioner.default import murmur2

from streamboost.core.values import as_text
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.parts import StoredPart

# Java's and kafka-python's default, and librdkafka's.
_PARTITIONERS: dict[str, Callable[[bytes], int]] = {
    "murmur2": lambda key: murmur2(key) & 0x7FFFFFFF,
    "crc32": zlib.crc32,
}
_MEMORY = 64  # records
_MOST_FIELDS = 16


class Rule(NamedTuple):
    field: str | None  # that holds the key, if one does
    partitioner: str | None

    def partition(self, key: Any, partitions: int) -> int | None:
        if self.partitioner is None or key is None:
            return None
        return _PARTITIONERS[self.partitioner](as_text(key).encode()) % partitions


class Routing:
    """A part of one shard's state: how often each guess has fitted its latest records."""

    version = 1

    def __init__(self, id_field: str) -> None:
        self._id_field = id_field
        self.records = 0
        self.fields: Counter[str] = Counter()
        self.partitioners: Counter[str] = Counter()

    def observe(self, events: EventBatch, partitions: int) -> None:
        """Look at the last few, or at one once enough have been seen."""
        for row in range(events.size)[-max(1, _MEMORY // 2 - self.records) :]:
            if (key := events.records[row].key) is None or events.rejections[row]:
                continue
            self.records += 1
            text, fields = (
                key.decode(errors="replace"),
                {self._id_field: events.ids[row]} | events.fields[row],
            )
            self.fields.update([name for name, value in fields.items() if as_text(value) == text])
            number = events.partitions[row]
            self.partitioners.update(
                n for n, hash_ in _PARTITIONERS.items() if hash_(key) % partitions == number
            )
        if self.records >= _MEMORY:
            self.records //= 2
            for counts in (self.fields, self.partitioners):
                halved = {name: count // 2 for name, count in counts.most_common(_MOST_FIELDS)}
                counts.clear()
                counts.update(halved)

    def dump(self) -> StoredPart:
        counts = {"fields": dict(self.fields), "partitioners": dict(self.partitioners)}
        return StoredPart(self.version, {"records": self.records, **counts})

    def restore(self, stored: StoredPart) -> None:
        self.records = stored.header["records"]
        self.fields, self.partitioners = (
            Counter(stored.header[k]) for k in ("fields", "partitioners")
        )


def likeliest(seen: Iterable[Routing]) -> Rule:
    """The field and the partitioner that fit nearly all records of these shards."""
    total = Routing("")
    for routing in seen:
        total.records += routing.records
        total.fields += routing.fields
        total.partitioners += routing.partitioners
    best = (
        next((name for name, count in counts.most_common(1) if count >= 0.8 * total.records), None)
        for counts in (total.fields, total.partitioners)
    )
    return Rule(*best)
