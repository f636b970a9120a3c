"""What the demo shows while it runs, on standard error."""

import time
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner

from streamboost.cli.support.tables import say, scores_table

if TYPE_CHECKING:
    from streamboost.scoring import Totals

# Between two lines, where nothing can be redrawn.
_SCORES_SECONDS, _STATUS_SECONDS = 2, 10


class LiveScores:
    """A table and a status that redraw themselves on a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, transient=True, refresh_per_second=4)
        self._spinner, self._table = Spinner("line"), list[RenderableType]()
        self._started, self._status = time.monotonic(), ""
        self._scores_due = self._status_due = 0.0

    def __enter__(self) -> "LiveScores":
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        """A line that stays."""
        self._console.out(text, highlight=False)

    def status(self, text: str) -> None:
        now = time.monotonic()
        line = f"{text} ({now - self._started:.0f} s)"
        if self._console.is_interactive:
            self._spinner.update(text=line)
            self._live.update(Group(*self._table, self._spinner))
        elif text != self._status or now >= self._status_due:
            self._status, self._status_due = text, now + _STATUS_SECONDS
            say(line)

    def scores(self, totals: "Totals") -> None:
        """On a terminal they appear with the next status."""
        if not totals.events:
            return
        if self._console.is_interactive:
            self._table = [scores_table(totals.scores()), ""]
        elif time.monotonic() >= self._scores_due:
            self._scores_due = time.monotonic() + _SCORES_SECONDS
            scores = totals.scores()["models"].items()
            accuracies = ", ".join(f"{name} {values['accuracy']:.1%}" for name, values in scores)
            say(f"{totals.events:,} events, accuracy: {accuracies}")
