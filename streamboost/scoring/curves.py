"""Learning curves of a stream of any length, in bounded memory."""

from streamboost.scoring.totals import Totals

_MAX_POINTS = 1000


class Curves:
    """`points` holds (events, `Totals.headlines`), and is thinned as it fills."""

    def __init__(self) -> None:
        self.points: list[tuple[int, dict[str, tuple[float, float]]]] = []
        self._gap = 1

    def add(self, totals: Totals) -> None:
        if not (scores := totals.headlines()):
            return
        # The latest point always stays, so that a curve ends at the final score.
        if len(self.points) > 1 and self.points[-1][0] - self.points[-2][0] < self._gap:
            self.points.pop()
        self.points.append((totals.events, scores))
        if len(self.points) > _MAX_POINTS:
            self._gap = 2 * totals.events // _MAX_POINTS
            self.points = self.points[::2]
