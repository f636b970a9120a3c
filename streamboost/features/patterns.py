"""Fields as settings name them: by name, by a pattern with * and ?, or by an object they are in."""

import fnmatch
import functools
import re
from collections.abc import Iterable

_REMEMBERED_NAMES = 4096


class FieldPatterns:
    """`name in patterns` says whether a flat name matches one of them, or is one of `exact`."""

    def __init__(self, patterns: Iterable[str] = (), exact: Iterable[object] = ()) -> None:
        escaped = [pattern.replace("[", "[[]") for pattern in patterns]
        choices = [fnmatch.translate(pattern + rest) for pattern in escaped for rest in ("", ".*")]
        self._exact, self._has_patterns = frozenset(exact), bool(choices)
        self._match = functools.lru_cache(_REMEMBERED_NAMES)(re.compile("|".join(choices)).match)

    def __bool__(self) -> bool:
        return self._has_patterns or bool(self._exact)

    def __contains__(self, name: object) -> bool:
        return name in self._exact or (self._has_patterns and self._match(name) is not None)
