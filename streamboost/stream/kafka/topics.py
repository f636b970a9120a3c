"""Checks a pipeline's topics at start, and creates those that are missing if it may."""

import logging
from collections.abc import Mapping

from streamboost.core.errors import InputError
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.cluster import Cluster, RefusedError, Topic

log = logging.getLogger(__name__)

# One event can flatten to a few megabytes. 8 MiB is also the most that MSK Serverless allows.
_LARGE_RECORDS = {"max.message.bytes": str(2**23)}
# Kafka's default, but not every cluster's. Some clusters let no client set it, to either value.
_CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}
COMPACTED = {"cleanup.policy": "compact"}


def require_topic(
    pipeline: Pipeline,
    cluster: Cluster,
    name: str,
    partitions: int,
    configs: Mapping[str, str] | None = None,
) -> Topic:
    """The topic as it is. If it is missing, it is created or refused, as the pipeline says.

    A new topic has `replication_factor` replicas, or as many as the events topic.
    """
    if pipeline.create_topics:
        events = None if pipeline.replication_factor else cluster.describe(pipeline.topic)
        replicas = events.replicas if events else pipeline.replication_factor
        return cluster.ensure_topic(name, partitions, configs, replicas)
    if topic := cluster.describe(name):
        return topic
    remedy = ", or turn that output off" if name in pipeline.outputs else ""
    raise InputError(
        f"the topic {name!r} does not exist, and create_topics is false. Create it{remedy}."
    )


def require_examples_topic(pipeline: Pipeline, cluster: Cluster) -> Topic:
    """The log that a shared pipeline learns from, whose order must outlast an election."""
    name = pipeline.examples_topic
    try:
        topic = require_topic(pipeline, cluster, name, 1, _LARGE_RECORDS | _CLEAN_ELECTIONS)
    except RefusedError as refusal:
        topic = require_topic(pipeline, cluster, name, 1, _LARGE_RECORDS)
        log.warning("%s follows the cluster's own rule for leader elections (%s)", name, refusal)
    if topic.partitions != 1:
        raise InputError(
            f"the topic {name!r} must have one partition, which orders what is learned"
        )
    return topic


def prepare_topics(pipeline: Pipeline, cluster: Cluster) -> None:
    """A new topic gets as many partitions as the events topic, or one if that is new itself."""
    events = require_topic(pipeline, cluster, pipeline.topic, 1)
    for name in (*pipeline.inputs[1:], *pipeline.outputs):
        configs = COMPACTED if name in pipeline.table_topics else None
        require_topic(pipeline, cluster, name, events.partitions, configs)


def replace_output(pipeline: Pipeline, cluster: Cluster, name: str) -> None:
    """Make an output topic again as at start, if it has been deleted and the pipeline may."""
    if pipeline.create_topics and (events := cluster.describe(pipeline.topic)):
        require_topic(pipeline, cluster, name, events.partitions)
