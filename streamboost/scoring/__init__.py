"""Prequential scores and baselines, shared by `evaluate` and the worker."""

from collections.abc import Mapping
from typing import Any

from streamboost.scoring.amount_counts import AmountTotals
from streamboost.scoring.amount_scoreboard import AmountScoreboard
from streamboost.scoring.class_scoreboard import ClassScoreboard
from streamboost.scoring.counts import ClassTotals, Counts, class_names
from streamboost.scoring.scoreboard import Arrays, Scoreboard
from streamboost.scoring.totals import Totals, add_up

__all__ = [
    "AmountScoreboard",
    "AmountTotals",
    "ClassScoreboard",
    "ClassTotals",
    "Counts",
    "Scoreboard",
    "Totals",
    "add_up",
    "class_names",
    "restore_scoreboard",
]


def restore_scoreboard(header: Mapping[str, Any], arrays: Arrays) -> Scoreboard[Any]:
    """One of either kind."""
    if header.get("task") == AmountScoreboard.task:
        return AmountScoreboard.restore(header, arrays)
    return ClassScoreboard.restore(header, arrays)
