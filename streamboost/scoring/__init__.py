"""Prequential scores and baselines, shared by `evaluate` and the worker."""

from streamboost.scoring.baselines import BASELINES
from streamboost.scoring.counts import Counts, Totals, class_names
from streamboost.scoring.scoreboard import Scoreboard

__all__ = ["BASELINES", "Counts", "Scoreboard", "Totals", "class_names"]
