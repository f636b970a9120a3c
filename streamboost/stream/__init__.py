"""Pipelines on Kafka: settings, one partition's state, snapshots, metrics and Faust agents."""

from streamboost.stream.runtime.api import add_pipeline

__all__ = ["add_pipeline"]
