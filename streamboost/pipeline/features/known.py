"""The fields that a pipeline's events have had, by which a misspelt request is told."""

from collections.abc import Sequence
from typing import Any

from streamboost.pipeline.events import RejectedError
from streamboost.pipeline.parts import StoredPart

# A stream with more has names that keep changing, so a new one is no sign of a mistake.
_MOST_NAMES = 4096
_SHOWN = 10


class KnownFields:
    version = 1

    def __init__(self) -> None:
        self._names: set[str] | None = set()

    def note(self, events: Sequence[dict[str, Any]]) -> None:
        if self._names is not None:
            self._names.update(*events)
            self._names = self._names if len(self._names) <= _MOST_NAMES else None

    def require_any(self, event: dict[str, Any]) -> None:
        """An answer that no field has gone into would look like any other."""
        if self._names and self._names.isdisjoint(event):
            known, given = (", ".join(sorted(names)[:_SHOWN]) for names in (self._names, event))
            raise RejectedError(
                "unknown_fields",
                f"the event has none of the stream's fields, such as {known}. "
                f"It has {given[:300] or 'no others'}",
            )

    def dump(self) -> StoredPart:
        names = None if self._names is None else sorted(self._names)
        return StoredPart(self.version, {"names": names})

    def restore(self, stored: StoredPart) -> None:
        self._names = None if stored.header["names"] is None else set(stored.header["names"])
