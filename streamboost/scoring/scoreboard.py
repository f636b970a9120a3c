"""The prequential scores of named models, beside the baselines', for any kind of label."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.jit import Flags, Ints
from streamboost.core.loop import Labels
from streamboost.scoring.predictions import Predictions
from streamboost.scoring.segments import Segments, concatenate_keys, no_keys
from streamboost.scoring.totals import Totals

_P = TypeVar("_P", bound=Predictions)
Arrays = Mapping[str, NDArray[Any]]

# Counting costs about as much for one row as for hundreds, so rows are gathered first.
_GATHERED_ROWS = 512


def with_prefix(prefix: object, arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {f"{prefix}.{key}": array for key, array in arrays.items()}


def under_prefix(prefix: object, arrays: Arrays) -> dict[str, NDArray[Any]]:
    start = f"{prefix}."
    return {key.removeprefix(start): a for key, a in arrays.items() if key.startswith(start)}


class Scoreboard(abc.ABC, Generic[_P]):
    """The scores of one stream or shard. Any split into batches gives the same bits.

    `with_baselines` adds the baselines' answers, and `score` counts. They are apart because a label
    may come long after its prediction. Labels are given as `encode` returns them, and `keys` as
    `segments.keys_of` does.

    Parameters
    ----------
    models
        The models' names.
    window
        The number of latest events that the windowed scores cover.
    """

    baselines: ClassVar[tuple[str, ...]]
    task: ClassVar[str]
    version: ClassVar[int]

    def __init__(self, models: Iterable[str], window: int = 1000) -> None:
        self.window = window
        self.events = 0
        self.rejected = 0
        self.segments = Segments(self._new_segment)
        self._cards: dict[str, Any] = {}
        self._observed: list[tuple[_P, Ints]] = []
        self._scored: list[tuple[Labels, _P, Ints]] = []
        self._gathered_rows = 0
        self.set_models(models)

    @property
    def names(self) -> tuple[str, ...]:
        """The models, then the baselines: the second axis of predictions."""
        return tuple(self._cards)

    @property
    def models(self) -> tuple[str, ...]:
        return self.names[: -len(self.baselines)]

    @abc.abstractmethod
    def encode(self, labels: Sequence[Any]) -> Labels: ...

    @abc.abstractmethod
    def blank(self, events: int) -> _P:
        """For events that no model or baseline has been asked about."""

    def set_models(self, models: Iterable[str], window: int | None = None) -> None:
        """Adds, drops or reorders models. Those that stay keep their scores.

        The fair comparison starts again when a model joins.
        """
        names = list(models)
        for name in set(names) & set(self.baselines):
            raise InputError(f"{name!r} is the name of a baseline; give the model another name")
        self._count()
        self.window = window or self.window
        if set(names) - set(self._cards):
            for card in self._cards.values():
                card.restart_comparison()
        self._cards = {
            name: self._cards.get(name) or self._new_card(name)
            for name in (*names, *self.baselines)
        }
        for board in self.segments.boards():
            board.set_models(names, window)

    def with_baselines(self, predictions: _P, labels: Labels, ask: Flags) -> _P:
        """The models' predictions of the steps that are asked, beside the baselines'.

        The baselines go through all steps, and learn each label after that step's prediction.
        Nothing is scored.
        """
        baselines = self._run_baselines(labels)
        asked = baselines if ask.all() else baselines.take(np.flatnonzero(ask))
        return baselines.concatenate([predictions, asked], axis=1)

    def observe(self, predictions: _P, keys: Ints | None = None) -> None:
        """Counts what needs no label, of events that have just been predicted.

        Here and in `score`, the predictions must not be changed afterwards.
        """
        self._observed.append((predictions, no_keys(len(predictions)) if keys is None else keys))
        self._gathered(len(predictions))

    def score(self, labels: Labels, predictions: _P, keys: Ints | None = None) -> None:
        """Counts each label against the predictions of its event."""
        if len(labels):
            self.events += len(labels)
            self._scored.append(
                (labels, predictions, no_keys(len(labels)) if keys is None else keys)
            )
            self._gathered(len(labels))

    def unscore(self, labels: Labels, predictions: _P, keys: Ints) -> None:
        """Takes back what `score` has counted, for labels that were wrong."""
        self._count()
        self.events -= len(labels)
        self._count_scored(labels, predictions, -1)
        for board, rows in self.segments.split(keys):
            board.unscore(labels[rows], predictions.take(rows), no_keys(len(rows)))

    def totals(self) -> Totals:
        self._count()
        segments = {segment: board.totals() for segment, board in self.segments.items()}
        return replace(
            self._totals(), events=self.events, rejected=self.rejected, segments=segments
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A JSON-able header and copies of the arrays."""
        self._count()
        (own, arrays), tallies, segments = self._dump_own(), [], []
        for position, (name, card) in enumerate(self._cards.items()):
            header, parts = card.dump()
            tallies.append({"name": name, **header})
            arrays.update(with_prefix(position, parts))
        for position, ((name, value), board) in enumerate(self.segments.items()):
            header, parts = board.dump()
            segments.append({"field": name, "value": value, **header})
            arrays.update(with_prefix(f"segment{position}", parts))
        return {
            "task": self.task,
            "version": self.version,
            "window": self.window,
            "events": self.events,
            "rejected": self.rejected,
            **own,
            "tallies": tallies,
            "segments": segments,
        }, arrays

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Arrays) -> Self:
        """The inverse of `dump`."""
        try:
            if header["version"] > cls.version:
                raise NewerFormatError("these scores were stored by a newer streamboost; upgrade")
            board = cls(())
            board._restore_own(header, arrays)
            board._restore_counts(header, arrays)
        except (KeyError, TypeError) as error:
            raise FormatError(f"the stored scores are incomplete: {error}") from None
        return board

    def _restore_counts(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        self.window, self.events, self.rejected = (
            header[key] for key in ("window", "events", "rejected")
        )
        self._cards = {
            card["name"]: self._restore_card(card, under_prefix(i, arrays), header["version"])
            for i, card in enumerate(header["tallies"])
        }
        for i, segment in enumerate(header.get("segments", ())):
            board = self._new_segment()
            board._restore_counts(segment, under_prefix(f"segment{i}", arrays))
            self.segments.add(segment["field"], segment["value"], board)

    def _gathered(self, n_rows: int) -> None:
        self._gathered_rows += max(n_rows, 1)
        if self._gathered_rows >= _GATHERED_ROWS:
            self._count()

    def _count(self) -> None:
        """Brings the scorecards up to date with the rows that have been gathered."""
        observed, scored = self._observed, self._scored
        self._observed, self._scored, self._gathered_rows = [], [], 0
        if observed:
            parts, keys = zip(*observed, strict=True)
            self._count_observed(predictions := parts[0].concatenate(parts))
            for board, rows in self.segments.split(concatenate_keys(keys)) if self.segments else ():
                board.observe(predictions.take(rows))
        if scored:
            some_labels, parts, keys = zip(*scored, strict=True)
            labels, predictions = np.concatenate(some_labels), parts[0].concatenate(parts)
            self._count_scored(labels, predictions, 1)
            for board, rows in self.segments.split(concatenate_keys(keys)) if self.segments else ():
                board.score(labels[rows], predictions.take(rows))

    def _count_observed(self, predictions: _P) -> None:
        """By default nothing is counted without a label."""

    @abc.abstractmethod
    def _count_scored(self, labels: Labels, predictions: _P, amount: int) -> None: ...

    @abc.abstractmethod
    def _run_baselines(self, labels: Labels) -> _P: ...

    @abc.abstractmethod
    def _new_card(self, name: str) -> Any:
        """What is counted of one model. It has `restart_comparison` and `dump`."""

    @abc.abstractmethod
    def _new_segment(self) -> Self: ...

    @abc.abstractmethod
    def _totals(self) -> Totals: ...

    @abc.abstractmethod
    def _dump_own(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]: ...

    @abc.abstractmethod
    def _restore_own(self, header: Mapping[str, Any], arrays: Arrays) -> None: ...

    @abc.abstractmethod
    def _restore_card(self, header: Mapping[str, Any], arrays: Arrays, version: int) -> Any: ...
