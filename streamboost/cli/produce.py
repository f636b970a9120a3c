"""`streamboost produce`: a data file into a topic."""

import json
import secrets
from collections import Counter
from typing import Any

import click

from streamboost.cli.data import data_options, open_data, progress_bar
from streamboost.cli.tables import json_option, say
from streamboost.core.errors import InputError


@click.command()
@click.argument("file")
@click.option("--broker", metavar="HOST:PORT", default="127.0.0.1:9092", show_default=True)
@click.option("--topic", required=True, help="The events' topic, created if it does not exist.")
@click.option(
    "--partitions",
    metavar="N",
    type=click.IntRange(1),
    help="Partitions of a topic that has to be created. [default: 1]",
)
@data_options
@click.option(
    "--rate",
    metavar="R",
    type=click.FloatRange(1e-6),
    help="Events a second. [default: as fast as possible]",
)
@click.option("--labels-topic", help="Send the labels to this topic, and the events without them.")
@click.option(
    "--delay",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="With --labels-topic: send each label after N more events.",
)
@json_option
def command(
    file: str,
    broker: str,
    topic: str,
    partitions: int | None,
    rate: float | None,
    labels_topic: str | None,
    delay: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Send a data file to a Kafka topic, one JSON event a row.

    FILE is read as `evaluate` reads it. Each event has the fields "id" and "label", and its id as
    its key. TLS and SASL settings come from the STREAMBOOST_* environment variables.
    """
    if delay and labels_topic is None:
        raise click.UsageError("--delay needs --labels-topic.")
    if labels_topic == topic:
        raise click.UsageError("--labels-topic must differ from --topic.")
    data = open_data(file, **reading)

    from streamboost.stream.kafka.cluster import Cluster
    from streamboost.stream.kafka.produce import Message, as_messages, paced, send

    cluster = Cluster(broker)
    found = cluster.ensure_topic(topic, partitions or 1).partitions
    if partitions not in (None, found):
        say(f"Warning: the topic {topic} exists already, with {found} partition(s)")
    if labels_topic and cluster.ensure_topic(labels_topic, found).partitions != found:
        raise InputError(f"the topic {labels_topic} must have {found} partition(s), as {topic} has")

    records = data.records if rate is None else paced(data.records, rate)
    # Made-up ids differ from run to run, or a file sent twice would look like duplicates.
    messages = as_messages(records, topic, f"{secrets.token_hex(4)}-", labels_topic, delay)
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
