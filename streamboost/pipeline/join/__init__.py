"""Events wait for their labels, and labels for their events."""

from streamboost.pipeline.join.join import (
    EVENT_OUTCOMES,
    LABEL_OUTCOMES,
    Joined,
    LabelJoin,
    summary,
)
from streamboost.pipeline.join.waiting import Waiting

__all__ = ["EVENT_OUTCOMES", "LABEL_OUTCOMES", "Joined", "LabelJoin", "Waiting", "summary"]
