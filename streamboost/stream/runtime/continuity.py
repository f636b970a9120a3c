"""Checks that batches go on from what their shards have read, in the same logs."""

import asyncio
import logging
from dataclasses import dataclass, field

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.kafka.cluster import BrokerError, Cluster
from streamboost.stream.kafka.fetcher import FetchedBatch
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.recovery import replaced_topic

log = logging.getLogger(__name__)


@dataclass
class Continuity:
    pipeline: Pipeline
    cluster: Cluster
    _last_failure: str = field(default="", init=False)

    async def checked(self, shard: Shard, batches: list[FetchedBatch]) -> list[FetchedBatch]:
        """Without those that must be fetched again. It raises if a log is another one."""
        for batch in batches:
            if batch.changed:
                raise replaced_topic(self.pipeline, batch.tp.topic, batch.changed)
        for topic in {batch.tp.topic for batch in batches if batch.unverified}:
            if not await self._has_its_id(shard, topic):
                batches = [batch for batch in batches if batch.tp.topic != topic]
        return batches

    async def _has_its_id(self, shard: Shard, topic: str) -> bool:
        try:
            described = await asyncio.to_thread(self.cluster.describe, topic)
            if described is None:
                raise BrokerError(f"the topic {topic!r} does not exist")
        except BrokerError as error:
            if (cause := str(error)) != self._last_failure:
                log.warning("Cannot tell yet whether %s has changed: %s", topic, cause)
            self._last_failure = cause
            return False
        if shard.topic_id(topic) not in ("", described.id):
            raise replaced_topic(self.pipeline, topic, "its id has changed")
        return True
