"""Which events the shared models have learned, so that a replay teaches none of them twice."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamboost.core.jit import Ints
from streamboost.core.values import as_text
from streamboost.pipeline.inputs.numbering import Numbering, partitions_and_offsets
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.steps import Steps

# The part of a shard that has taken over shared models, with their ledger.
LEARNED_WHILE_SHARED = "learned"
_PAGE_BITS = 15
_PAGE_BYTES = 1 << (_PAGE_BITS - 3)
_BLANK_PAGE, _ANY_LABEL = bytes(_PAGE_BYTES), None
# Amounts share so many names, or each would need a page. So one correction in as many is taken for
# a replay, and is scored but not learned.
_AMOUNT_NAMES = 32


class _Seen:
    """Which of one partition's events have been predicted, and which learned.

    Predictions come in order. Late labels do not, and a replay may order them differently again,
    so each offset from `finished` on has a bit for each label. An event may be learned as silent
    and later with its label, but with no label twice. `_ANY_LABEL` has the bits of version 1.
    """

    def __init__(self, finished: int = 0, asked: int = -1) -> None:
        self.finished, self.asked = finished, asked
        self.pages: dict[tuple[int, str | None], bytearray] = {}

    def has_learned(self, offset: int, label: str) -> bool:
        number, at, page = offset >> _PAGE_BITS, (offset >> 3) % _PAGE_BYTES, self.pages.get
        bits = page((number, label), _BLANK_PAGE)[at] | page((number, _ANY_LABEL), _BLANK_PAGE)[at]
        return offset < self.finished or bool(bits >> (offset & 7) & 1)

    def first_lesson(self, offset: int, label: str) -> bool:
        if self.has_learned(offset, label):
            return False
        if (page := self.pages.get(key := (offset >> _PAGE_BITS, label))) is None:
            page = self.pages[key] = bytearray(_BLANK_PAGE)
        page[(offset >> 3) % _PAGE_BYTES] |= 1 << (offset & 7)
        return True

    def ends_before(self, offset: int) -> bool:
        """Whether it knows of no event from this offset on."""
        return offset >= self.finished and all(n < offset >> _PAGE_BITS for n, _ in self.pages)

    def finish(self, offset: int) -> None:
        if offset >> _PAGE_BITS > self.finished >> _PAGE_BITS:
            self.pages = {k: page for k, page in self.pages.items() if k[0] >= offset >> _PAGE_BITS}
        self.finished = max(self.finished, offset)


class Ledger:
    """Steps are given to it with their events' places."""

    version = 2  # version 1 had one bit for an event, whatever its label

    def __init__(self, pipeline: Pipeline) -> None:
        self._seen: defaultdict[int, _Seen] = defaultdict(_Seen)
        self._are_amounts, self._default = pipeline.predicts_amounts, pipeline.default_label

    def enter(self, steps: Steps, finished: Mapping[int, int], asks: bool) -> Steps:
        """The steps without the labels and questions that it has had before."""
        ask, labels = steps.ask.tolist(), steps.labels[:]
        for i, (seen, offset) in enumerate(self._entries(steps.offsets)):
            if ask[i]:
                ask[i], seen.asked = asks and offset > seen.asked, max(offset, seen.asked)
            if labels[i] is not None and not seen.first_lesson(offset, self._name_of(labels[i])):
                labels[i] = None
        for partition, offset in finished.items():
            self._seen[partition].finish(offset)
        return replace(steps, labels=labels, ask=np.array(ask, bool))

    def without_learned(self, numbering: Numbering, steps: Steps) -> Steps:
        """A shard's own steps, in which those that it has entered weigh 0. It enters no more."""
        for partition, seen in list(self._seen.items()):
            if seen.ends_before(numbering.finished.get(partition, 0)):
                del self._seen[partition]
        if not self._seen:
            return steps
        rows, weights = np.flatnonzero(steps.lessons()), steps.weights.copy()
        entries = self._entries(numbering.places(steps.offsets[rows]))
        for row, (seen, offset) in zip(rows.tolist(), entries, strict=True):
            weights[row] *= not seen.has_learned(offset, self._name_of(steps.labels[row]))
        return replace(steps, weights=weights)

    def _entries(self, places: Ints) -> Iterator[tuple[_Seen, int]]:
        partitions, offsets = partitions_and_offsets(places)
        return zip(map(self._seen.__getitem__, partitions.tolist()), offsets.tolist(), strict=True)

    def _name_of(self, label: Any) -> str:
        if self._are_amounts and label != self._default:
            return f"amount {zlib.crc32(as_text(label).encode()) % _AMOUNT_NAMES}"
        return as_text(label)

    def dump(self) -> StoredPart:
        partitions, arrays = [], dict[str, Any]()
        for number, seen in sorted(self._seen.items()):
            pages = sorted(seen.pages, key=str)
            partitions.append([number, seen.finished, seen.asked, pages])
            arrays[str(number)] = as_array(b"".join(seen.pages[page] for page in pages))
        return StoredPart(self.version, {"partitions": partitions}, arrays)

    def restore(self, stored: StoredPart) -> None:
        self._seen.clear()
        for number, finished, asked, pages in stored.header["partitions"]:
            self._seen[number] = seen = _Seen(finished, asked)
            rows = np.reshape(stored.arrays[str(number)], (-1, _PAGE_BYTES))
            keys = [(page, _ANY_LABEL) if stored.version == 1 else tuple(page) for page in pages]
            seen.pages.update(zip(keys, map(bytearray, rows), strict=True))
