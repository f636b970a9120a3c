"""The work that a batch of records makes for the models."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Flags, Floats, Ints


@dataclass(slots=True, eq=False)
class Steps:
    """In order: row i is predicted if `ask[i]`, and then learned unless its label is None."""

    offsets: Ints  # the events' numbers, or in the examples topic their places
    rows: Batch
    labels: list[Any]
    weights: Floats
    ask: Flags

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def unlabelled(cls, rows: Batch) -> "Steps":
        n = len(rows)
        return cls(np.zeros(n, np.int64), rows, [None] * n, np.zeros(n), np.ones(n, bool))

    @classmethod
    def concatenate(cls, parts: Sequence["Steps"]) -> "Steps":
        return cls(
            np.concatenate([part.offsets for part in parts]),
            Batch.concatenate([part.rows for part in parts]),
            list(itertools.chain.from_iterable(part.labels for part in parts)),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.ask for part in parts]),
        )

    def labelled(self) -> Flags:
        return np.array([label is not None for label in self.labels], bool)

    def lessons(self) -> Flags:
        """The steps that teach: they have a label, and a weight above 0."""
        return self.labelled() & (self.weights > 0)

    def without_weightless_labels(self) -> "Steps":
        if self.weights.all():
            return self
        pairs = zip(self.labels, self.weights.tolist(), strict=True)
        return replace(self, labels=[label if weight else None for label, weight in pairs])

    def asked_rows(self) -> Batch:
        return self.rows if self.ask.all() else self.rows.take(np.flatnonzero(self.ask))

    def cut(self, start: int, stop: int) -> "Steps":
        part, rows = slice(start, stop), self.rows.cut(start, stop)
        return Steps(
            self.offsets[part], rows, self.labels[part], self.weights[part], self.ask[part]
        )

    def select(self, flags: Flags) -> "Steps":
        if flags.all():
            return self
        rows = self.rows.take(np.flatnonzero(flags))
        labels = list(itertools.compress(self.labels, flags.tolist()))
        return Steps(self.offsets[flags], rows, labels, self.weights[flags], self.ask[flags])

    def in_runs_of(self, asked: int) -> Iterator["Steps"]:
        """Runs of steps, each with at most so many that are asked."""
        starts = np.flatnonzero(self.ask)[asked::asked].tolist()
        return itertools.starmap(self.cut, itertools.pairwise([0, *starts, len(self)]))

    def between_lessons(self) -> Iterator["Steps"]:
        """Runs of steps in which every prediction comes before anything is learned."""
        start, taught = 0, False
        for i, (label, ask) in enumerate(zip(self.labels, self.ask.tolist(), strict=True)):
            if ask and taught:
                yield self.cut(start, i)
                start, taught = i, False
            taught |= label is not None
        yield self.cut(start, len(self))
