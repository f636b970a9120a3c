"""A processor's models, and the one place that runs a model over a batch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Ints
from streamboost.core.loop import Tripwire
from streamboost.core.model import Model
from streamboost.features.raw_model import RawModel
from streamboost.pipeline.definitions import ModelDefinitions, StoredModel
from streamboost.pipeline.parts import Gauge, Part, StoredPart, as_array
from streamboost.pipeline.probation import Probation
from streamboost.pipeline.river_models import RiverRunner
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import Task

_CONTROLS = ("serial", "paused", "command", "rolled_back_at", "suspect_from", "suspect_to")


class Models(dict[str, Any]):
    """By name, the champion first.

    `serial` is the `version` in prediction records. It rises with each example, and whenever models
    are replaced. `seconds` is each model's CPU time here, and `learned` counts the examples.
    Those two are not stored.
    """

    version = 1

    def __init__(self, definitions: ModelDefinitions) -> None:
        super().__init__(definitions.restore({}))
        self.definitions = definitions
        self.serial = 0
        self.paused = False
        self.command = 0  # the id of the last one obeyed
        self.rolled_back_at = 0.0
        self.suspect_from = self.suspect_to = 0.0
        self.learned = 0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        register = definitions.class_register(self)
        self.probation = Probation(register) if register else None
        self._audiences = dict(definitions.audiences)
        self._river = RiverRunner()

    @property
    def parts(self) -> dict[str, Part]:
        return {"models": self} | ({"probation": self.probation} if self.probation else {})

    @property
    def classes(self) -> Sequence[Any]:
        """The labels that have proved to be classes."""
        return self.probation.register.classes.labels if self.probation else ()

    @property
    def champion(self) -> Any:
        return next(iter(self.values()))

    @property
    def suspect_labels(self) -> tuple[float, float]:
        """The wall times between which the labels were read that the last roll-back has undone."""
        return float(self.suspect_from), float(self.suspect_to)

    def replace(self, models: Mapping[str, Any]) -> None:
        """Put these in the place of the models of the same names."""
        self.update(models)
        if models and self.probation:
            self.probation.reset()

    def rows_for(self, name: str, rows: Batch) -> Batch:
        """Without the windows that are for other models only."""
        hidden = [window for window, names in self._audiences.items() if name not in names]
        return rows.without_numbers(hidden) if hidden else rows

    def serials(self, steps: Steps) -> Ints:
        """What `serial` will be at each step that is asked, if these are run next."""
        lessons = steps.lessons() & (not self.paused)
        return self.serial + (lessons.cumsum() - lessons)[steps.ask]

    def run(
        self, steps: Steps, task: Task[Any], tripwire: Callable[[Steps], Tripwire] | None = None
    ) -> Any:
        """The predictions of the steps that are asked.

        `tripwire` makes one for the champion, from the steps as that gets them.
        """
        task.meet(self.values(), steps.labels)
        steps = replace(steps, weights=np.zeros(len(steps))) if self.paused else steps
        steps = steps.without_weightless_labels()
        self.serial += len(steps) - steps.labels.count(None)
        steps = self.probation.filter(steps) if self.probation else steps
        self.learned += len(steps) - steps.labels.count(None)

        def run(model: Any, own: Steps) -> Any:
            wired = tripwire(own) if tripwire and model is self.champion else None
            return task.run(model, own, wired)

        return self._each(run, steps, task)

    def peek(self, rows: Batch, task: Task[Any]) -> Any:
        """As `run` for unlabelled steps, but a model that remembers its predictions does not."""
        task.meet(self.values(), ())
        steps = Steps.unlabelled(rows)
        return self._each(lambda model, own: task.peek(model, own.rows), steps, task)

    def _each(self, run: Callable[[Any, Steps], Any], steps: Steps, task: Task[Any]) -> Any:
        results = []
        for name, model in self.items():
            started = time.thread_time()
            own = replace(steps, rows=self.rows_for(name, steps.rows))
            # An event that was read before this model joined may lack the strings that it needs.
            if lacks_strings := not isinstance(model, RawModel) and None in steps.rows.events:
                own = own.select(steps.rows.has_events())
            if isinstance(model, Model):
                result = run(model, own)
            else:
                result = self._river.run(name, model, own, task)
            if lacks_strings:
                some, result = result, task.blank(int(steps.ask.sum()))
                result[steps.rows.has_events()[steps.ask]] = some
            results.append(result)
            self.seconds[name] += time.thread_time() - started
        return results[0].concatenate(results, axis=1)

    def gauges(self) -> Iterator[Gauge]:
        yield "paused", self.paused, {}
        yield "rollback_time_seconds", self.rolled_back_at, {}

    def dump(self) -> StoredPart:
        stored = store_models({name: self.definitions.dump(model) for name, model in self.items()})
        stored.header.update({name: getattr(self, name) for name in _CONTROLS})
        stored.header["audiences"] = dict(self._audiences)
        return stored

    def restore(self, stored: StoredPart) -> None:
        self.replace(self.definitions.restore(stored_models(stored)))
        for name in stored.header.keys() & _CONTROLS:
            setattr(self, name, stored.header[name])
        # Events may still wait with a window that the pipeline no longer has.
        earlier, windows = stored.header.get("audiences", {}), self.definitions.pipeline.features
        self._audiences |= {name: earlier[name] for name in earlier.keys() - windows.keys()}


def store_models(models: Mapping[str, StoredModel]) -> StoredPart:
    header = {"models": [(name, model.pickled_as) for name, model in models.items()]}
    return StoredPart(Models.version, header, {n: as_array(m.data) for n, m in models.items()})


def stored_models(stored: StoredPart) -> dict[str, StoredModel]:
    return {
        name: StoredModel(stored.arrays[name].data, pickled_as)
        for name, pickled_as in stored.header["models"]
    }
