"""Checks a pipeline's topics at start, and creates those that are missing if it may."""

from streamboost.core.errors import InputError
from streamboost.stream.cluster import Cluster
from streamboost.stream.settings import Pipeline


def prepare_topics(pipeline: Pipeline, cluster: Cluster) -> None:
    """A new topic gets as many partitions as the events topic, or one if that is new itself."""
    counts: dict[str, int] = {}
    for name in (*pipeline.inputs, *pipeline.outputs):
        topic = cluster.describe(name)
        if topic is None and not pipeline.create_topics:
            remedy = "" if name in pipeline.inputs else ", or turn that output off"
            raise InputError(
                f"the topic {name!r} does not exist, and create_topics is false. Create it{remedy}."
            )
        topic = topic or cluster.ensure_topic(name, counts.get(pipeline.topic, 1))
        counts[name] = topic.partitions
        if name in pipeline.inputs and topic.partitions != counts[pipeline.topic]:
            raise InputError(
                f"the topic {pipeline.topic!r} has {counts[pipeline.topic]} partitions and "
                f"{name!r} has {topic.partitions}. An event and its label must be in partitions "
                "of the same number, so give both topics the same count."
            )
