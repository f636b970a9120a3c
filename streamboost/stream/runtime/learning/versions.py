"""When a version of the models is due, and what is said of a command."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from streamboost.stream.state.commands import Command

log = logging.getLogger(__name__)

# The state in which a stream falls silent is kept at once, if it has learned this much.
_WORTH_KEEPING = 100


@dataclass
class Pace:
    """When one owner's next version is due."""

    seconds: float
    events: int  # in the last version
    kept_at: float
    _seen: int = -1

    def due(self, events: int) -> bool:
        """Ask at every poll, with the events that the owner's last snapshot holds."""
        silent, self._seen = events == self._seen, events
        waited = time.monotonic() - self.kept_at >= self.seconds
        return events > self.events and (
            waited or (silent and events >= self.events + _WORTH_KEEPING)
        )

    def kept(self, events: int) -> None:
        self.events, self.kept_at = events, time.monotonic()


def log_obeyed(owner: str, command: Command, older: dict[str, Any]) -> None:
    if older or command.kind != "rollback":
        log.info("Obeyed %s for %s%s", command.kind, owner, f": {', '.join(older)}" * bool(older))
