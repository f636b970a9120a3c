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
    """`keep`, `ignore` and `categories` of `[events]`."""

    def __init__(self, settings: EventSettings) -> None:
        keep = _matcher(("*",) if settings.keep is None else settings.keep)
        ignore = _matcher(settings.ignore)
        remember = functools.lru_cache(_REMEMBERED_NAMES)
        self._kept = remember(lambda name: keep(name) and not ignore(name))
        self._is_code = remember(_matcher(settings.categories))
        self._changes = settings.keep is not None or bool(settings.ignore or settings.categories)

    def features(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if not self._changes:
            return events
        kept, is_code = self._kept, self._is_code
        return [
            {
                name: as_text(value) if is_code(name) and value is not None else value
                for name, value in fields.items()
                if kept(name)
            }
            for fields in events
        ]


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Matches a field by its name, by a pattern with * and ?, or by an object that it is in."""
    escaped = [pattern.replace("[", "[[]") for pattern in patterns]
    choices = [fnmatch.translate(pattern + rest) for pattern in escaped for rest in ("", ".*")]
    match = re.compile("|".join(choices) or "(?!)").match
    return lambda name: match(name) is not None
