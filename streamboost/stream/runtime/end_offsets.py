"""Keeps the lag true while nothing is fetched, and notices a broker or a topic that has gone."""

import asyncio

from aiokafka.errors import KafkaError
from faust.types import TP

from streamboost.stream.kafka.transport import BatchConsumer
from streamboost.stream.runtime.assignment import Assignment
from streamboost.stream.runtime.health import RETRY_SECONDS, Health


async def watch_end_offsets(
    topics: tuple[str, ...], consumer: BatchConsumer, assignment: Assignment, health: Health
) -> None:
    """Run until cancelled."""
    while True:
        await asyncio.sleep(RETRY_SECONDS)
        missing = ", ".join(consumer.missing_topics(topics))
        health.report("find an input topic", f"{missing} does not exist" if missing else None)
        inputs = {
            TP(topic, owned.partition.number): source
            for owned in assignment
            for topic, source in owned.partition.inputs.items()
        }
        try:
            ends = await consumer.end_offsets(list(inputs)) if inputs else {}
        except KafkaError as error:
            health.report("reach the broker", str(error))
            continue
        health.report("reach the broker", None)
        for tp, end in ends.items():
            inputs[tp].saw_end(end)
