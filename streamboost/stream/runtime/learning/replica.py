"""One worker's copy of a shared pipeline's models. All copies are equal at an offset."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.batches import remembers_predictions
from streamboost.core.model import Model
from streamboost.core.values import as_text
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.features.reader import EventReader
from streamboost.pipeline.inputs.numbering import partitions_and_offsets
from streamboost.pipeline.models import Models, stored_models
from streamboost.pipeline.parts import Part, StoredPart, as_array, restore_part
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import task_of
from streamboost.stream.runtime.learning.examples import Examples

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

    def first_lesson(self, offset: int, label: str) -> bool:
        number, at, bit = offset >> _PAGE_BITS, (offset >> 3) % _PAGE_BYTES, 1 << (offset & 7)
        if offset < self.finished or self.pages.get((number, _ANY_LABEL), _BLANK_PAGE)[at] & bit:
            return False
        if (page := self.pages.get(key := (number, label))) is None:
            page = self.pages[key] = bytearray(_BLANK_PAGE)
        new = not page[at] & bit
        page[at] |= bit
        return new

    def finish(self, offset: int) -> None:
        if offset >> _PAGE_BITS > self.finished >> _PAGE_BITS:
            self.pages = {k: page for k, page in self.pages.items() if k[0] >= offset >> _PAGE_BITS}
        self.finished = max(self.finished, offset)


class Replica:
    """The models, and the ledger by which they learn each event once. It does no I/O."""

    version = 2  # version 1 also said whether the topic had begun with a seed

    def __init__(self, definitions: ModelDefinitions) -> None:
        self.models = Models(definitions)
        self.reader = EventReader(self.models)
        self.joining: set[str] = set()  # models that are new, and whose `Start` is yet to come
        self.examples = 0  # each counted once, when it is learned or passed over in a pause
        self.last_time = 0.0  # when the last of them was written
        self._seen: defaultdict[int, _Seen] = defaultdict(_Seen)
        pipeline = definitions.pipeline
        self._are_amounts, self._default = pipeline.predicts_amounts, pipeline.default_label

    @property
    def wants_predictions(self) -> bool:
        """Whether a model must see an event when it is predicted, and not only with its label."""
        return any(isinstance(m, Model) and remembers_predictions(m) for m in self.models.values())

    def examples_of(self, shard: Processor, steps: Steps) -> Steps:
        """Those of a shard's steps that the models need, by their events' places.

        Which events `learn_share` will keep is not known when they are predicted, and every worker
        would predict them all. So with it the models judge an event when they learn it.
        """
        asks = bool(shard.join) and self.wants_predictions and shard.pipeline.learn_share == 1
        steps = steps.select(steps.weights > 0 if asks else steps.lessons())
        return replace(steps, offsets=shard.numbering.places(steps.offsets))

    def learn(self, records: Iterable[Examples]) -> None:
        asks, parts = self.wants_predictions, [Steps.unlabelled(Batch.from_dicts([]))]
        for record in records:
            steps = record.steps
            ask, labels = steps.ask.tolist(), steps.labels[:]
            partitions, offsets = partitions_and_offsets(steps.offsets)
            ledgers = map(self._seen.__getitem__, partitions.tolist())
            for i, (seen, offset) in enumerate(zip(ledgers, offsets.tolist(), strict=True)):
                if ask[i]:
                    ask[i], seen.asked = asks and offset > seen.asked, max(offset, seen.asked)
                if labels[i] is not None and not seen.first_lesson(
                    offset, self._name_of(labels[i])
                ):
                    labels[i] = None
            for partition, offset in record.finished.items():
                self._seen[partition].finish(offset)
            parts.append(replace(steps, labels=labels, ask=np.array(ask, bool)))
        if steps := Steps.concatenate(parts):
            before = self.models.learned
            self.models.run(steps, task_of(self.models.definitions.pipeline))
            offered = len(steps) - steps.labels.count(None)
            self.examples += offered if self.models.paused else self.models.learned - before

    def _name_of(self, label: Any) -> str:
        """In the ledger."""
        if self._are_amounts and label != self._default:
            return f"amount {zlib.crc32(as_text(label).encode()) % _AMOUNT_NAMES}"
        return as_text(label)

    def start(self, names: Iterable[str]) -> None:
        """Those that are joining start afresh, so they are the same in every replica."""
        if started := self.joining.intersection(names):
            fresh = self.models.definitions.restore({})
            self.models.update({name: fresh[name] for name in started})
            self.joining -= started

    def dump_parts(self) -> dict[str, StoredPart]:
        return {name: part.dump() for name, part in self._parts.items()}

    def restore_parts(self, parts: Mapping[str, StoredPart]) -> None:
        for name, part in self._parts.items():
            if name in parts:
                restore_part(name, part, parts[name])
        known = stored_models(parts["models"]).keys() - self.joining
        self.joining = self.models.keys() - known

    @property
    def _parts(self) -> dict[str, Part]:
        return self.models.parts | {"ledger": self}

    def dump(self) -> StoredPart:
        partitions, arrays = [], dict[str, Any]()
        for number, seen in sorted(self._seen.items()):
            pages = sorted(seen.pages, key=str)
            partitions.append([number, seen.finished, seen.asked, pages])
            arrays[str(number)] = as_array(b"".join(seen.pages[page] for page in pages))
        header = {"examples": self.examples, "last_time": self.last_time}
        return StoredPart(
            self.version,
            header | {"partitions": partitions, "joining": sorted(self.joining)},
            arrays,
        )

    def restore(self, stored: StoredPart) -> None:
        header = stored.header
        self.examples, self.last_time = header["examples"], header["last_time"]
        self.joining = set(header.get("joining", ()))
        self._seen.clear()
        for number, finished, asked, pages in header["partitions"]:
            self._seen[number] = seen = _Seen(finished, asked)
            rows = np.reshape(stored.arrays[str(number)], (-1, _PAGE_BYTES))
            keys = [(page, _ANY_LABEL) if stored.version == 1 else tuple(page) for page in pages]
            seen.pages.update(zip(keys, map(bytearray, rows), strict=True))
