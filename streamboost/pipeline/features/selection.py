"""Which of an event's fields are features, and which of its numbers are codes."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from streamboost.core.values import as_text
from streamboost.pipeline.settings import EventSettings

_REMEMBERED_NAMES = 4096


class Selection:
    """`keep`, `ignore` and `categories` of `[events]`. Fields named in `replaced` are left out."""

    def __init__(self, settings: EventSettings, replaced: Iterable[str] = ()) -> None:
        keep = _matcher(("*",) if settings.keep is None else settings.keep)
        ignore, taken = _matcher(settings.ignore), frozenset(replaced)
        remember = functools.lru_cache(_REMEMBERED_NAMES)
        self._is_left_out = remember(lambda name: name in taken or ignore(name) or not keep(name))
        self._is_code = remember(_matcher(settings.categories))
        chooses = settings.keep is not None or settings.ignore or settings.categories
        self._changes = bool(chooses or taken)

    def features(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The events themselves are not changed."""
        names = set[str]().union(*events) if self._changes else set()
        left_out = set(filter(self._is_left_out, names))
        codes = set(filter(self._is_code, names - left_out))
        if not (left_out or codes):
            return events
        selected = list(map(dict, events))
        for x in selected:
            for name in x.keys() & left_out:
                del x[name]
            for name in x.keys() & codes:
                x[name] = None if x[name] is None else as_text(x[name])
        return selected


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Matches a field by its name, by a pattern with * and ?, or by an object that it is in."""
    escaped = [pattern.replace("[", "[[]") for pattern in patterns]
    choices = [fnmatch.translate(pattern + rest) for pattern in escaped for rest in ("", ".*")]
    match = re.compile("|".join(choices) or "(?!)").match
    return lambda name: match(name) is not None
