"""Which of an event's fields are features, and which of its numbers are codes."""

from collections.abc import Iterable
from typing import Any

from streamboost.core.values import as_text
from streamboost.features.patterns import FieldPatterns
from streamboost.pipeline.settings import EventSettings


def withheld_fields(settings: EventSettings) -> str:
    """A sentence that says which fields the models do not get."""
    fields = [f"{settings.id!r} (the id)", f"{settings.label!r} (the label)"]
    if settings.weight and not settings.keeps_weight:
        fields.append(f"{settings.weight!r} (the weight; name it in `keep` to give it to them)")
    fields += [f"{pattern!r} (ignored)" for pattern in settings.ignore]
    if settings.keep is not None:
        fields.append(f"all that `keep` does not match ({', '.join(map(repr, settings.keep))})")
    return f"The models do not get these fields: {', '.join(fields)}."


class Selection:
    """`keep`, `ignore` and `categories` of `[events]`. Fields named in `replaced` are left out."""

    def __init__(self, settings: EventSettings, replaced: Iterable[str] = ()) -> None:
        self._keep = None if settings.keep is None else FieldPatterns(settings.keep)
        self._ignore = FieldPatterns(settings.ignore, exact=replaced)
        self._codes = FieldPatterns(settings.categories)
        self._changes = bool(self._keep is not None or self._ignore or self._codes)

    def features(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The events themselves are not changed."""
        names = set[str]().union(*events) if self._changes else set()
        left_out = set(filter(self.is_left_out, names))
        codes = {name for name in names - left_out if name in self._codes}
        if not (left_out or codes):
            return events
        selected = list(map(dict, events))
        for x in selected:
            for name in x.keys() & left_out:
                del x[name]
            for name in x.keys() & codes:
                x[name] = None if x[name] is None else as_text(x[name])
        return selected

    def is_left_out(self, name: str) -> bool:
        return name in self._ignore or (self._keep is not None and name not in self._keep)
