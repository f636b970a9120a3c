"""The decoder of a pipeline's topics, which may need a schema registry."""

from streamboost.core.errors import InputError
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.settings import Pipeline


def topic_decoder(pipeline: Pipeline) -> Decoder:
    if pipeline.schema_registry is None:
        return Decoder(pipeline)
    try:
        from streamboost.stream.kafka.registry import RegistryDeserializer
    except ImportError as error:
        raise InputError(
            f"schema_registry: install streamboost's extra `registry` ({error})"
        ) from None
    return Decoder(pipeline, RegistryDeserializer(pipeline.schema_registry), blocks=True)
