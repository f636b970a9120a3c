"""The scores of shards that no longer exist. Counts add up, but scoreboards do not."""

from streamboost.pipeline.parts import StoredPart
from streamboost.scoring import Totals, restore_scoreboard

INHERITED_SCORES = "inherited"


class InheritedScores:
    """A part that holds their stored scoreboards."""

    version = 1

    def __init__(self) -> None:
        self.boards: list[StoredPart] = []
        self._totals: list[Totals] = []

    def add(self, stored: StoredPart) -> None:
        self.boards.append(stored)
        self._totals.append(
            restore_scoreboard(stored.header, stored.arrays).totals().without_recent()
        )

    @property
    def events(self) -> int:
        return sum(totals.events for totals in self._totals)

    def added_to(self, own: Totals) -> Totals:
        """Without what counted as recent, and without models that have left the pipeline since."""
        return sum((totals.restricted_to(own) for totals in self._totals), own)

    def dump(self) -> StoredPart:
        arrays = {
            f"{i}/{name}": array
            for i, board in enumerate(self.boards)
            for name, array in board.arrays.items()
        }
        return StoredPart(self.version, {"boards": [b.header for b in self.boards]}, arrays)

    def restore(self, stored: StoredPart) -> None:
        for i, header in enumerate(stored.header["boards"]):
            own = (name for name in stored.arrays if name.startswith(f"{i}/"))
            self.add(StoredPart(1, header, {n.partition("/")[2]: stored.arrays[n] for n in own}))


def inherited_scores(stored: StoredPart | None) -> InheritedScores:
    scores = InheritedScores()
    if stored:
        scores.restore(stored)
    return scores
