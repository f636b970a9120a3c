"""One worker's copy of a shared pipeline's models. All copies are equal at an offset."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from streamboost.core.batch import Batch
from streamboost.core.batches import remembers_predictions
from streamboost.core.model import Model
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.features.reader import EventReader
from streamboost.pipeline.models import Models, stored_models
from streamboost.pipeline.parts import Part, StoredPart, restore_part
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import task_of
from streamboost.stream.runtime.learning.examples import Examples
from streamboost.stream.runtime.learning.ledger import Ledger


class Replica:
    """The models, and the ledger by which they learn each event once. It does no I/O."""

    version = Ledger.version

    def __init__(self, definitions: ModelDefinitions) -> None:
        self.models = Models(definitions)
        self.reader = EventReader(self.models)
        self.joining: set[str] = set()  # models that are new, and whose `Start` is yet to come
        self.examples = 0  # each counted once, when it is learned or passed over in a pause
        self.last_time = 0.0  # when the last of them was written
        self.ledger = Ledger(definitions.pipeline)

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
        parts += [self.ledger.enter(record.steps, record.finished, asks) for record in records]
        if steps := Steps.concatenate(parts):
            before = self.models.learned
            self.models.run(steps, task_of(self.models.definitions.pipeline))
            offered = len(steps) - steps.labels.count(None)
            self.examples += offered if self.models.paused else self.models.learned - before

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
        stored = self.ledger.dump()
        stored.header.update(examples=self.examples, last_time=self.last_time)
        stored.header["joining"] = sorted(self.joining)
        return stored

    def restore(self, stored: StoredPart) -> None:
        header = stored.header
        self.examples, self.last_time = header["examples"], header["last_time"]
        self.joining = set(header.get("joining", ()))
        self.ledger.restore(stored)
