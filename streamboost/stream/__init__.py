"""Pipelines on Kafka: settings, one partition's state, snapshots, metrics and Faust agents."""

from streamboost.pipeline.failures import TryAgain
from streamboost.stream.runtime.api import add_pipeline

__all__ = ["TryAgain", "add_pipeline"]
