"""A scoreboard's counts at one moment. Those of shards add up."""

import abc
import functools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

_K = TypeVar("_K")
_T = TypeVar("_T", bound="Totals")


@dataclass
class Totals(abc.ABC):
    """`counts` and `fair` go by model or baseline. `fair` covers the events that all could answer.

    `segments` goes by a field's name and value.
    """

    baselines: ClassVar[tuple[str, ...]]

    events: int = 0
    rejected: int = 0
    counts: Mapping[str, Any] = field(default_factory=dict)
    fair: Mapping[str, Any] = field(default_factory=dict)
    segments: Mapping[tuple[str, str], Any] = field(default_factory=dict)

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            events=self.events + other.events,
            rejected=self.rejected + other.rejected,
            counts=add_by_key(self.counts, other.counts),
            fair=add_by_key(self.fair, other.fair),
            segments=add_by_key(self.segments, other.segments),
        )

    def without_recent(self) -> Self:
        """For a scoreboard that counts no more."""
        return replace(
            self,
            counts={name: counts.without_window() for name, counts in self.counts.items()},
            fair={name: counts.without_window() for name, counts in self.fair.items()},
            segments={key: totals.without_recent() for key, totals in self.segments.items()},
        )

    def restricted_to(self, other: Self) -> Self:
        """Without the models, and the fields of segments, that `other` lacks."""
        fields = {name for name, _ in other.segments}
        return replace(
            self,
            counts={name: self.counts[name] for name in other.counts if name in self.counts},
            fair={name: self.fair[name] for name in other.fair if name in self.fair},
            segments={
                k: t.restricted_to(other) for k, t in self.segments.items() if k[0] in fields
            },
        )

    def scores(self) -> dict[str, Any]:
        """What `--json` prints. A field's largest segment comes first."""
        scores = self._scores_of(self)
        for (name, value), totals in sorted(
            self.segments.items(), key=lambda item: (item[0][0], -item[1].events, item[0][1])
        ):
            scores.setdefault("segments", {}).setdefault(name, {})[value] = self._scores_of(totals)
        return scores

    @abc.abstractmethod
    def headlines(self) -> dict[str, tuple[float, float]]:
        """The main score of each model and baseline that has one: so far, and in the window."""

    @abc.abstractmethod
    def _scores_of(self, part: Self) -> dict[str, Any]:
        """Of these totals themselves, or of one of their segments."""


def add_by_key(a: Mapping[_K, Any], b: Mapping[_K, Any]) -> dict[_K, Any]:
    return {**a, **{key: a[key] + value if key in a else value for key, value in b.items()}}


def add_up(parts: Iterable[_T]) -> _T:
    """Of one shard or more."""
    return functools.reduce(operator.add, parts)
