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
    examples: int  # the serial of the last version
    kept_at: float
    _seen: int = -1

    def due(self, examples: int) -> bool:
        """Ask at every poll, with the serial that the owner's models have now."""
        silent, self._seen = examples == self._seen, examples
        waited = time.monotonic() - self.kept_at >= self.seconds
        return examples > self.examples and (
            waited or (silent and examples >= self.examples + _WORTH_KEEPING)
        )

    def kept(self, examples: int) -> None:
        self.examples, self.kept_at = examples, time.monotonic()


def log_obeyed(owner: str, command: Command, older: dict[str, Any]) -> None:
    if older or command.kind != "rollback":
        log.info("Obeyed %s for %s%s", command.kind, owner, f": {', '.join(older)}" * bool(older))
