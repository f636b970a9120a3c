"""Online boosters, as River classifiers."""

from streamboost.boosters.boosted_trees import BoostedTrees
from streamboost.boosters.filterboost import FilterBoost
from streamboost.boosters.gradient import OGBoost
from streamboost.boosters.oza import OzaBoost
from streamboost.boosters.smooth import OSBoost, OSBoostEXP, OSBoostOCP

__all__ = [
    "BoostedTrees",
    "FilterBoost",
    "OGBoost",
    "OSBoost",
    "OSBoostEXP",
    "OSBoostOCP",
    "OzaBoost",
]
