"""Reads a pipeline's events into the one batch that all its models share."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamboost.core.batch import Batch
from streamboost.core.values import Features
from streamboost.features.classifier import needed_kinds
from streamboost.features.patterns import FieldPatterns
from streamboost.features.raw_model import RawModel
from streamboost.features.reading import FieldKinds, fields_with_words, read_events
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.settings import EventSettings

# As many as a model has columns by default, so that changing names cannot fill a snapshot.
_MOST_TEXT_FIELDS = 1024


class EventReader:
    """It remembers which fields hold text.

    A model learns that only with a label, which may come long after later events have been read.
    Those need their tokens too, even if they have a single word.
    """

    version = 1

    def __init__(
        self,
        models: Mapping[str, Any],
        settings: EventSettings | None = None,
        keep_strings: bool = False,
    ) -> None:
        self._models, self._keep_strings = models, keep_strings
        codes = FieldPatterns(settings.categories if settings else ())
        self._is_code = codes.__contains__ if codes else None
        self._clock = settings.time if settings else None
        self._texts: list[Any] = []
        self._sources: list[Any] = []  # what `_field_kinds` was made from
        self._field_kinds = FieldKinds()

    def read(self, events: Sequence[Features], remember: bool = True) -> Batch:
        """The strings are kept only if that was asked for, or if a model needs them."""
        models = self._models.values()
        sources = [needed_kinds(model) for model in models if isinstance(model, RawModel)]
        if sources != self._sources:
            self._sources, self._field_kinds = sources, FieldKinds(texts=frozenset(self._texts))
            for kinds in sources:
                self._field_kinds |= kinds
        batch = read_events(events, self._field_kinds, self._is_code, self._clock)
        if remember and len(batch.tokens.values):
            self._note_texts(fields_with_words(batch))
        return batch if self._keep_strings or len(sources) < len(models) else batch.without_events()

    def _note_texts(self, names: Sequence[Any]) -> None:
        known = set(self._texts)
        new = [name for name in names if name not in known][: _MOST_TEXT_FIELDS - len(known)]
        if new:
            self._texts += new
            self._field_kinds |= FieldKinds(texts=frozenset(new))

    def dump(self) -> StoredPart:
        return StoredPart(self.version, {"texts": self._texts[:]})

    def restore(self, stored: StoredPart) -> None:
        self._note_texts(stored.header["texts"])
