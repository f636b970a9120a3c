"""Adds a pipeline to a Faust app that the user has built."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import faust

    from streamboost.stream.runtime.answers import Answerer


class PipelineHandle:
    """What `add_pipeline` returns."""

    def __init__(self, answerer: "Answerer") -> None:
        self._answerer = answerer

    async def predict(
        self,
        events: Any,
        *,
        reasons: int | None = None,
        key: str | None = None,
        partition: int | None = None,
    ) -> Any:
        """As `POST /predict`: a prediction record for an event, or a list of them for a list.

        A decoder is given the event as JSON, or as it is if it is `bytes`. Call this on the app's
        event loop. It changes nothing. A bad event raises `ValueError`, and a shard that no worker
        answers for raises `ConnectionError`.
        """
        import msgspec

        from streamboost.pipeline.decoding import to_json
        from streamboost.stream.http.predictions import Question, RequestError, events_in

        try:
            values, as_list = events_in(events if type(events) is bytes else to_json(events))
            found = await self._answerer.answer(Question(values, reasons, partition, key))
        except TypeError as error:
            raise ValueError(str(error)) from None
        except RequestError as error:
            raise (ConnectionError if error.status >= 500 else ValueError)(str(error)) from None
        records = list(map(msgspec.json.decode, found))
        return records if as_list else records[0]


def add_pipeline(
    app: "faust.App",
    settings: Mapping[str, Any] | str | os.PathLike[str],
    models: Mapping[str, Any] | None = None,
    *,
    decoder: Callable[[bytes], Any] | None = None,
    allow_pickle: bool = False,
) -> PipelineHandle:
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
        River classifiers by name, or regressors if `task` is "regression". They come after the
        models of the settings. Each shard starts from a copy.
    decoder
        Turns a record's value into a dictionary, in place of JSON. If it raises, the record
        becomes a dead letter, unless the failure is a passing one such as `ConnectionError`.
    allow_pickle
        Lets snapshots hold models that are not streamboost's. Reading such a snapshot runs
        whatever code it contains, so only people you trust may be able to write to `state`.
    """
    # Imported here, so that the commands that only produce or inspect do not load Faust.
    from streamboost.core.errors import InputError
    from streamboost.core.logs import limit_own_loggers
    from streamboost.pipeline.decoding import Decoder, from_function
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.kafka import transport
    from streamboost.stream.kafka.cluster import Cluster
    from streamboost.stream.runtime.app import new_worker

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
    worker = new_worker(pipeline, cluster, definitions, given)
    worker.attach(app)
    limit_own_loggers()  # the handlers are the app's, and are left as they are
    return PipelineHandle(worker.answerer)
