"""The compiled code that a pipeline needs beside its models."""

from collections.abc import Iterator

from streamboost.core.entries import EntryPoint
from streamboost.features import reading
from streamboost.pipeline import repeats, watermark
from streamboost.pipeline.features import sliding
from streamboost.pipeline.join import debts, matcher, rates
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.store import index


def entry_points(pipeline: Pipeline) -> Iterator[EntryPoint]:
    yield from (*reading.ENTRY_POINTS, watermark.follow_times)
    if not pipeline.labels and repeats.can_tell_repeats(pipeline):
        yield repeats.exchange_fates
    if pipeline.features or pipeline.labels or pipeline.events.time:
        yield from index.ENTRY_POINTS
    if pipeline.features:
        yield sliding.slide
    if pipeline.labels:
        yield from (matcher.match, debts.pay_debts)
        if pipeline.labels.has_rates:
            yield rates.follow_sightings
