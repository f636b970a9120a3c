"""Labels as the matcher knows them: the number of a class, and an amount.

The matcher and the teacher count labels by class. An amount's class is its *range* among the recent
ones. So if large amounts report later than small ones, their delays are matched as classes' are.
"""

import abc
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import Floats, Ints
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.core.loop import Labels
from streamboost.pipeline.join.debts import BANDS
from streamboost.pipeline.join.queues import UNKNOWABLE
from streamboost.pipeline.settings import Pipeline
from streamboost.scoring import ClassScoreboard, Scoreboard
from streamboost.scoring.predictions import AmountPredictions, ClassPredictions

# A band of probabilities is 1 wide in log-odds.
_BAND_EDGES = 1 / (1 + np.exp(-np.arange(-7.0, BANDS - 9)))
# In per cent. The highest range is narrow, since delays differ most within the tail.
_RANGE_EDGES = (0, 20, 40, 60, 80, 95, 100)
_RANGES = [f"{low}-{high}%" for low, high in itertools.pairwise(_RANGE_EDGES)]
# The ranges are drawn from so many amounts, at first after fewer.
_SAMPLE, _FIRST_SAMPLE = 512, 16


class LabelCoding(abc.ABC):
    """`classes` numbers the classes. A *code* is such a number, `NO_LABEL` or `UNKNOWABLE`."""

    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.labels
        self._default, self._is_unknown = pipeline.default_label, pipeline.labels.is_unknown
        self.restore({"labels": []})

    @abc.abstractmethod
    def encode(self, labels: Sequence[Any]) -> tuple[Ints, Floats]:
        """Their codes and amounts. The labels must be in their merged order."""

    @abc.abstractmethod
    def decode(self, codes: Ints, amounts: Floats) -> list[Any]:
        """As the models take them."""

    @abc.abstractmethod
    def for_scores(self, codes: Ints, amounts: Floats) -> Labels:
        """As the scoreboard takes them."""

    @abc.abstractmethod
    def bands(self, codes: Ints, champion: Any) -> Ints:
        """For `Debts`: from 1 on, events of about the same prediction. 0 where there is none."""

    def introduce(self, actions: NDArray[Any]) -> None:  # noqa: B027
        """These are about to be run."""

    def estimate(self, actions: NDArray[Any], made: Any) -> None:  # noqa: B027
        """Count examples for the early estimate, where there is one."""

    def dump(self) -> dict[str, Any]:
        return {"labels": self.classes.labels[:]}

    def restore(self, header: Mapping[str, Any]) -> None:
        self.classes = ClassIndex(header["labels"])
        self.default = self.classes.add(self._default)


class ClassCoding(LabelCoding):
    def __init__(self, pipeline: Pipeline, board: ClassScoreboard) -> None:
        super().__init__(pipeline)
        self._board = board

    def encode(self, labels: Sequence[Any]) -> tuple[Ints, Floats]:
        codes = {
            label: UNKNOWABLE if self._is_unknown(label) else self.classes.add(label)
            for label in dict.fromkeys(labels)
        }
        count = len(labels)
        return np.fromiter(map(codes.__getitem__, labels), np.int64, count), np.zeros(count)

    def decode(self, codes: Ints, amounts: Floats) -> list[Any]:
        labels: list[Any] = np.array([*self.classes.labels, None], object)[codes].tolist()
        return labels

    def for_scores(self, codes: Ints, amounts: Floats | None = None) -> Ints:
        return np.array([*map(self._board.index.find, self.classes.labels), NO_LABEL])[codes]

    def bands(self, codes: Ints, champion: ClassPredictions) -> Ints:
        column, bands = self.for_scores(codes), np.zeros(len(codes), np.int64)
        rows = np.flatnonzero((column >= 0) & (column < champion.n_classes))
        found = 1 + _BAND_EDGES.searchsorted(champion.probabilities[rows, column[rows]])
        bands[rows] = found * champion.known[rows, column[rows]]
        return bands

    def introduce(self, actions: NDArray[Any]) -> None:
        """Classes join the scores in the order of the actions, however those are split."""
        used = np.stack([actions["add"], actions["score"]], axis=1).ravel()
        for code in dict.fromkeys(used[used != NO_LABEL].tolist()):
            self._board.index.add(self.classes.labels[code])

    def estimate(self, actions: NDArray[Any], made: ClassPredictions) -> None:
        added, removed = self.for_scores(actions["add"]), self.for_scores(actions["remove"])
        self._board.estimate(added, removed, made)


class AmountCoding(LabelCoding):
    _edges: list[float]  # of the ranges
    _sample: list[float]  # from which the next edges are drawn
    _wanted: int  # its size then

    def encode(self, labels: Sequence[Any]) -> tuple[Ints, Floats]:
        is_unknown = np.array(list(map(self._is_unknown, labels)), bool)
        amounts = np.array([y if type(y) is float else None for y in labels], float)
        is_default = amounts == self._default
        codes = np.where(is_unknown, UNKNOWABLE, np.where(is_default, self.default, NO_LABEL))
        rest = np.flatnonzero(~(is_unknown | is_default | np.isnan(amounts)))
        while len(rest):
            rows, rest = np.split(rest, [self._wanted - len(self._sample)])
            codes[rows] = self._range_codes[np.searchsorted(self._edges, amounts[rows])]
            self._sample += amounts[rows].tolist()
            if len(self._sample) == self._wanted:
                self._edges = np.percentile(self._sample, _RANGE_EDGES[1:-1]).tolist()
                self._sample, self._wanted = [], min(2 * self._wanted, _SAMPLE)
        return codes, np.where(codes >= 0, amounts, 0.0)

    def decode(self, codes: Ints, amounts: Floats) -> list[Any]:
        return [None if math.isnan(y) else y for y in self.for_scores(codes, amounts).tolist()]

    def for_scores(self, codes: Ints, amounts: Floats) -> Floats:
        amounts = np.where(codes == self.default, self._default or 0.0, amounts)
        return np.where(codes == NO_LABEL, np.nan, amounts)

    def bands(self, codes: Ints, champion: AmountPredictions) -> Ints:
        """Each doubling of the distance from the default is a band. They wrap around."""
        _, exponents = np.frexp(champion.value - (self._default or 0.0))
        return (1 + exponents.astype(np.int64) % (BANDS - 1)) * champion.answered

    def dump(self) -> dict[str, Any]:
        return super().dump() | {"ranges": [self._edges, self._sample[:], self._wanted]}

    def restore(self, header: Mapping[str, Any]) -> None:
        super().restore(header)
        self._range_codes = self.classes.encode(_RANGES)
        edges, sample, wanted = header.get("ranges", ([], [], _FIRST_SAMPLE))
        self._edges, self._sample, self._wanted = edges, list(sample), wanted


def coding_of(pipeline: Pipeline, board: Scoreboard[Any]) -> LabelCoding:
    if isinstance(board, ClassScoreboard):
        return ClassCoding(pipeline, board)
    return AmountCoding(pipeline)
