"""`streamboost produce`: a data file into a topic."""

import itertools
import json
import secrets
from collections import Counter
from typing import Any

import click

from streamboost.cli.support.data import data_options, open_replay, progress_bar, replay_options
from streamboost.cli.support.pipelines import load_pipeline
from streamboost.cli.support.table_files import open_tables, table_option
from streamboost.cli.support.tables import json_option, say
from streamboost.core.errors import InputError


@click.command()
@click.argument("file")
@click.option(
    "--pipeline",
    "pipeline_file",
    metavar="PIPELINE.toml",
    help="Take the broker, the topics and the names of fields from this pipeline.",
)
@click.option("--broker", metavar="HOST:PORT", help="[default: 127.0.0.1:9092]")
@click.option("--topic", help="The events' topic, created if it does not exist.")
@click.option(
    "--partitions",
    metavar="N",
    type=click.IntRange(1),
    help="Partitions of a topic that has to be created. [default: 1]",
)
@click.option("--key", metavar="COL", help="The column that keys records. [default: the id]")
@data_options
@click.option(
    "--rate",
    metavar="R",
    type=click.FloatRange(1e-6),
    help="Events a second. [default: as fast as possible]",
)
@click.option("--labels-topic", help="Send the labels to this topic, and the events without them.")
@replay_options
@table_option
@json_option
def command(
    file: str,
    pipeline_file: str | None,
    broker: str | None,
    topic: str | None,
    partitions: int | None,
    key: str | None,
    rate: float | None,
    labels_topic: str | None,
    table_files: tuple[str, ...],
    as_json: bool,
    **reading: Any,
) -> None:
    """Send a data file to a Kafka topic, one JSON event a row.

    FILE is read as `evaluate` reads it. Each event has the fields "id" and "label", and its id as
    its key. TLS and SASL settings come from --pipeline, and from the STREAMBOOST_* environment
    variables.
    """
    from streamboost.pipeline.settings import DEFAULT_BROKER, Security

    pipeline = load_pipeline(pipeline_file) if pipeline_file else None
    late = next((name for name in ("labels", "known_at", "delay") if reading[name]), None)
    if pipeline:
        topic, broker = topic or pipeline.topic, broker or pipeline.broker
        if late and pipeline.labels:
            labels_topic = labels_topic or pipeline.labels.topic
    if topic is None:
        raise click.UsageError("Missing option '--topic', or '--pipeline'.")
    if late and labels_topic is None:
        raise click.UsageError(f"--{late.replace('_', '-')} needs --labels-topic.")
    if labels_topic == topic:
        raise click.UsageError("--labels-topic must differ from --topic.")
    replay = open_replay(file, pipeline, late=labels_topic is not None, **reading)
    data, tables = replay.data, open_tables(table_files, pipeline, replay.names.time)
    if key and not any(key in row.features for row in data.sample):
        raise InputError(f"{data.name}: --key names the column {key!r}, which is not there")

    from streamboost.stream.kafka.cluster import Cluster
    from streamboost.stream.kafka.produce import Message, paced, send
    from streamboost.stream.kafka.topics import COMPACTED

    cluster = Cluster(broker or DEFAULT_BROKER, pipeline.security if pipeline else Security())
    found = cluster.ensure_topic(topic, partitions or 1).partitions
    if partitions not in (None, found):
        say(f"Warning: the topic {topic} exists already, with {found} partition(s)")
    if labels_topic:
        cluster.ensure_topic(labels_topic, found)
    for name in tables:
        cluster.ensure_topic(name, found, COMPACTED)
    # First, so that no event overtakes its row. A timestamp of 1 stands for "always".
    rows = (row for table in tables.values() for row in table.rows())
    send(cluster, (Message(*row[:3], timestamp=None if row.time else 1) for row in rows))

    if rate:
        data.records = paced(data.records, rate)
    # Made-up ids differ from run to run, or a file sent twice would look like duplicates.
    messages = itertools.starmap(
        Message, replay.messages(topic, labels_topic or "", key, f"{secrets.token_hex(4)}-")
    )
    sent: Counter[str] = Counter()
    with progress_bar(data) as show:

        def count(message: Message) -> None:
            sent[message.topic] += 1
            if rate or sent[topic] % 256 == 0:
                show(sent[topic])

        try:
            send(cluster, messages, count)
        except InputError as error:
            raise InputError(f"{error}. The {sent[topic]:,} events before it were sent") from None

    if as_json:
        click.echo(json.dumps({"events": sent[topic], "labels": sent[labels_topic or ""]}))
    else:
        labels = f" and {sent[labels_topic]:,} labels to {labels_topic}" if labels_topic else ""
        click.echo(f"Sent {sent[topic]:,} events to {topic}{labels}.")
