"""Online boosters, as River classifiers, and a regressor."""

from streamboost.boosters.adaptive import AdaBoostOL
from streamboost.boosters.boosted_trees import BoostedTrees
from streamboost.boosters.encoded import Encoded
from streamboost.boosters.filterboost import FilterBoost
from streamboost.boosters.gradient import OGBoost
from streamboost.boosters.majority import OnlineBBM
from streamboost.boosters.oza import OzaBoost
from streamboost.boosters.smooth import OSBoost, OSBoostEXP, OSBoostOCP
from streamboost.boosters.stream_boost import StreamBoost
from streamboost.boosters.stream_boost_regressor import StreamBoostRegressor

__all__ = [
    "AdaBoostOL",
    "BoostedTrees",
    "Encoded",
    "FilterBoost",
    "OGBoost",
    "OSBoost",
    "OSBoostEXP",
    "OSBoostOCP",
    "OnlineBBM",
    "OzaBoost",
    "StreamBoost",
    "StreamBoostRegressor",
]
