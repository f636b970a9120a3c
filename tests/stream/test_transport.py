"""Fails when a private part of Faust or aiokafka that stream/kafka/ leans on has changed.

After reading the change and running the fault tests, put the new checksum here.
"""

import asyncio
import inspect
import pkgutil
import zlib

import faust
import pytest
from aiokafka import AIOKafkaConsumer

from streamboost.core.errors import InputError
from streamboost.stream import add_pipeline
from tests.stream.support import MODEL

_DRIVER = "faust.transport.drivers.aiokafka:"
_CONSUMER = "faust.transport.consumer:Consumer."
_FETCHER = "aiokafka.consumer.fetcher:Fetcher."
_STATE = "aiokafka.consumer.subscription_state:"
CHECKSUMS = {
    _DRIVER + "AIOKafkaConsumerThread._create_worker_consumer": 257675188,
    _DRIVER + "AIOKafkaConsumerThread._fetch_records": 1362825022,
    _DRIVER + "Consumer._new_consumer_thread": 1055444240,
    _DRIVER + "Consumer._to_message": 1769964100,
    _DRIVER + "credentials_to_aiokafka_auth": 2381487927,
    _CONSUMER + "_drain_messages": 2445259551,
    _CONSUMER + "_wait_next_records": 3967301472,
    _CONSUMER + "getmany": 2099990435,
    _CONSUMER + "on_stop": 2069037551,
    _CONSUMER + "perform_seek": 3762957160,
    _CONSUMER + "track_message": 3968723762,
    "faust.app.base:App._new_consumer": 4268605345,
    "faust.app.base:App._on_partitions_revoked": 3607084711,
    _DRIVER + "Producer._new_producer": 1995776451,
    "aiokafka.client:AIOKafkaClient": 2131544228,
    "aiokafka.conn:create_conn": 4076645394,
    "aiokafka.conn:OAuthAuthenticator": 3724695397,
    "aiokafka.conn:AIOKafkaConnection._do_sasl_handshake": 2778391588,
    "aiokafka.producer.message_accumulator:BatchBuilder": 1349463008,
    "aiokafka.consumer.group_coordinator:GroupCoordinator.ensure_active_group": 3308536594,
    "aiokafka.consumer.fetcher:FetchResult": 2953969451,
    "aiokafka.consumer.fetcher:PartitionRecords": 2704493412,
    _FETCHER + "fetched_records": 1171421868,
    _FETCHER + "_get_actions_per_node": 3534528157,
    _FETCHER + "_proc_fetch_request": 3768090618,
    _STATE + "SubscriptionState": 15731774,
    _STATE + "Assignment": 4026638867,
    _STATE + "TopicPartitionState": 2488471856,
    "aiokafka.consumer.consumer:AIOKafkaConsumer.start": 1688398697,
    "aiokafka.consumer.consumer:AIOKafkaConsumer.getmany": 4156307181,
    "aiokafka.consumer.group_coordinator:GroupCoordinator.check_errors": 1086328712,
}


@pytest.mark.parametrize("name", CHECKSUMS)
def test_the_library_is_as_it_was(name):
    assert zlib.crc32(inspect.getsource(pkgutil.resolve_name(name)).encode()) == CHECKSUMS[name]


@pytest.mark.parametrize(
    "name",
    [
        "_isolation_level",
        "_fetch_max_wait_ms",
        "_consumer_timeout",
        "_partition_assignment_strategy",
    ],
)
def test_aiokafka_reads_these_settings_only_when_it_starts(name):
    assert f"self.{name} =" in inspect.getsource(AIOKafkaConsumer.__init__)
    assert f"=self.{name}," in inspect.getsource(AIOKafkaConsumer.start)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "cannot both read 'events'"),
        ({"processing_guarantee": "exactly_once"}, "exactly_once"),
        ({"broker": "confluent://127.0.0.1"}, "kafka://"),
    ],
)
def test_an_app_that_cannot_hold_the_pipeline_is_refused(options, message):
    async def build():
        app = faust.App("app", **{"broker": "kafka://127.0.0.1", "env": {}, **options})
        for name in ("one", "two"):
            add_pipeline(app, {"name": name, "topic": "events", "models": {"m": MODEL}})

    with pytest.raises(InputError, match=message):
        asyncio.run(build())
