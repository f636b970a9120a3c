"""Events wait for their labels, and labels for their events."""

from streamboost.pipeline.join.join import LabelJoin
from streamboost.pipeline.join.matcher import ARRIVAL, EVENT_OUTCOMES, LABEL_OUTCOMES
from streamboost.pipeline.join.migrations import summary

__all__ = ["ARRIVAL", "EVENT_OUTCOMES", "LABEL_OUTCOMES", "LabelJoin", "summary"]
