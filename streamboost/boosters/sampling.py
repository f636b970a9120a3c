"""Boosting by sampling, as `OnlineBBM` and `AdaBoostOL` do it."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from msgspec import Meta

from streamboost.boosters.base import Booster
from streamboost.core import rng
from streamboost.core.jit import compiled
from streamboost.core.params import Positive


@compiled
class Sampler(NamedTuple):
    random: rng.Rng
    rate: float
    weight: float

    def threshold(self) -> float:
        """A member learns the example if its difficulty, at most 1, is above this draw."""
        return rng.uniform(self.random) / self.rate


@dataclass(eq=False)
class SamplingBooster(Booster):
    """Each member learns a random part of the stream, in which hard examples are commoner.

    Members that all see every example stay alike. A thin sample makes them differ, and a heavy
    weight lets them grow as fast as they would have on the whole stream, or faster.
    """

    sample_rate: Annotated[float, Meta(gt=0, le=1)] = 0.25
    sample_weight: Positive = 16.0

    def _sampler(self) -> Sampler:
        return Sampler(rng.seeded(self._entropy), self.sample_rate, self.sample_weight)
