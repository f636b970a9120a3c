"""The scores of shards that no longer exist. Counts add up, but scoreboards do not."""

from dataclasses import replace

from streamboost.pipeline.parts import StoredPart
from streamboost.scoring import Counts, Scoreboard, Totals
from streamboost.scoring.ranking import Ranking

INHERITED_SCORES = "inherited"


class InheritedScores:
    """A part that holds their stored scoreboards. `totals` leaves out what counted as recent."""

    version = 1

    def __init__(self) -> None:
        self.boards: list[StoredPart] = []
        self.totals = Totals()

    def add(self, stored: StoredPart) -> None:
        self.boards.append(stored)
        self.totals += _without_recent(Scoreboard.restore(stored.header, stored.arrays).totals())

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


def with_inherited(own: Totals, inherited: Totals) -> Totals:
    """Models that have left the pipeline since are left out."""
    total = own + inherited
    return replace(
        total,
        counts={name: total.counts[name] for name in own.counts},
        fair={name: total.fair[name] for name in own.fair},
        rankings={name: total.rankings[name] for name in own.rankings},
    )


def _without_recent(totals: Totals) -> Totals:
    blank = {name: value for name, value in vars(Counts()).items() if name.startswith("window_")}
    return replace(
        totals,
        counts={name: replace(counts, **blank) for name, counts in totals.counts.items()},
        fair={name: replace(counts, **blank) for name, counts in totals.fair.items()},
        rankings={
            name: {label: Ranking(r.predicted, r.scored, r.fair) for label, r in rankings.items()}
            for name, rankings in totals.rankings.items()
        },
    )
