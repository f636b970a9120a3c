"""What /health and /ready answer, and the log of troubles that last."""

import logging
import math
import time

from streamboost.stream.runtime.assignment import Assignment

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
_STUCK_SECONDS = 300.0


class Health:
    """The worker's jobs report to it on the event loop. Any thread may ask it."""

    def __init__(self, assignment: Assignment) -> None:
        self.rejoin_seconds = math.inf  # how long it may take to get into the group
        self._assignment = assignment
        self.waiting_for: str | None = None  # beside the group and the snapshots
        self._troubles: dict[str, str] = {}
        self._beat: float | None = None
        self._outside_since: float | None = None

    def beat(self, in_group: bool) -> None:
        """Note that the event loop runs, and whether the worker is in its group."""
        self._beat = time.monotonic()
        self._outside_since = None if in_group else self._outside_since or self._beat

    def report(self, task: str, trouble: str | None) -> None:
        """Say why a task fails, or None once it works. Only changes are logged."""
        if trouble is None:
            if self._troubles.pop(task, None):
                log.info("Able to %s again", task)
        elif self._troubles.get(task) != trouble:
            self._troubles[task] = trouble
            log.error("Unable to %s, and will keep trying: %s", task, trouble)

    def unhealthy(self) -> str | None:
        """Why a restart might help, or None. Trouble with a topic or the store is no reason."""
        if self._beat and time.monotonic() - self._beat > _STUCK_SECONDS:
            return "the event loop is stuck"
        since = self._outside_since
        if since and time.monotonic() - since > self.rejoin_seconds:
            return "cannot get into the consumer group"
        return None

    def unready(self) -> str | None:
        """What keeps the shards from being served and saved, or None."""
        if self._beat is None:
            return "starting"
        if problem := self.unhealthy():
            return problem
        if troubles := self._troubles.copy():
            return f"cannot {' or '.join(troubles)}"
        if self._assignment.numbers is None or self._outside_since:
            return "not in the consumer group yet"
        if self._assignment.missing:
            return "restoring snapshots"
        if not all(owned.shard.inputs.tables_read for owned in self._assignment):
            return "reading the tables"
        return self.waiting_for and f"waiting for {self.waiting_for}"
