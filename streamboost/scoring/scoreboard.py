"""The prequential scores of named models, beside the baselines'."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.encoding import from_json, to_json
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.jit import Flags, Ints
from streamboost.core.labels import ClassIndex
from streamboost.scoring.baselines import BASELINES, Baselines
from streamboost.scoring.counts import Totals
from streamboost.scoring.predictions import Predictions, find_class, plain
from streamboost.scoring.scorecard import Labelled, Scorecard, under_prefix, with_prefix

_VERSION = 3
# Counting costs about as much for one row as for hundreds, so rows are gathered first.
_GATHERED_ROWS = 512


class Scoreboard:
    """The scores of one stream or partition. Any split into batches gives the same bits.

    `with_baselines` adds the baselines' answers, and `score` counts. They are apart because a label
    may come long after its prediction.

    Parameters
    ----------
    models
        The models' names.
    window
        The number of latest events that the windowed scores cover.
    """

    def __init__(self, models: Iterable[str], window: int = 1000) -> None:
        self.window = window
        self.events = 0
        self.rejected = 0
        self.index = ClassIndex()
        self._baselines = Baselines()
        self._positive: Any = None
        self._cards: dict[str, Scorecard] = {}
        self._observed: list[Predictions] = []
        self._scored: list[tuple[NDArray[np.intp], Predictions]] = []
        self._estimated: list[tuple[Ints, Ints, Predictions]] = []
        self._gathered_rows = 0
        self.set_models(models)

    @property
    def names(self) -> tuple[str, ...]:
        """The models, then the baselines: the second axis of predictions."""
        return tuple(self._cards)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels in the order of their arrival, which never changes."""
        return plain(self.index.labels)

    @property
    def positive(self) -> Any:
        """The class that the pipeline's decision flags, or None. A change restarts the rankings."""
        return self._positive

    @positive.setter
    def positive(self, label: Any) -> None:
        if label != self._positive:
            self._count()
            self._positive = label
            for name, card in self._cards.items():
                card.restart_rankings(len(self._ranked(name)))

    def set_models(self, models: Iterable[str]) -> None:
        """Adds, drops or reorders models. Those that stay keep their scores.

        The fair comparison starts again when a model joins.
        """
        names = list(models)
        for name in set(names) & set(BASELINES):
            raise InputError(f"{name!r} is the name of a baseline; give the model another name")
        self._count()
        if set(names) - set(self._cards):
            for card in self._cards.values():
                card.restart_comparison()
        self._cards = {
            name: self._cards.get(name) or Scorecard(len(self._ranked(name)))
            for name in (*names, *BASELINES)
        }

    def with_baselines(self, predictions: Predictions, labels: Ints, ask: Flags) -> Predictions:
        """The models' predictions of the steps that are asked, beside the baselines'.

        The baselines go through all steps, and learn each label after that step's prediction.
        Labels are indices into `classes`, or `NO_LABEL`. Nothing is scored.
        """
        baselines = self._baselines.run(labels, len(self.index))
        asked = baselines if ask.all() else baselines.take(np.flatnonzero(ask))
        return Predictions.concatenate([predictions, asked], axis=1)

    def observe(self, predictions: Predictions) -> None:
        """Counts what needs no label, of events that have just been predicted.

        Here and in `score`, the predictions must not be changed afterwards.
        """
        self._observed.append(predictions)
        self._gathered(len(predictions))

    def score(self, labels: Ints, predictions: Predictions) -> None:
        """Counts each label, an index into `classes`, against the predictions of its event."""
        if len(labels):
            self.events += len(labels)
            self._scored.append((labels, predictions))
            self._gathered(len(labels))

    def unscore(self, labels: Ints, predictions: Predictions) -> None:
        """Takes back what `score` has counted, for labels that were wrong."""
        self._count()
        self.events -= len(labels)
        self._score(labels, self._joined([predictions]), -1)

    def estimate(self, added: Ints, removed: Ints, predictions: Predictions) -> None:
        """Counts examples of events that have not settled, whose mix of classes is the true one.

        Each adds one of a class, or removes one, or both; `NO_LABEL` stands for neither. Only
        those count that every model has answered, so that the models can be compared.
        """
        self._estimated.append((added, removed, predictions))
        self._gathered(len(added))

    def totals(self) -> Totals:
        self._count()
        classes, cards = self.classes, self._cards.items()
        ranked = [*classes, None] if self._positive is None else [None]
        return Totals(
            self.events,
            self.rejected,
            {name: card.counts(classes) for name, card in cards},
            {name: card.fair_counts(classes) for name, card in cards},
            {name: dict(zip(ranked, card.rankings(), strict=False)) for name, card in cards},
            self._positive,
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A JSON-able header and copies of the arrays."""
        self._count()
        tallies, arrays = [], {"seen": self._baselines.seen.copy()}
        for position, (name, card) in enumerate(self._cards.items()):
            header, parts = card.dump()
            tallies.append({"name": name, **header})
            arrays.update(with_prefix(position, parts))
        return {
            "version": _VERSION,
            "window": self.window,
            "events": self.events,
            "rejected": self.rejected,
            "classes": [to_json(label) for label in self.classes],
            "positive": to_json(self._positive),
            "last_label": self._baselines.last,
            "tallies": tallies,
        }, arrays

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Scoreboard":
        """The inverse of `dump`."""
        try:
            if header["version"] > _VERSION:
                raise NewerFormatError("these scores were stored by a newer streamboost; upgrade")
            board = cls((), header["window"])
            board.events, board.rejected = header["events"], header["rejected"]
            board.index = ClassIndex(from_json(label) for label in header["classes"])
            board._baselines = Baselines(np.array(arrays["seen"]), header["last_label"])
            board._positive = from_json(header.get("positive"))
            board._cards = {}
            for position, card in enumerate(header["tallies"]):
                name, parts = card["name"], under_prefix(position, arrays)
                n_rankings = len(board._ranked(name))
                board._cards[name] = Scorecard.restore(card, parts, n_rankings, header["version"])
        except (KeyError, TypeError) as error:
            raise FormatError(f"the stored scores are incomplete: {error}") from None
        return board

    def _ranked(self, name: str) -> tuple[int, ...]:
        """The index of each class that a model ranks against the rest, which may be yet to come.

        Without a decision that is every class, and one more for those to come: only the counts of
        all partitions tell which classes are strays, and which of the others is the rarer.
        """
        if name in BASELINES:
            return ()
        if self._positive is not None:
            index = find_class(self.classes, self._positive)
            return (len(self.index) if index is None else index,)
        return tuple(range(len(self.index) + 1))

    def _gathered(self, n_rows: int) -> None:
        self._gathered_rows += max(n_rows, 1)
        if self._gathered_rows >= _GATHERED_ROWS:
            self._count()

    def _count(self) -> None:
        """Brings the scorecards up to date with the rows that have been gathered."""
        cards = [(card, self._ranked(name)) for name, card in self._cards.items()]
        for card, ranked in cards:
            card.add_classes(len(self.index), len(ranked))
        if self._observed:
            predictions = self._joined(self._observed)
            for position, (card, ranked) in enumerate(cards):
                card.observe(predictions[:, position], ranked)
        if self._scored:
            indices, parts = zip(*self._scored, strict=True)
            self._score(np.concatenate(indices), self._joined(parts), 1)
        if self._estimated:
            *sides, parts = zip(*self._estimated, strict=True)
            (added, removed), predictions = map(np.concatenate, sides), self._joined(parts)
            fair = np.flatnonzero(Labelled.of(added, predictions).fair)
            added, removed, predictions = added[fair], removed[fair], predictions.take(fair)
            for position, (card, ranked) in enumerate(cards):
                card.estimate(added, removed, predictions[:, position], ranked, self.window)
        self._observed, self._scored, self._estimated, self._gathered_rows = [], [], [], 0

    def _score(self, labels: Ints, predictions: Predictions, amount: int) -> None:
        rows = Labelled.of(labels, predictions)
        for position, (name, card) in enumerate(self._cards.items()):
            ranked = self._ranked(name)
            decided = bool(ranked) and self._positive is not None
            card.score(rows, predictions[:, position], ranked, self.window, decided, amount)

    def _joined(self, parts: Sequence[Predictions]) -> Predictions:
        return Predictions.concatenate(parts).widened(len(self.index))
