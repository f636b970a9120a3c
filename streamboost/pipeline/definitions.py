"""A pipeline's models: how each starts, is stored, and is matched with its snapshot."""

import inspect
import json
import logging
import pickle
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from river import base

from streamboost.boosters import catalog
from streamboost.boosters.stream_boost import StackModel, compile_reasons
from streamboost.core import saved
from streamboost.core.batches import compile_model, has_learned
from streamboost.core.entries import compile_together
from streamboost.core.errors import InputError
from streamboost.core.model import Model
from streamboost.pipeline.classes import ClassRegister
from streamboost.pipeline.entry_points import entry_points
from streamboost.pipeline.scores import new_scoreboard, require_task
from streamboost.pipeline.settings import Pipeline, SavedModel

log = logging.getLogger(__name__)

_DEFAULT_NAME = "champion"


@dataclass(frozen=True)
class StoredModel:
    data: bytes | memoryview
    pickled_as: str | None = None  # the definition of a model that is not in the saved-model format


class ModelDefinitions:
    """The models of `pipeline.models`, then those of `objects`. The first is the champion.

    With `trusts_labels`, a new label is a class at once: see `classes`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        objects: Mapping[str, Any] | None = None,
        allow_pickle: bool = False,
        trusts_labels: bool = False,
    ) -> None:
        if twice := pipeline.models.keys() & (objects or {}).keys():
            raise InputError(f"the model {min(twice)!r} is defined twice")
        default = catalog.DEFAULT_REGRESSOR if pipeline.predicts_amounts else catalog.DEFAULT_MODEL
        given = {**pipeline.models, **(objects or {})} or {_DEFAULT_NAME: default}
        self.names, self.is_default = tuple(given), not (pipeline.models or objects)
        new_scoreboard(pipeline).set_models(self.names)  # refuses the baselines' names
        # By window, the only models that get it.
        self.audiences = {n: list(f.models) for n, f in pipeline.features.items() if f.models}
        for window, names in self.audiences.items():
            for name in set(names) - set(self.names):
                raise InputError(f"features.{window}.models names {name!r}, which is no model")
        self.pipeline, self._allow_pickle, self._trusting = pipeline, allow_pickle, trusts_labels
        self._files = {name: m.load for name, m in given.items() if isinstance(m, SavedModel)}
        self._starts: dict[str, StoredModel] = {}
        # What the user has chosen of each model. The rest may differ from the snapshot's.
        self._chosen: dict[str, dict[str, Any]] = {}
        for name, model in given.items():
            try:
                seed = zlib.crc32(f"{pipeline.name}/{name}".encode())
                self._starts[name] = start = self.dump(self._suitable(_build(model, seed)))
                self._chosen[name] = {} if self.is_default else _chosen(model, start)
            except (InputError, OSError) as error:
                raise InputError(f"models.{name}: {error}") from None

    def _suitable(self, model: Any) -> Any:
        name, amounts = type(model).__name__, self.pipeline.predicts_amounts
        if isinstance(model, base.Regressor if amounts else base.Classifier):
            return model
        if isinstance(model, base.Regressor):
            raise InputError(f'{name} predicts amounts, which needs task = "regression"')
        if isinstance(model, base.Classifier):
            raise InputError(
                f'{name} predicts classes, but task = "regression" needs a regressor, such as '
                f"{catalog.DEFAULT_REGRESSOR}"
            )
        raise InputError(f"a {name} is not a River {'regressor' if amounts else 'classifier'}")

    def class_register(self, models: Mapping[str, Any]) -> ClassRegister | None:
        """For these models, unless they predict amounts."""
        pipeline = self.pipeline
        named = pipeline.default_label, pipeline.decision.positive if pipeline.decision else None
        return None if pipeline.predicts_amounts else ClassRegister(models, named, self._trusting)

    def follow(self, stored: Mapping[str, StoredModel]) -> None:
        """In place of the default, start new partitions with the kind that others have."""
        if (model := stored.get(_DEFAULT_NAME)) and not model.pickled_as:
            self._require_task(model)
            self._starts[_DEFAULT_NAME] = self.dump(catalog.loads(model.data).clone())

    def compile(self) -> None:
        """The models, and all else that a processor of this pipeline runs compiled."""
        compile_all(models := self.restore({}))
        champion, decision = models[self.names[0]], self.pipeline.decision
        explains = self.pipeline.serve or (decision and decision.reasons != 0)
        if explains and isinstance(champion, StackModel):
            compile_reasons(champion)
        compile_together(entry_points(self.pipeline))

    def dump(self, model: Any) -> StoredModel:
        if _is_native(model):
            return StoredModel(saved.dumps(model))
        if not self._allow_pickle:
            raise InputError(
                f"a {type(model).__name__} of River's can only be stored with pickle. "
                "Pass allow_pickle=True if only people you trust can write to `state`"
            )
        return StoredModel(pickle.dumps(model), re.sub(r" at 0x\w+|\s+", "", repr(model)))

    def restore(self, stored: Mapping[str, StoredModel]) -> dict[str, Any]:
        """Each model as it was stored, or as it starts if it is new."""
        return {name: self._restore(name, stored.get(name)) for name in self.names}

    def note_ignored_files(self, stored: Mapping[str, StoredModel]) -> None:
        """Say, once, of each `load` that a snapshot takes the place of."""
        for name in stored:
            if file := self._files.pop(name, None):
                log.warning(
                    "The model %r goes on from its snapshot, so %s is ignored. To start from that "
                    "file, give the model a new name; to go back, use `streamboost rollback`.",
                    *(name, file),
                )

    def matching(self, stored: Mapping[str, StoredModel]) -> dict[str, Any]:
        """Those of the stored models that the pipeline still has, under the same definition."""
        names = [name for name in self.names if name in stored]
        return {n: self._restore(n, stored[n]) for n in names if not self._difference(n, stored[n])}

    def _restore(self, name: str, stored: StoredModel | None) -> Any:
        start = self._starts[name]
        if stored and not stored.pickled_as:
            self._require_task(stored)
        if stored is not None and (difference := self._difference(name, stored)):
            raise InputError(
                f"the model {name!r} no longer matches its snapshot: {difference}. "
                "To go on with what it has learned, put its definition back. To start it afresh, "
                "give it a new name; the other models keep their state."
            )
        # Only a model that was given as a pickled one gets this far with a pickle.
        chosen = stored or start
        return pickle.loads(chosen.data) if start.pickled_as else catalog.loads(chosen.data)

    def _require_task(self, stored: StoredModel) -> None:
        is_classifier = saved.stored_description(stored.data)["class"] in catalog.CLASSIFIERS
        require_task(self.pipeline, "classification" if is_classifier else "regression")

    def _difference(self, name: str, stored: StoredModel) -> str | None:
        was, now = _definition(stored), self._chosen[name]
        if stored.pickled_as or self._starts[name].pickled_as:
            now = _definition(self._starts[name])
        for key, value in now.items():
            if was.get(key) != value:
                return f"its {key} was {was.get(key)} and is now {value}"
        return None


def compile_all(models: Mapping[str, Any]) -> None:
    for model in models.values():
        if isinstance(model, Model):
            compile_model(model)


def _build(model: Any, seed: int) -> Any:
    if isinstance(model, str):
        return catalog.parse_model(model, seed)
    if isinstance(model, SavedModel):
        return catalog.load(model.load)
    if _is_native(model) and getattr(model, "seed", 0) is None and not has_learned(model):
        return model.clone({"seed": seed})
    return model


def _is_native(model: Any) -> bool:
    """Whether the saved-model format can hold it: ours, and not around a model of River's."""
    while catalog.MODELS.get(type(model).__name__) is type(model):
        model = getattr(model, "model", None)
        if model is None:
            return True
    return False


def _definition(stored: StoredModel) -> dict[str, Any]:
    if stored.pickled_as:
        return {"class": stored.pickled_as}
    return _flat(saved.stored_description(stored.data))


def _chosen(model: Any, start: StoredModel) -> dict[str, Any]:
    """What a text spells out, all of a saved model, or what of an object is no default."""
    if isinstance(model, str):
        return _flat(catalog.spelled_out(model))
    if isinstance(model, SavedModel) or start.pickled_as:
        return _definition(start)
    return _flat(_without_defaults(saved.describe(model)))


def _without_defaults(description: dict[str, Any]) -> dict[str, Any]:
    defaults = inspect.signature(catalog.MODELS[description["class"]]).parameters
    parameters = {
        name: _without_defaults(value) if name == "model" and value else value
        for name, value in description["parameters"].items()
        if value != defaults[name].default
    }
    return {**description, "parameters": parameters}


def _flat(description: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With each value as it would be read from JSON."""
    flat = {f"{prefix}class": description["class"]}
    for name, value in description["parameters"].items():
        if name == "model" and value:
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = json.loads(json.dumps(value))
    return flat
