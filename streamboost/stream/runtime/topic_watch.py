"""Keeps the lag true while nothing is fetched, and notices partitions that come, topics that go,
and a broker that is away."""

import asyncio
import logging

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.stream.kafka.transport import BatchConsumer
from streamboost.stream.runtime.assignment import Assignment, OwnedShard
from streamboost.stream.runtime.health import RETRY_SECONDS, Health
from streamboost.stream.state.recovery import reads

log = logging.getLogger(__name__)


async def watch_topics(
    topics: tuple[str, ...], consumer: BatchConsumer, assignment: Assignment, health: Health
) -> None:
    """Run until cancelled."""
    while True:
        await asyncio.sleep(RETRY_SECONDS)
        if assignment.numbers is None:
            continue
        try:
            counts = await consumer.count_partitions(topics)
            missing = ", ".join(topic for topic, count in counts.items() if not count)
            health.report("find an input topic", f"{missing} does not exist" if missing else None)
            for owned in assignment:
                _add_partitions(assignment, owned, counts)
            inputs = [
                (TP(s.topic, s.partition), s) for o in assignment for s in o.shard.inputs.values()
            ]
            ends = await consumer.end_offsets(list(dict(inputs))) if inputs else {}
        except KafkaError as error:
            health.report("reach the broker", str(error))
            continue
        health.report("reach the broker", None)
        for tp, source in inputs:
            source.saw_end(ends[tp])


def _add_partitions(assignment: Assignment, owned: OwnedShard, counts: dict[str, int]) -> None:
    with assignment.change(owned) as shard:
        shard.topic_partitions = max(shard.topic_partitions, counts[shard.pipeline.topic])
        for topic, count in counts.items():
            for p in range(count):
                if reads(shard.pipeline, shard.number, topic, p) and not shard.inputs.find(
                    topic, p
                ):
                    shard.add_partition(topic, p)
                    log.info("Shard %d now also reads partition %d of %s", shard.number, p, topic)
