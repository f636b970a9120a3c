"""Adds a pipeline to a Faust app that the user has built."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import faust


def add_pipeline(
    app: "faust.App",
    settings: Mapping[str, Any] | str | os.PathLike[str],
    models: Mapping[str, Any] | None = None,
    *,
    decoder: Callable[[bytes], Any] | None = None,
    allow_pickle: bool = False,
) -> None:
    """Add the agent that `streamboost run` has to your own Faust app.

    It uses the app's brokers, credentials and consumer group, and starts and stops with it. From
    then on all of the app's agents read committed records only.

    Parameters
    ----------
    app
        An app on Faust's default driver that has not started, and is not in exactly-once mode.
    settings
        A pipeline file, or its content as a dictionary, in which `name` defaults to the app's.
        `broker`, `session_seconds` and `[security]` are not used: the app has its own.
    models
        River classifiers by name, after those of the settings. Each partition starts from a copy.
    decoder
        Turns a record's value into a dictionary, in place of JSON. If it raises, the record
        becomes a dead letter, unless the failure is a passing one such as `ConnectionError`.
    allow_pickle
        Lets snapshots hold classifiers that are not streamboost's. Reading such a snapshot runs
        whatever code it contains, so only people you trust may be able to write to `state`.
    """
    # Imported here, so that the commands that only produce or inspect do not load Faust.
    from streamboost.core.errors import InputError
    from streamboost.pipeline.decoding import Decoder, from_function
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.kafka import transport
    from streamboost.stream.kafka.cluster import Cluster
    from streamboost.stream.runtime.worker import Worker

    if isinstance(settings, Mapping):
        pipeline = Pipeline.from_dict({"name": app.conf.id, **settings})
    else:
        pipeline = Pipeline.from_file(settings)
    if pipeline.gossip:
        raise InputError("a pipeline with [gossip] runs with `streamboost run` only")
    security = transport.client_arguments(app)
    cluster = Cluster(",".join(security.pop("bootstrap_servers")), given_security=security)
    definitions = ModelDefinitions(pipeline, models, allow_pickle)
    given = Decoder(pipeline, from_function(decoder)) if decoder else None
    Worker(pipeline, cluster, definitions, given).attach(app)
