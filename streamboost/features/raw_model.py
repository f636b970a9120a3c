"""The base of the models that take raw events."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from streamboost.core.batch import Batch
from streamboost.core.engine import Engine
from streamboost.core.errors import InputError
from streamboost.core.formats import Learned
from streamboost.core.model import Model
from streamboost.core.tables import Matrix, categorical_columns, read_table
from streamboost.features.candidates import Sightings
from streamboost.features.kinds import BASE64, CATEGORY, NUMBER, TEXT, TIME, VECTOR
from streamboost.features.raw_columns import RawColumns
from streamboost.features.reading import FieldKinds
from streamboost.features.shapes.derived import shape_of, source_field
from streamboost.features.shapes.lists import has_lists

_E = TypeVar("_E", bound=Engine)
Names = tuple[str | int, ...] | None

# The share of a field's values that are new, from which on it is called text, or a unique id.
_OFTEN_NEW, _ALWAYS_NEW = 0.2, 0.99


@dataclass(eq=False, kw_only=True)
class RawModel(Model[_E]):
    """Its state has an `Encoder` in the field `encoder`.

    Parameters
    ----------
    categories
        Fields whose values are codes, even if they are numbers or look like text or times.
    texts
        Fields to read as text, even if they have no spaces.
    times
        Fields that hold only times: in any ISO 8601 form, or as Unix time in any unit.
    numbers
        Fields that hold only numbers, even if they look like codes, times or counts of words.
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

    def _new_columns(self) -> RawColumns:
        lists = self.categories, self.texts, self.times, self.numbers
        given = FieldKinds(*(frozenset(names or ()) for names in lists))
        for some, others in itertools.combinations(given, 2):
            for name in some & others:
                raise InputError(f"{type(self).__name__}: the field {name!r} is given two kinds")
        self._columns = RawColumns(self.max_features, given, type(self).__name__)
        return self._columns

    def _read_table(self, X: Any) -> Batch | Matrix:
        table = read_table(X, self._is_number)
        if isinstance(table, Matrix):
            # Codes need the numbers as they came, since long ones run together as floats.
            has_codes = self.categories or self.texts or table.has_long_ids()
            if not (has_codes or has_lists(table.names)):
                return table
            table = table.dicts()
        return self._columns.read(table, categorical_columns(X))

    def _export(self) -> Learned:
        learned = super()._export()
        return replace(learned, arrays={**learned.arrays, **self._columns.sightings.arrays()})

    def _import(self, learned: Learned) -> None:
        sightings = Sightings()
        super()._import(replace(learned, arrays=sightings.restore(learned.arrays)))
        self._columns.sightings = sightings

    @property
    def field_kinds(self) -> dict[Hashable, str]:
        """How each field is read: as a "number", "time", "category", "unique id" or "text".

        A field that is read in several ways has them all, as in "number or category". Those of
        values with parts are "address", "coordinates", "list", "tags" and "vector". Strings with
        spaces that keep coming back count as a category, though their words are read too. The
        words of a bag and the keys of a map are listed only if they have columns.
        """
        engine: Any = self._engine
        with engine.lock:
            first, novelty = self._columns.first, engine.state.encoder.rates.novelty
            kinds: dict[Hashable, dict[str, None]] = {name: {} for name, _ in engine.columns.keys}
            for kind in NUMBER, BASE64, TIME, CATEGORY, VECTOR:
                for name, column in first[kind].items():
                    if source_field(name) in kinds and source_field(name) != name:
                        name, word = source_field(name), shape_of(name)
                    elif kind != CATEGORY:
                        word = "time" if kind == TIME else "number"
                    elif name in first[TEXT] and (
                        novelty[column] >= _OFTEN_NEW or name in (self.texts or ())
                    ):
                        word = "text"
                    else:
                        word = "unique id" if novelty[column] >= _ALWAYS_NEW else "category"
                    kinds[name][word] = None
            for found in kinds.values():
                if "tags" in found or "vector" in found:  # which are lists
                    found.pop("list", None)
            return {name: " or ".join(found) or "text" for name, found in kinds.items()}
