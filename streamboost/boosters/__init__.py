"""Online boosters, as River classifiers."""

from streamboost.boosters.oza import OzaBoost
from streamboost.boosters.smooth import OSBoost, OSBoostEXP, OSBoostOCP

__all__ = ["OSBoost", "OSBoostEXP", "OSBoostOCP", "OzaBoost"]
