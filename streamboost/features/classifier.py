"""The base of the classifiers that take raw events."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.core.classifier import Classifier
from streamboost.core.engine import Engine
from streamboost.core.errors import InputError
from streamboost.core.jit import Floats
from streamboost.core.rows import Rows, as_category
from streamboost.features import reader, values
from streamboost.features.events import Events

Names = tuple[str | int, ...] | None

# The share of a field's values that are new, from which on it is called text, or a unique id.
_OFTEN_NEW, _ALWAYS_NEW = 0.2, 0.99


@dataclass(eq=False, kw_only=True)
class RawClassifier(Classifier):
    """Its state has an `Encoder` in the field `encoder`.

    Parameters
    ----------
    categories
        Fields whose values are codes, even if they are numbers or look like text or times.
    texts
        Fields to read as text, even if they have no spaces.
    times
        Fields that hold times: in any ISO 8601 form, or as seconds or milliseconds since 1970.
    numbers
        Fields that hold numbers, even if they come as strings or look like counts of words.
    """

    categories: Names = None
    texts: Names = None
    times: Names = None
    numbers: Names = None

    def __post_init__(self) -> None:
        # River cannot clone an empty tuple.
        for kind in "categories", "texts", "times", "numbers":
            if getattr(self, kind) in ((), []):
                setattr(self, kind, None)
        super().__post_init__()

    def _new_engine(self) -> Engine:
        convert: dict[Hashable, Any] = {}
        for names, function in (
            (self.categories, as_category),
            (self.texts, as_category),
            (self.times, values.as_time),
            (self.numbers, values.as_number),
        ):
            for name in convert.keys() & (names or ()):
                raise InputError(f"{type(self).__name__}: the field {name!r} is given two kinds")
            convert.update(dict.fromkeys(names or (), function))
        columns = reader.Reader(self.max_features, convert, self.texts or (), type(self).__name__)
        return Engine(self._fresh, columns, self.max_classes)

    @property
    def _has_kinds(self) -> bool:
        return bool(self.categories or self.texts or self.times or self.numbers)

    def _read_table(self, X: Any) -> Any:
        return Events.from_table(X, self._is_number, self._has_kinds)

    def _process(
        self, rows: Any, labels: Sequence[Any], weights: Any = None, ask: Any = None
    ) -> Floats:
        events: Any = Events.from_rows(rows, self._has_kinds) if isinstance(rows, Rows) else rows
        return super()._process(events, labels, weights, ask)

    @property
    def field_kinds(self) -> dict[Hashable, str]:
        """How each field is read: as a "number", "time", "category", "unique id" or "text".

        A field that has had values of several kinds has them all, as in "number or category".
        Strings with spaces that keep coming back count as a category, though their words are read
        too. The words of a bag are not listed, but for the first few.
        """
        engine: Any = self._engine
        with engine.lock:
            first, novelty = engine.columns.first, engine.state.encoder.rates.novelty
            kinds: dict[Hashable, list[str]] = {name: [] for name, _ in engine.columns.keys}
            for group, kind in (reader.NUMBER, "number"), (reader.TIME, "time"):
                for name in first[group]:
                    kinds[name].append(kind)
            for name, column in first[reader.CATEGORY].items():
                new = novelty[column]
                if name in first[reader.TEXT] and (new >= _OFTEN_NEW or name in (self.texts or ())):
                    kinds[name].append("text")
                else:
                    kinds[name].append("unique id" if new >= _ALWAYS_NEW else "category")
            return {name: " or ".join(found) or "text" for name, found in kinds.items()}
