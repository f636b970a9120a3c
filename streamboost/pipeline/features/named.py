"""What a pipeline's settings and its written models say of fields, before any event is read."""

from collections.abc import Iterable
from typing import Any

from streamboost.boosters import catalog
from streamboost.core.errors import InputError
from streamboost.features.classifier import needed_kinds
from streamboost.features.patterns import FieldPatterns
from streamboost.features.raw_model import RawModel
from streamboost.features.reading import FieldKinds
from streamboost.pipeline.settings import Pipeline


def written_kinds(models: Iterable[Any]) -> FieldKinds:
    """The kinds that those models give to fields which are written, as in "StreamBoost(...)"."""
    kinds = FieldKinds()
    for spec in models:
        try:
            model = catalog.parse_model(spec) if isinstance(spec, str) else None
        except InputError:  # reported, with the model's name, where it is built
            continue
        if isinstance(model, RawModel):
            kinds |= needed_kinds(model)
    return kinds


def whole_strings(pipeline: Pipeline) -> FieldPatterns:
    """The fields that are taken as one value, even if that is a string with JSON in it."""
    events, kinds = pipeline.events, written_kinds(pipeline.models.values())
    keys = [name for window in pipeline.features.values() for name in (window.by, window.distinct)]
    keys += [table.by for table in pipeline.tables.values()] + [*pipeline.scores.segments]
    named = events.id, events.label, events.weight, *keys, *kinds.categories, *kinds.texts
    return FieldPatterns(events.categories, exact=named)
