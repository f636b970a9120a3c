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
    serial: int  # of the last version that was kept
    kept_at: float
    _seen: int = -1

    def due(self, serial: int) -> bool:
        """Ask at every poll, with the serial that the owner's models have now."""
        silent, self._seen = serial == self._seen, serial
        waited = time.monotonic() - self.kept_at >= self.seconds
        return serial > self.serial and (
            waited or (silent and serial >= self.serial + _WORTH_KEEPING)
        )

    def kept(self, serial: int) -> None:
        self.serial, self.kept_at = serial, time.monotonic()


def log_obeyed(owner: str, command: Command, older: dict[str, Any]) -> None:
    if older or command.kind != "rollback":
        log.info("Obeyed %s for %s%s", command.kind, owner, f": {', '.join(older)}" * bool(older))
