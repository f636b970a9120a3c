"""What the gauges of scores have in common: a sample, and its labels."""

from collections.abc import Iterator
from typing import Any

from streamboost.scoring import Totals

Sample = tuple[str, float | None, dict[str, str]]


def model_labels(totals: Totals, model: str) -> dict[str, str]:
    return {"model": model, "kind": "baseline" if model in totals.baselines else "model"}


def segment_labels(totals: Totals) -> Iterator[tuple[Any, str, dict[str, str]]]:
    """For each segment and model: the segment's totals, the model's name, and their labels."""
    for (field, value), segment in totals.segments.items():
        for model in segment.counts.keys() - totals.baselines:
            yield segment, model, {"model": model, "field": field, "segment": value}
